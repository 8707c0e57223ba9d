"""Brings known entries in line with a run."""

import copy
import glob
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from farm.config import Config
from farm.jobs.verdicts import (
    ALSO_FAILED_AS_KNOWN,
    Finding,
    covered_as,
    covers,
    holds_for,
    matching_known_failure,
)
from farm.reports.console import say
from farm.runs.folder import Run
from farm.runs.results import Result
from farm.runs.sizes import bounds_for
from farm.suite import loader
from farm.suite.case import Case
from farm.suite.known import KnownList, read_known_file
from farm.suite.known_editor import Entry, checked_edit, new_file
from farm.support import keywords
from farm.support.documents import Document
from farm.support.exits import Mistake
from farm.support.files import replacing, shown
from farm.support.text import counted
from farm.workflows.narrowing import Outdated, narrowed


@dataclass(frozen=True)
class Change:
    path: Path
    content: bytes
    added: int
    removed: int


@dataclass(frozen=True)
class Filters:
    keyword: str = ""
    targets: tuple[str, ...] = ()
    signature: str | None = None

    def keep(self, results: list[Result]) -> list[Result]:
        try:
            pattern = re.compile(self.signature or "")
        except re.error as error:
            raise Mistake(f"--signature: not a regular expression: {error}") from None
        matches = keywords.matcher(self.keyword)
        tests: dict[str, Callable[[Result], object]] = {
            f"-k {self.keyword!r}": lambda result: matches(result.id),
            f"--signature {self.signature!r}": lambda result: (
                self.signature is None or (result.signature and pattern.search(result.signature))
            ),
        }
        unmatched = [
            flag for flag, test in tests.items() if results and not any(map(test, results))
        ]
        unmatched += [f"--target {t}" for t in set(self.targets) - {r.target for r in results}]
        if unmatched:
            raise Mistake(*(f"{flag}: no job of the run matches it" for flag in unmatched))
        return [
            result
            for result in results
            if result.target in (self.targets or [result.target])
            and all(test(result) for test in tests.values())
        ]


@dataclass
class _Edit:
    """What is to change in one file."""

    path: Path
    known: KnownList | None  # none if the file is yet to be made
    is_suite: bool
    added: dict[str, Entry] = field(default_factory=dict)
    # By an entry's place, the jobs that it is no longer true of.
    outdated: dict[int, list[Outdated]] = field(default_factory=lambda: defaultdict(list))


def accept_run(
    run: Run,
    paths: list[Path],
    reason: str | None,
    into: Path | None = None,
    filters: Filters | None = None,
) -> None:
    """Nothing is written unless every file can be."""
    config = Config.model_validate(run.info.config)
    acceptance = _Acceptance(run, config, into, reason or f"accepted from the run {run.name}")
    results = (filters or Filters()).keep(run.results)
    places = {result.suite: Path(result.file) for result in results if result.file}
    if paths:
        others = [*config.files, *filter(None, [into])]
        places = {case.suite: case.path for case in loader.load(paths, config.catalog(), others)}
        if not (results := [result for result in results if result.suite in places]):
            raise Mistake("the run has no such job of the suites at these paths")
    for result in results:
        if result.verdict in ("new", "changed", "fixed"):
            acceptance.take(result, places[result.suite], edits_known_files=not paths)
    changes = acceptance.changes()
    for change in changes:
        change.path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(change.path.resolve()) as draft:
            draft.write_bytes(change.content)
        say(f"{shown(change.path)}: {change.added} added, {change.removed} removed or narrowed")
    if not changes:
        say("There is nothing to accept.")
    is_unread = into and not loader.is_among(into, config.known)
    if into and is_unread and any(change.path == into for change in changes):
        say(f"The run did not read {shown(into)}: give it to the next one by --known", "yellow")
    for notice in acceptance.notices:
        say(notice, "yellow")
    for label in ("BROKEN", "FLAKY"):
        if count := sum(result.label == label for result in results):
            say(f"Not accepted: {counted(count, f'{label.lower()} job')}", "yellow")


class _Acceptance:
    def __init__(self, run: Run, config: Config, into: Path | None, reason: str) -> None:
        self._run, self._config, self._reason = run, config, reason
        self._catalog = config.catalog()
        self._files = {
            path.resolve(): _Edit(path, _read(path) if path.exists() else None, is_suite=False)
            for path in [*config.known, *filter(None, [into])]
        }
        self._into = into and self._files[into.resolve()]
        self._suites: dict[Path, _Edit] = {}
        self._cases = cache(self._load)
        self.notices: dict[str, None] = {}

    def _load(self, path: Path) -> dict[str, Case]:
        cases = loader.load_suite(path, self._catalog)
        self._suites[path] = _Edit(path, KnownList(Document(path)), is_suite=True)
        return {case.key: case for case in cases}

    def take(self, result: Result, path: Path, edits_known_files: bool) -> None:
        case, target = self._cases(path).get(result.key), result.target
        if not case or case.content != result.content:
            raise Mistake(f"{shown(path)}: {result.id} has changed since the run; run it again")
        builder, versions = self._catalog[target].builder, self._run.info.versions | result.versions
        applying = [
            (edit, at, entry)
            for edit in [self._suites[path], *self._files.values()]
            if edit.known
            for at in edit.known.places(case)
            if covers(entry := edit.known.entry_on(at, case), case, target, builder)
            and holds_for(entry, versions.get)
        ]
        if result.failed and matching_known_failure(
            Finding(result, tuple(e for *_, e in applying))
        ):
            return  # accepted before
        home = self._suites[path]
        if result.message.endswith(ALSO_FAILED_AS_KNOWN):
            applying = []  # the job has two faults, and still needs its entry for the first
        for edit, at, entry in applying:
            if entry.strict and (edit.is_suite or edit is self._into or edits_known_files):
                releases = {package: versions[package] for package in entry.versions}
                for name in covered_as(entry, case, target, builder):
                    edit.outdated[at].append(Outdated(case, name, releases))
                home = edit
            elif entry.strict:
                self.notices[f"{shown(edit.path)} has outdated entries: give it to --into"] = None
        if result.failed:
            # A failure in the steps of another target is that one's, and its entry covers both.
            owner = target if result.stage in ("execute", "compare") else builder
            self._add(self._into or home, case, owner, result)

    def _add(self, edit: _Edit, case: Case, target: str, result: Result) -> None:
        entry = _place(edit, case, target) | _fault(result) | {"reason": self._reason}
        edit.added[case.job_id(target)] = entry
        if edit.is_suite and target in self._config.targets:
            words = f"names `{target}`, so it needs that config; --into keeps such entries apart"
            self.notices[f"{shown(edit.path)} now {words}"] = None

    def changes(self) -> list[Change]:
        edits = [*self._suites.values(), *self._files.values()]
        return [self._change(edit) for edit in edits if edit.added or edit.outdated]

    def _change(self, edit: _Edit) -> Change:
        added = list(edit.added.values())
        if not edit.known:
            return Change(edit.path, new_file(added), len(added), 0)
        covered = defaultdict(list)
        for path in [edit.path] if edit.is_suite else self._suites:
            for case in self._cases(path).values():
                for at in edit.outdated.keys() & edit.known.places(case):
                    covered[at].append(case)
        replaced = {
            at: narrowed(edit.known.written[at], outdated, covered[at], edit.is_suite)
            for at, outdated in edit.outdated.items()
        }
        for at in [at for at, rest in replaced.items() if rest]:
            self.notices[
                f"{shown(edit.path)}: the entry for `{edit.known.entries[at].case}` is narrowed,"
                " as jobs outside this run may still need it. If none does, delete it"
            ] = None
        return Change(
            edit.path, checked_edit(edit.known, replaced, added), len(added), len(replaced)
        )


def _read(path: Path) -> KnownList:
    (known := read_known_file(path)).document.raise_mistakes()
    return known


def _place(edit: _Edit, case: Case, target: str) -> Entry:
    """Return the keys that name one job."""
    place: Entry = {} if edit.is_suite else {"suite": glob.escape(case.suite)}
    place |= {"case": glob.escape(case.name), "target": target}
    if case.params:
        place["params"] = copy.deepcopy(case.params)
    return place


def entry_for(result: Result, reason: str) -> Entry:
    """For a file of known failures, and a case with no parameters."""
    place = {"suite": glob.escape(result.suite), "case": glob.escape(result.case)}
    return place | {"target": result.target} | _fault(result) | {"reason": reason}


def _fault(result: Result) -> Entry:
    literal = re.sub(r"[][\\.^$*+?{}|()]", r"\\\g<0>", result.signature or "")
    entry: Entry = {"status": result.status, "stage": result.stage, "match": f"^{literal}$"}
    if result.difference:
        entry["within"] = bounds_for(result.difference).model_dump(exclude_defaults=True)
    return entry
