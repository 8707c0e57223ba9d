"""Selects the jobs that a command applies to."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from farm.suite.case import Case
from farm.suite.catalog import Catalog, NamedTarget, frontend_of
from farm.support import keywords
from farm.support.documents import Model
from farm.support.exits import Mistake, suggest
from farm.support.files import digest
from farm.support.text import for_log
from farm.targets.registry import PASSES


class Selection(Model):
    """The filters of a command line, and the targets that its `--also` adds."""

    paths: tuple[Path, ...] = ()
    keyword: str = ""
    tags: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    ids: tuple[str, ...] = ()
    shard: tuple[int, int] | None = None
    also: tuple[str, ...] = ()
    # How to call a program that is named without a suite.
    entry: str | None = None
    inputs: tuple[str, ...] = ()
    expected: tuple[str, ...] = ()

    def filter(self, cases: list[Case], catalog: Catalog | None = None) -> list[Case]:
        """Return the cases with only their selected jobs, for all shards.

        Selecting no job raises Mistake, so that an empty run cannot pass for green.
        """
        catalog = catalog or Catalog()
        for flag, names in (("--target", set(self.targets) - {PASSES}), ("--also", self.also)):
            if not all(name in catalog for name in names):
                self._check_known(flag, names, list(catalog))
        cases = with_targets(cases, self.also, catalog)
        for name in self.also:
            if not any(name in case.targets for case in cases):
                why = f"it can take none of these cases{_form_mismatch(catalog[name], cases)}"
                print(for_log(f"farm: --also {name}: {why}"), file=sys.stderr)
        tags = sorted({tag for case in cases for tag in case.tags})
        if not set(self.tags) & set(tags):
            self._check_known("--tag", self.tags, tags)
        if self.ids:
            self._check_known("--id", self.ids, [id for case in cases for id in case.job_ids])
        is_wanted = self.job_matcher()
        chosen = []
        for case in cases:
            jobs = zip(case.job_ids, case.targets, strict=True)
            targets = [target for id, target in jobs if is_wanted(id, target)]
            if targets and self.has_a_tag_of(case):
                chosen.append(case.on(*targets))
        if not chosen:
            raise Mistake("no job is selected; `farm list` shows the ids")
        for warning in self._idle_filters(cases, chosen):
            print(for_log(f"farm: {warning}"), file=sys.stderr)
        return chosen

    def has_a_tag_of(self, case: Case) -> bool:
        """Whether a case passes `--tag`."""
        return not self.tags or not set(self.tags).isdisjoint(case.tags)

    def job_matcher(self) -> Callable[[str, str], bool]:
        """Return a test of whether a job, by id and target, passes `-k`, `--id` and `--target`."""
        matches = keywords.matcher(self.keyword)
        ids = set(self.ids)

        def is_wanted(id: str, target: str) -> bool:
            if self.targets and target not in self.targets:
                return False
            if ids and id not in ids:
                return False
            return matches(id)

        return is_wanted

    def _idle_filters(self, cases: list[Case], chosen: list[Case]) -> Iterator[str]:
        """Yield a warning for each filter value that selects no job, as a misspelt one would."""
        filters: dict[str, tuple[tuple[str, ...], Callable[[Case], Iterable[str]]]] = {
            "--tag": (self.tags, lambda case: case.tags),
            "--target": (self.targets, lambda case: case.targets),
            "--id": (self.ids, lambda case: case.job_ids),
        }
        for flag, (given, values_of) in filters.items():
            if not given:
                continue
            selected = {word for case in chosen for word in values_of(case)}
            for word in given:
                if word not in selected:
                    yield f"{flag} {word} selects no job"
        for word in keywords.words(self.keyword):
            if not any(word.lower() in id.lower() for case in cases for id in case.job_ids):
                yield f"-k: no id has `{word}`"

    def in_shard(self, cases: list[Case]) -> list[Case]:
        if self.shard is None:
            return cases
        index, count = self.shard
        return [case for case in cases if int(digest(case.key), 16) % count == index - 1]

    @staticmethod
    def _check_known(flag: str, given: Iterable[str], choices: Iterable[str]) -> None:
        if unknown := sorted(set(given) - set(choices)):
            raise Mistake(
                *(f"{flag} {word}: unknown; {suggest(word, choices)}" for word in unknown)
            )


def with_targets(cases: list[Case], also: Iterable[str], catalog: Catalog) -> list[Case]:
    """Return the cases with each target of `also` added to those that it can take."""
    added = [catalog[name] for name in also]
    # A variant comes after the target that it is like, since that may be among the added too.
    added.sort(key=lambda target: _variant_depth(target, catalog))
    cases = list(cases)
    for target in added:
        for at, case in enumerate(cases):
            if _can_take(target, case, catalog):
                cases[at] = case.on(*case.targets, target.name)
    return cases


def _variant_depth(target: NamedTarget, catalog: Catalog) -> int:
    if not target.like:
        return 0
    return 1 + _variant_depth(catalog[target.like], catalog)


def _can_take(target: NamedTarget, case: Case, catalog: Catalog) -> bool:
    if target.name in case.targets or case.targets == (PASSES,) or case.unmet_need(target):
        return False
    if target.like:
        return target.like in case.targets
    frontend = frontend_of(case.frontend)
    form = frontend.form_for(target.backend.accepts)
    # A case's passes are written for the forms that its own targets are given.
    own = (frontend.form_for(catalog[name].backend.accepts, True) for name in case.targets)
    return form is not None and (not case.passes or form in own)


def _form_mismatch(target: NamedTarget, cases: list[Case]) -> str:
    """Explain that the target accepts no form that the cases give, or return an empty text.

    Any word may name a form, so this is where a misspelt `accepts` shows.
    """
    frontends = [frontend_of(written) for written in {case.frontend for case in cases}]
    if any(frontend.form_for(target.backend.accepts) for frontend in frontends):
        return ""
    given = sorted({form for frontend in frontends for form in frontend.emits})
    return f": it accepts {' or '.join(target.backend.accepts)}, and they give {', '.join(given)}"


def parse_shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text.strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise Mistake(f"--shard {text}: write I/N, with I from 1 to N")
    return int(found[1]), int(found[2])
