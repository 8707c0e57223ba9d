"""Brings the suites' known entries in line with a run."""

import copy
import glob
import re
import tempfile
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from farm.config import Config
from farm.jobs.verdicts import Finding, covers, holds_for, matching_known_failure
from farm.reports.console import say
from farm.runs.folder import Run
from farm.runs.results import Result
from farm.suite import loader
from farm.suite.case import Case
from farm.suite.catalog import Catalog
from farm.suite.known_editor import Entry, edited
from farm.suite.schema import Known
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


def accept_run(run: Run, paths: list[Path], reason: str | None) -> None:
    """Nothing is written unless every suite can be."""
    by_suite = defaultdict(list)
    for result in run.results:
        if result.verdict in ("new", "changed", "fixed"):
            by_suite[result.suite].append(result)
    catalog = Config.model_validate(run.info.config).catalog()
    moved = {case.suite: case.path for case in loader.load(paths, catalog)} if paths else {}
    why = reason or f"accepted from the run {run.name}"
    changes = [
        _plan(moved.get(suite) or Path(results[0].file or suite), results, run, why, catalog)
        for suite, results in by_suite.items()
    ]
    for change in changes:
        with replacing(change.path.resolve()) as draft:
            draft.write_bytes(change.content)
        say(f"{shown(change.path)}: {change.added} added, {change.removed} removed or narrowed")
    if not changes:
        say("There is nothing to accept.")
    for label in ("BROKEN", "FLAKY"):
        if count := run.counts[label]:
            say(f"Not accepted: {counted(count, f'{label.lower()} job')}", "yellow")


def _plan(path: Path, results: list[Result], run: Run, reason: str, catalog: Catalog) -> Change:
    cases, document = loader.load_suite(path, catalog), Document(path)
    # With the targets that --also added, which the suite does not name.
    ran = {(result.id.rpartition("@")[0], result.target) for result in results}
    by_key = {case.key: case for case in cases}
    jobs = {f"{key}@{target}": (by_key[key], target) for key, target in ran if key in by_key}
    written = document.data.get("known") or []
    entries = [Known.model_validate(entry) for entry in written]
    added: list[Entry] = []
    outdated = defaultdict[int, set[str]](set)
    for result in results:
        if result.id not in jobs or jobs[result.id][0].sealed().content != result.content:
            raise Mistake(f"{shown(path)}: {result.id} has changed since the run; run it again")
        case, target = jobs[result.id]
        versions = run.info.versions | result.versions
        applying = [e for e in case.known if covers(e, case, target) and holds_for(e, versions.get)]
        if result.failed and matching_known_failure(Finding(result, tuple(applying))):
            continue  # accepted before
        for at, entry in enumerate(entries):
            if entry in applying and entry.strict:
                outdated[at].add(result.id)
        added += [_exact(case, target) | _fault(result, reason)] if result.failed else []
    replaced = {at: _narrowed(written[at], entries[at], cases, ids) for at, ids in outdated.items()}
    if not added and not replaced:
        return Change(path, path.read_bytes(), 0, 0)
    wanted = [new for at, entry in enumerate(written) for new in replaced.get(at, [entry])] + added
    return Change(path, _checked(document, replaced, added, wanted), len(added), len(replaced))


def _exact(case: Case, target: str) -> Entry:
    params = {"params": copy.deepcopy(case.params)} if case.params else {}
    return {"case": glob.escape(case.name), "target": target, **params}


def _fault(result: Result, reason: str) -> Entry:
    literal = re.sub(r"[][\\.^$*+?{}|()]", r"\\\g<0>", result.signature or "")
    return {
        "status": result.status,
        "stage": result.stage,
        "match": f"^{literal}$",
        "reason": reason,
    }


def _narrowed(written: Entry, entry: Known, cases: list[Case], ids: set[str]) -> list[Entry]:
    """Entries for all that this one covers but `ids`, whether or not the run had those jobs."""
    jobs = [(c, t) for c in cases for t in c.targets if entry in c.known and covers(entry, c, t)]
    touched = {case.name for case, target in jobs if case.job_id(target) in ids}
    whole = dict.fromkeys(case.name for case, _ in jobs if case.name not in touched)
    places = [{"case": glob.escape(name)} for name in whole]
    places += [_exact(c, t) for c, t in jobs if c.name in touched and c.job_id(t) not in ids]
    return [place | copy.deepcopy(written) | place for place in places]


def _checked(
    document: Document, replaced: dict[int, list[Entry]], added: list[Entry], wanted: list[Entry]
) -> bytes:
    """The new text is read back, and must differ from the old in its known entries alone."""
    with tempfile.TemporaryDirectory(prefix="farm-") as folder, suppress(Mistake, ValueError):
        trial = Path(folder, "trial.yaml")
        trial.write_bytes(content := edited(document, replaced, added))
        data = Document(trial).data
        found = [Known.model_validate(entry) for entry in data.pop("known", None) or []]
        rest = {key: value for key, value in document.data.items() if key != "known"}
        if found == [Known.model_validate(entry) for entry in wanted] and repr(data) == repr(rest):
            return content
    raise Mistake(
        f"{shown(document.path)}: cannot edit its `known` safely, so nothing was written."
        " Is it UTF-8, with no anchor in an entry that must go?"
    )
