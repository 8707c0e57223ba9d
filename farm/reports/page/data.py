"""What the page's scripts show, as compact JSON.

A job is a row of numbers, one for each of `fields`: where its value is in `values`, which holds
each value once. Causes and changes name a job by its place in `jobs`.
"""

import json
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain

from farm.reports import wording
from farm.reports.page.evidence import Collector, Evidence
from farm.reports.page.markup import duration, tone
from farm.runs.causes import by_cause, cause_of
from farm.runs.diff import Diff
from farm.runs.folder import Run
from farm.runs.history import series_of
from farm.runs.movements import has_moved
from farm.runs.results import Result
from farm.support.files import digest
from farm.support.text import printable, size

Groups = list[list[Result]]

_MOST_PLOTTED_WHOLE = 2000  # jobs


def encode(run: Run, diff: Diff | None, measured: dict[str, list[str]]) -> str:
    place = {result.id: number for number, result in enumerate(run.results)}
    causes = _causes(run)
    groups = [*chain.from_iterable(causes.values())]
    # One job of each cause first, so that the commonest does not take all the room for logs.
    by_urgency = chain((group[0] for group in groups), *groups, run.results)
    collector, values = Collector(run.path), dict[str | None, int]()
    jobs: dict[int, list[int]] = {}
    fields: Iterable[str] = ()
    for result in by_urgency:
        if place[result.id] not in jobs:
            fields = job = _job(run, result, collector.collect(result))
            earlier = measured.get(result.id, [])
            job["metrics"] = _metrics(result, earlier, len(run.results) <= _MOST_PLOTTED_WHOLE)
            jobs[place[result.id]] = [values.setdefault(v, len(values)) for v in job.values()]
    page = {
        "labels": wording.LABELS,
        "fields": list(fields),
        "values": [value and printable(value) for value in values],
        "jobs": [jobs[place[result.id]] for result in run.results],
        "causes": {
            kind: [_cause(run, group, place) for group in groups] for kind, groups in causes.items()
        },
        "diff": diff and _changes(diff, place),
    }
    # With no "<", nothing in it can end the script element or open a comment.
    return json.dumps(page, separators=(",", ":")).replace("<", "\\u003c")


def _causes(run: Run) -> dict[str, Groups]:
    attention = [result for result in run.results if result.needs_attention]
    allowed = {r.id for r in attention if r.verdict == "flaky" and run.allow_flaky}
    unrun = defaultdict(list)
    for result in run.results:
        if result.label in ("COMPILED", "SKIPPED"):
            unrun[result.status, _headline(result)].append(result)
    return {
        "act": by_cause(result for result in attention if result.id not in allowed),
        "allowed": by_cause(result for result in attention if result.id in allowed),
        "known": by_cause(result for result in run.results if result.verdict == "known"),
        "unrun": sorted(unrun.values(), key=len, reverse=True),
    }


def _cause(run: Run, group: list[Result], place: dict[str, int]) -> dict[str, object]:
    first, places = group[0], [place[result.id] for result in group]
    if first.label in ("COMPILED", "SKIPPED"):
        return {"name": digest([first.status, _headline(first)])[:8], "jobs": places}
    rerun = wording.rerun(run, group)
    return {"name": cause_of(first), "jobs": places, "rerun": rerun and printable(rerun)}


def _headline(result: Result) -> str:
    if result.label in ("COMPILED", "SKIPPED") and result.why_unrun:
        return result.why_unrun[:300]
    if result.label == "PASS":
        return "pass"
    return wording.headline(result).removeprefix(f"{result.label.lower()} ")  # its badge says that


def _job(run: Run, result: Result, evidence: Evidence) -> dict[str, str | None]:
    gpu = result.gpu
    return {
        "key": result.key,
        "target": result.target,
        "label": result.label,
        "tone": tone(result.label),
        "headline": _headline(result),
        "message": evidence.message,
        "reason": result.reason,
        "passedOn": ", ".join(run.passed_on(result)) or None,
        "weak": "; ".join(result.weak) or None,
        "uncached": "; ".join(map(": ".join, result.uncached.items())) or None,
        "time": duration(result.seconds),
        "attempts": str(result.attempts) if result.attempts > 1 else None,
        "device": result.device,
        "arch": result.arch,
        "memory": f"{size(gpu.peak_bytes)} ({gpu.scope})" if gpu and gpu.peak_bytes else None,
        "xids": ", ".join(map(str, gpu.xids)) if gpu and gpu.xids else None,
        "rerun": result.rerun,
        "folder": evidence.folder,
        "pruned": None if evidence.folder else result.dir,
        "logName": evidence.log_name,
        "log": evidence.log,
        "files": evidence.files,
        "pictures": evidence.pictures,
        "status": result.status,
        "stage": result.stage,
    }


def _metrics(result: Result, earlier: list[str], is_small: bool) -> str | None:
    """A line for each: its name, its figure and its values over the runs, with tabs between.

    A large run plots only what has moved, which keeps its page small.
    """
    series = series_of([*map(json.loads, earlier), result.metrics])
    lines = []
    for metric, value in result.metrics.items():
        values = series.get(metric, [])
        is_shown = len(values) > 1 and (is_small or has_moved(metric, min(values), max(values)))
        plotted = " ".join(f"{each:.4g}" for each in values) if is_shown else ""
        lines.append(f"{metric}\t{wording.figure(metric, value)}\t{plotted}")
    return "\n".join(lines) or None


def _changes(diff: Diff, place: dict[str, int]) -> dict[str, object]:
    """A change is a job's place, or its id if it is gone, and what it was."""

    def change(old: Result | None, new: Result | None) -> tuple[int | str, str | None]:
        was = printable(wording.headline(old) if old.failed else old.status) if old else None
        return place[new.id] if new else printable(old.id if old else ""), was

    return {
        "since": printable(diff.old.name),
        "versions": [
            [printable(word or "absent") for word in (name, *pair)]
            for name, pair in diff.versions.items()
        ],
        "modules": wording.same_modules(diff.metrics),
        "moved": [[place[m.id], printable(wording.movement(m))] for m in diff.metrics.moved],
        "sections": {
            heading: [change(*pair) for pair in sorted(pairs, key=_is_calm)]
            for heading, pairs in diff.sections.items()
            if pairs
        },
    }


def _is_calm(pair: tuple[Result | None, Result | None]) -> bool:
    return not (pair[1] and pair[1].needs_attention)
