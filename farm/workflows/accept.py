"""`farm accept`: updates the known-failure entries to match a run's results."""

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
from farm.suite.schema import Known
from farm.support import keywords
from farm.support.documents import Document
from farm.support.exits import Mistake
from farm.support.files import replacing, shown
from farm.support.text import counted
from farm.workflows.narrowing import Outdated, narrowed


@dataclass(frozen=True)
class Change:
    """A file's new content, and how many entries it adds and removes or narrows."""

    path: Path
    content: bytes
    added: int
    removed: int


@dataclass(frozen=True)
class Filters:
    """The command line's filters on which results to accept."""

    keyword: str = ""
    targets: tuple[str, ...] = ()
    signature: str | None = None

    def keep(self, results: list[Result]) -> list[Result]:
        """Return the results that pass every filter. A filter that matches none is an error."""
        try:
            pattern = re.compile(self.signature or "")
        except re.error as error:
            raise Mistake(f"--signature: not a regular expression: {error}") from None
        matches = keywords.matcher(self.keyword)

        def has_signature(result: Result) -> bool:
            if self.signature is None:
                return True
            return bool(result.signature and pattern.search(result.signature))

        tests: dict[str, Callable[[Result], object]] = {
            f"-k {self.keyword!r}": lambda result: matches(result.id),
            f"--signature {self.signature!r}": has_signature,
        }
        unmatched = []
        if results:
            unmatched = [flag for flag, test in tests.items() if not any(map(test, results))]
        absent_targets = set(self.targets) - {result.target for result in results}
        unmatched += [f"--target {target}" for target in absent_targets]
        if unmatched:
            raise Mistake(*(f"{flag}: no job of the run matches it" for flag in unmatched))
        if self.targets:
            results = [result for result in results if result.target in self.targets]
        return [result for result in results if all(test(result) for test in tests.values())]


@dataclass
class _Edit:
    """The pending changes to one suite or known-failures file."""

    path: Path
    known: KnownList | None  # None if the file does not exist yet
    is_suite: bool
    added: dict[str, Entry] = field(default_factory=dict)
    # The jobs that an entry no longer describes, by the entry's index.
    outdated: dict[int, list[Outdated]] = field(default_factory=lambda: defaultdict(list))


def accept_run(
    run: Run,
    paths: list[Path],
    reason: str | None,
    into: Path | None = None,
    filters: Filters | None = None,
) -> None:
    """Update known entries for the run's new, changed and fixed jobs.

    Every file's new content is computed first, so nothing is written if one cannot be edited.
    """
    config = Config.model_validate(run.info.config)
    acceptance = _Acceptance(run, config, into, reason or f"accepted from the run {run.name}")
    results = (filters or Filters()).keep(run.results)
    suite_paths = {result.suite: Path(result.file) for result in results if result.file}
    if paths:
        other_files = list(config.files)
        if into:
            other_files.append(into)
        suite_paths = {
            case.suite: case.path for case in loader.load(paths, config.catalog(), other_files)
        }
        results = [result for result in results if result.suite in suite_paths]
        if not results:
            raise Mistake("the run has no such job of the suites at these paths")
    for result in results:
        if result.verdict in ("new", "changed", "fixed"):
            acceptance.take(result, suite_paths[result.suite], edits_known_files=not paths)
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
    """Collects the edits that a run's results call for, without writing any."""

    def __init__(self, run: Run, config: Config, into: Path | None, reason: str) -> None:
        self._run = run
        self._config = config
        self._reason = reason
        self._catalog = config.catalog()
        known_files = list(config.known)
        if into:
            known_files.append(into)
        self._files = {
            path.resolve(): _Edit(path, _read_if_present(path), is_suite=False)
            for path in known_files
        }
        self._into = self._files[into.resolve()] if into else None
        self._suites: dict[Path, _Edit] = {}
        self._cases = cache(self._load)
        self.notices: dict[str, None] = {}  # an ordered set

    def _load(self, path: Path) -> dict[str, Case]:
        cases = loader.load_suite(path, self._catalog)
        self._suites[path] = _Edit(path, KnownList(Document(path)), is_suite=True)
        return {case.key: case for case in cases}

    def take(self, result: Result, path: Path, edits_known_files: bool) -> None:
        """Mark the entries that a result outdates, and add an entry if it is a failure."""
        case = self._cases(path).get(result.key)
        target = result.target
        if not case or case.content != result.content:
            raise Mistake(f"{shown(path)}: {result.id} has changed since the run; run it again")
        builder = self._catalog[target].builder
        versions = self._run.info.versions | result.versions
        applying = self._applying_entries(path, case, target, builder, versions)
        entries = tuple(entry for _, _, entry in applying)
        if result.failed and matching_known_failure(Finding(result, entries)):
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
            # A failure in shared build steps belongs to the builder, whose entry covers both.
            owner = target if result.stage in ("execute", "compare") else builder
            self._add(self._into or home, case, owner, result)

    def _applying_entries(
        self, suite: Path, case: Case, target: str, builder: str, versions: dict[str, str]
    ) -> list[tuple[_Edit, int, Known]]:
        """Return each entry that applies to a job, with its file and its index there."""
        applying = []
        for edit in [self._suites[suite], *self._files.values()]:
            if not edit.known:
                continue
            for at in edit.known.places(case):
                entry = edit.known.entry_on(at, case)
                if covers(entry, case, target, builder) and holds_for(entry, versions.get):
                    applying.append((edit, at, entry))
        return applying

    def _add(self, edit: _Edit, case: Case, target: str, result: Result) -> None:
        entry = _job_keys(edit, case, target) | _fault_keys(result) | {"reason": self._reason}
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
        suites = [edit.path] if edit.is_suite else list(self._suites)
        for path in suites:
            for case in self._cases(path).values():
                for at in edit.outdated.keys() & edit.known.places(case):
                    covered[at].append(case)
        replaced = {
            at: narrowed(edit.known.written[at], outdated, covered[at], edit.is_suite)
            for at, outdated in edit.outdated.items()
        }
        for at, remaining in replaced.items():
            if remaining:
                notice = (
                    f"{shown(edit.path)}: the entry for `{edit.known.entries[at].case}` is"
                    " narrowed, as jobs outside this run may still need it. If none does, delete it"
                )
                self.notices[notice] = None
        content = checked_edit(edit.known, replaced, added)
        return Change(edit.path, content, len(added), len(replaced))


def _read_if_present(path: Path) -> KnownList | None:
    if not path.exists():
        return None
    known = read_known_file(path)
    known.document.raise_mistakes()
    return known


def _job_keys(edit: _Edit, case: Case, target: str) -> Entry:
    """Return the keys that name one job."""
    place: Entry = {} if edit.is_suite else {"suite": glob.escape(case.suite)}
    place |= {"case": glob.escape(case.name), "target": target}
    if case.params:
        place["params"] = copy.deepcopy(case.params)
    return place


def entry_for(result: Result, reason: str) -> Entry:
    """Return a known-failures file's entry for a failed job. Its case must have no parameters."""
    place = {"suite": glob.escape(result.suite), "case": glob.escape(result.case)}
    return place | {"target": result.target} | _fault_keys(result) | {"reason": reason}


def _fault_keys(result: Result) -> Entry:
    """Return the keys that match exactly this failure."""
    literal = re.sub(r"[][\\.^$*+?{}|()]", r"\\\g<0>", result.signature or "")
    entry: Entry = {"status": result.status, "stage": result.stage, "match": f"^{literal}$"}
    if result.difference:
        entry["within"] = bounds_for(result.difference).model_dump(exclude_defaults=True)
    if result.lost_precision:
        entry["strict"] = False  # it passes against a later baseline, or with none
    return entry
