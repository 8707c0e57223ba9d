"""Brings known entries in line with a run."""

import copy
import glob
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from farm.config import Config
from farm.jobs.verdicts import Finding, covers, holds_for, matching_known_failure
from farm.reports.console import say
from farm.runs.folder import Run
from farm.runs.results import Result
from farm.suite import loader
from farm.suite.case import Case
from farm.suite.known import KnownList, is_match, read_known_file
from farm.suite.known_editor import Entry, checked_edit, new_file
from farm.suite.selection import with_targets
from farm.support import keywords
from farm.support.documents import Document
from farm.support.exits import Mistake
from farm.support.files import replacing, shown
from farm.support.text import counted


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
    outdated: dict[int, set[str]] = field(default_factory=lambda: defaultdict(set))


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
        """With the targets that --also added, which the suite does not name."""
        also = dict.fromkeys([*self._config.also, *self._run.info.selection.also])
        cases = with_targets(loader.load_suite(path, self._catalog), also, self._catalog)
        self._suites[path] = _Edit(path, KnownList(Document(path)), is_suite=True)
        return {case.key: case for case in cases}

    def take(self, result: Result, path: Path, edits_known_files: bool) -> None:
        case, target = self._cases(path).get(result.key), result.target
        if not case or case.sealed().content != result.content:
            raise Mistake(f"{shown(path)}: {result.id} has changed since the run; run it again")
        builder, versions = self._catalog[target].builder, self._run.info.versions | result.versions
        applying = [
            (edit, at, entry)
            for edit in [self._suites[path], *self._files.values()]
            if edit.known
            for at in edit.known.places(case)
            if covers(entry := edit.known.entries[at], case, target, builder)
            and holds_for(entry, versions.get)
        ]
        if result.failed and matching_known_failure(
            Finding(result, tuple(e for *_, e in applying))
        ):
            return  # accepted before
        home = self._suites[path]
        for edit, at, entry in applying:
            if entry.strict and (edit.is_suite or edit is self._into or edits_known_files):
                edit.outdated[at].add(
                    case.job_id(target if covers(entry, case, target) else builder)
                )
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
        for path in [edit.path] if edit.is_suite else self._suites_under(edit.known, edit.outdated):
            for case in self._cases(path).values():
                for at in edit.outdated.keys() & edit.known.places(case):
                    covered[at].append(case)
        replaced = {at: self._narrowed(edit, edit.known, at, covered[at]) for at in edit.outdated}
        return Change(
            edit.path, checked_edit(edit.known, replaced, added), len(added), len(replaced)
        )

    def _suites_under(self, known: KnownList, places: Iterable[int]) -> Iterable[Path]:
        """The run's suites that these entries may be about, whether or not they have changed."""
        globs = {known.written[at].get("suite", "*") for at in places}
        paths = {result.suite: Path(result.file) for result in self._run.results if result.file}
        paths |= {path.stem: path for path in self._suites}
        return [path for suite, path in paths.items() if any(is_match(suite, g) for g in globs)]

    def _narrowed(self, edit: _Edit, known: KnownList, at: int, cases: list[Case]) -> list[Entry]:
        """Entries for all else that this one covers, whether or not the run had those jobs."""
        entry, written, ids = known.entries[at], known.written[at], edit.outdated[at]
        jobs = [(case, t) for case in cases for t in case.targets if covers(entry, case, t)]
        touched = {(case.suite, case.name) for case, t in jobs if case.job_id(t) in ids}
        whole = {(c.suite, c.name): c for c, _ in jobs if (c.suite, c.name) not in touched}
        places = [_place(edit, case) for case in whole.values()]
        places += [
            _place(edit, case, target)
            for case, target in jobs
            if (case.suite, case.name) in touched and case.job_id(target) not in ids
        ]
        return [place | copy.deepcopy(written) | place for place in places]


def _read(path: Path) -> KnownList:
    (known := read_known_file(path)).document.raise_mistakes()
    return known


def _place(edit: _Edit, case: Case, target: str | None = None) -> Entry:
    """The keys that name a case or, with a target, one of its jobs."""
    place: Entry = {} if edit.is_suite else {"suite": glob.escape(case.suite)}
    place["case"] = glob.escape(case.name)
    if target:
        place |= {"target": target} | (
            {"params": copy.deepcopy(case.params)} if case.params else {}
        )
    return place


def entry_for(result: Result, reason: str) -> Entry:
    """For a file of known failures, and a case with no parameters."""
    place = {"suite": glob.escape(result.suite), "case": glob.escape(result.case)}
    return place | {"target": result.target} | _fault(result) | {"reason": reason}


def _fault(result: Result) -> Entry:
    literal = re.sub(r"[][\\.^$*+?{}|()]", r"\\\g<0>", result.signature or "")
    entry: Entry = {"status": result.status, "stage": result.stage, "match": f"^{literal}$"}
    if result.difference:
        max_abs, nonfinite = result.difference.bound
        entry["within"] = {"max_abs": max_abs, "nonfinite": nonfinite}
    return entry
