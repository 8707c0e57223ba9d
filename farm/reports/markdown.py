"""Renders summary.md, which has what a reviewer needs to see in ten seconds."""

from collections.abc import Iterator
from pathlib import Path

from farm.reports import wording
from farm.runs.causes import by_cause
from farm.runs.diff import Diff
from farm.runs.folder import Run
from farm.runs.movements import Movement
from farm.runs.results import Result
from farm.support.text import code, counted, fenced

# GitHub drops a step's summary whole above 1 MiB, and refuses a comment above 64 KiB.
LARGEST_BYTES = 60_000
_JOBS_OF_ONE_CAUSE = 10
_MOVEMENTS = 10
_LONGEST = 1000  # characters of any one text, so that no cause can leave the others without room


def render(run: Run, diff: Diff | None) -> str:
    parts = []
    room = LARGEST_BYTES - 100
    for part in _parts(run, diff):
        room -= len(part.encode()) + 2
        if room < 0:
            parts.append("There is more than fits here: see `report.html`.")
            break
        parts.append(part)
    return "\n\n".join(parts) + "\n"


def _parts(run: Run, diff: Diff | None) -> Iterator[str]:
    symbol = "❌" if run.exit_status else "✅"
    yield f"## {symbol} {wording.conclusion(run)}"
    yield "\n".join(f"- {code(line)}" for line in wording.executed(run))
    yield f"{counted(len(run.results), 'job')}: {wording.tally(run)}."
    for sentence in wording.caveats(run) + wording.about_the_cache(run):
        yield code(sentence[:_LONGEST])
    if diff:
        yield from _changes(diff)
    for group in by_cause(result for result in run.results if result.needs_attention):
        yield _cause_section(run, group)
    if diff:
        same_modules = wording.same_modules(diff.metrics)
        if same_modules:
            yield _movements_section(f"Metrics: {same_modules}", diff.metrics.moved)
        if diff.margins:
            yield _movements_section("Nearer to their bounds", diff.margins)


def _changes(diff: Diff) -> Iterator[str]:
    changes = ", ".join(f"{len(jobs):,} {name}" for name, jobs in diff.sections.items() if jobs)
    yield f"Since {code(diff.old.name)}: {changes or 'no job has changed'}."
    if diff.versions:
        yield "\n".join(
            f"- {code(name)}: {code(old or 'absent')} → {code(new or 'absent')}"
            for name, (old, new) in diff.versions.items()
        )


def _cause_section(run: Run, group: list[Result]) -> str:
    first = group[0]
    headline = code(wording.headline(first)[:_LONGEST])
    heading = f"### {first.label}, {counted(len(group), 'job')}: {headline}"
    jobs = [_job(run, result) for result in group[:_JOBS_OF_ONE_CAUSE]]
    if len(group) > _JOBS_OF_ONE_CAUSE:
        jobs.append(f"- and {len(group) - _JOBS_OF_ONE_CAUSE:,} more")
    commands = [wording.rerun(run, group)]
    if first.dir:
        commands.append(wording.locate(Path(first.dir), first))
    details = [f"$ {command}" for command in commands if command]
    if first.message:
        details.insert(0, first.message[:_LONGEST])
    return "\n\n".join([heading, "\n".join(jobs), fenced("\n".join(details))])


def _movements_section(heading: str, moved: list[Movement]) -> str:
    rows = [
        f"- {code(movement.id[:_LONGEST])}: {code(wording.movement(movement))}"
        for movement in moved[:_MOVEMENTS]
    ]
    if len(moved) > _MOVEMENTS:
        rows.append(f"- and {len(moved) - _MOVEMENTS:,} more")
    listing = "\n".join(rows) or "None has moved."
    return f"### {heading}\n\n{listing}"


def _job(run: Run, result: Result) -> str:
    item = f"- {code(result.id[:_LONGEST])}"
    if targets := run.passed_on(result):
        item += f", which passed on {', '.join(map(code, targets))}"
    return item
