"""Which of the suites' jobs a command is about."""

import re
from collections.abc import Iterable
from pathlib import Path

from farm.suite.case import Case
from farm.support import keywords
from farm.support.documents import Model
from farm.support.exits import Mistake, suggest
from farm.support.files import digest
from farm_runners.protocol.registry import TARGETS


class Selection(Model):
    paths: tuple[Path, ...] = ()
    keyword: str = ""
    tags: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    ids: tuple[str, ...] = ()
    shard: tuple[int, int] | None = None
    also: tuple[str, ...] = ()

    def filter(self, cases: list[Case]) -> list[Case]:
        """The chosen jobs of all shards. Choosing none is a mistake: it must not pass for green."""
        self._check("--target", self.targets, TARGETS)
        self._check("--also", self.also, [name for name in TARGETS if TARGETS[name].like])
        for name in self.also:
            cases = [
                case.on(*case.targets, name)
                if TARGETS[name].like in case.targets and name not in case.targets
                else case
                for case in cases
            ]
        tags = sorted({tag for case in cases for tag in case.tags})
        if not set(self.tags) & set(tags):
            self._check("--tag", self.tags, tags)
        if self.ids:
            self._check("--id", self.ids, [id for case in cases for id in case.job_ids])
        matches, chosen = keywords.matcher(self.keyword), []
        for case in cases:
            targets = [
                target
                for target, id in zip(case.targets, case.job_ids, strict=True)
                if target in (self.targets or case.targets)
                and id in (self.ids or [id])
                and matches(id)
            ]
            if targets and (not self.tags or set(self.tags) & set(case.tags)):
                chosen.append(case.on(*targets))
        if not chosen:
            raise Mistake("no job is selected; `farm list` shows the ids")
        return chosen

    def in_shard(self, cases: list[Case]) -> list[Case]:
        if self.shard is None:
            return cases
        index, count = self.shard
        return [case for case in cases if int(digest(case.key), 16) % count == index - 1]

    @staticmethod
    def _check(flag: str, given: Iterable[str], choices: Iterable[str]) -> None:
        if unknown := sorted(set(given) - set(choices)):
            raise Mistake(
                *(f"{flag} {word}: unknown; {suggest(word, choices)}" for word in unknown)
            )


def parse_shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text.strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise Mistake(f"--shard {text}: write I/N, with I from 1 to N")
    return int(found[1]), int(found[2])
