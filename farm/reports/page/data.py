"""Encodes the data that the page's scripts show, as compact JSON.

`values` holds each distinct value once. A job is a row of indices into `values`, one for each of
`fields`. Causes and changes name a job by its index in `jobs`.
"""

import json
import shlex
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain

from farm.reports import wording
from farm.reports.page.evidence import Collector, Evidence
from farm.reports.page.labels import LABELS, NOT_RUN, label_of, tone
from farm.reports.page.markup import duration
from farm.runs.causes import by_cause, cause_of
from farm.runs.diff import Diff
from farm.runs.folder import Run
from farm.runs.history import series_of
from farm.runs.movements import has_moved
from farm.runs.results import Result
from farm.support.files import digest, shown
from farm.support.text import printable, size

Groups = list[list[Result]]

_MOST_JOBS_TO_PLOT_ALL = 2000  # a larger run plots only the metrics that moved


def encode(run: Run, diff: Diff | None, measured: dict[str, list[str]]) -> str:
    place = {result.id: number for number, result in enumerate(run.results)}
    causes = _causes(run)
    groups = [*chain.from_iterable(causes.values())]
    # One job of each cause first, so that the commonest does not take all the room for logs.
    by_urgency = chain((group[0] for group in groups), *groups, run.results)
    collector = Collector(run.path)
    plot_all = len(run.results) <= _MOST_JOBS_TO_PLOT_ALL
    values: dict[str | None, int] = {}  # each value's index
    jobs: dict[int, list[int]] = {}
    fields: Iterable[str] = ()
    for result in by_urgency:
        if place[result.id] in jobs:
            continue
        job = _job(run, result, collector.collect(result))
        job["metrics"] = _metrics(result, measured.get(result.id, []), plot_all)
        fields = job.keys()  # the same for every job
        jobs[place[result.id]] = [values.setdefault(value, len(values)) for value in job.values()]
    page = {
        "labels": LABELS,
        "fields": list(fields),
        "values": list(map(_printable_or_none, values)),
        "jobs": [jobs[place[result.id]] for result in run.results],
        "causes": {
            kind: [_cause(run, group, place) for group in groups] for kind, groups in causes.items()
        },
        "diff": _changes(diff, place) if diff else None,
        "resume": printable(f"{wording.run_command()} --resume {shlex.quote(shown(run.path))}"),
    }
    # With no "<", nothing in it can end the script element or open a comment.
    return json.dumps(page, separators=(",", ":")).replace("<", "\\u003c")


def _printable_or_none(text: str | None) -> str | None:
    return None if text is None else printable(text)


def _causes(run: Run) -> dict[str, Groups]:
    reached = [result for result in run.results if label_of(run, result) != NOT_RUN]
    attention = [result for result in reached if result.needs_attention]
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
    first = group[0]
    places = [place[result.id] for result in group]
    if first.label in ("COMPILED", "SKIPPED"):
        return {"name": digest([first.status, _headline(first)])[:8], "jobs": places}
    rerun = wording.rerun(run, group)
    return {"name": cause_of(first), "jobs": places, "rerun": _printable_or_none(rerun)}


def _headline(result: Result) -> str:
    if result.label in ("COMPILED", "SKIPPED") and result.why_unrun:
        return result.why_unrun[:300]
    if result.label == "PASS":
        return "pass"
    return wording.headline(result).removeprefix(f"{result.label.lower()} ")  # its badge says that


def _job(run: Run, result: Result, evidence: Evidence) -> dict[str, str | None]:
    label = label_of(run, result)
    gpu = result.gpu
    memory = xids = None
    if gpu and gpu.peak_bytes:
        memory = f"{size(gpu.peak_bytes)} ({gpu.scope})"
    if gpu and gpu.xids:
        xids = ", ".join(map(str, gpu.xids))
    job = {
        "key": result.key,
        "target": result.target,
        "label": label,
        "tone": tone(label),
        "headline": _headline(result),
        "message": evidence.message,
        "reason": result.reason,
        "passedOn": ", ".join(run.passed_on(result)) or None,
        "reference": wording.reference(result),
        "judged": wording.how_judged(result),
        "weak": "; ".join(result.weak) or None,
        "uncached": "; ".join(f"{step}: {why}" for step, why in result.uncached.items()) or None,
        "time": duration(result.seconds),
        "attempts": str(result.attempts) if result.attempts > 1 else None,
        "device": result.device,
        "arch": result.arch,
        "memory": memory,
        "xids": xids,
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
    if label == NOT_RUN:
        headline = "the run stopped before this job had a result"
        job |= {"headline": headline, "message": None, "status": None, "time": None}
    return job


def _metrics(result: Result, earlier: list[str], plot_all: bool) -> str | None:
    """Return a line for each metric: its name, its value and its history, separated by tabs.

    Without `plot_all`, only a metric that moved has a history, which keeps a large run's page
    small.
    """
    series = series_of([*map(json.loads, earlier), result.metrics])
    lines = []
    for metric, value in result.metrics.items():
        values = series.get(metric, [])
        plotted = ""
        if len(values) > 1 and (plot_all or has_moved(metric, min(values), max(values))):
            plotted = " ".join(f"{each:.4g}" for each in values)
        lines.append(f"{metric}\t{wording.figure(metric, value)}\t{plotted}")
    return "\n".join(lines) or None


def _changes(diff: Diff, place: dict[str, int]) -> dict[str, object]:
    sections = {}
    for heading, pairs in diff.sections.items():
        if pairs:
            urgent_first = sorted(pairs, key=_needs_no_attention)
            sections[heading] = [_change(diff.old, old, new, place) for old, new in urgent_first]
    return {
        "since": printable(diff.old.name),
        "versions": [
            [printable(name or "absent"), printable(old or "absent"), printable(new or "absent")]
            for name, (old, new) in diff.versions.items()
        ],
        "modules": wording.same_modules(diff.metrics),
        "moved": [[place[m.id], printable(wording.movement(m))] for m in diff.metrics.moved],
        "margins": [[place[m.id], wording.movement(m)] for m in diff.margins],
        "sections": sections,
    }


def _change(
    earlier: Run, old: Result | None, new: Result | None, place: dict[str, int]
) -> tuple[int | str, str | None]:
    """Return a changed job's index, or its id if it is gone, and its earlier outcome."""
    was = None
    if old and label_of(earlier, old) == NOT_RUN:
        was = "not run"
    elif old:
        was = printable(wording.headline(old) if old.failed else old.status)
    if new:
        return place[new.id], was
    return printable(old.id if old else ""), was


def _needs_no_attention(pair: tuple[Result | None, Result | None]) -> bool:
    _, new = pair
    return new is None or not new.needs_attention
