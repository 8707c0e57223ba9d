"""summary.md: what a reviewer needs to see in ten seconds."""

from collections.abc import Iterator
from pathlib import Path

from farm.reports import wording
from farm.runs.causes import by_cause
from farm.runs.diff import Diff
from farm.runs.folder import Run
from farm.runs.results import Result
from farm.support.text import code, counted, fenced

# GitHub drops a step's summary whole above 1 MiB, and refuses a comment above 64 KiB.
LARGEST_BYTES = 60_000
_JOBS_OF_ONE_CAUSE = _MOVEMENTS = 10
_LONGEST = 1000  # characters of any one text, so that no cause can leave the others without room


def render(run: Run, diff: Diff | None) -> str:
    parts, room = [], LARGEST_BYTES - 100
    for part in _parts(run, diff):
        if (room := room - len(part.encode()) - 2) < 0:
            parts.append("There is more than fits here: see `report.html`.")
            break
        parts.append(part)
    return "\n\n".join(parts) + "\n"


def _parts(run: Run, diff: Diff | None) -> Iterator[str]:
    yield f"## {'❌' if run.exit_status else '✅'} {wording.conclusion(run)}"
    yield "\n".join(f"- {code(line)}" for line in wording.executed(run))
    yield f"{counted(len(run.results), 'job')}: {wording.tally(run)}."
    if weakness := wording.weakness(run):
        yield code(weakness[:_LONGEST])
    yield from (code(sentence[:_LONGEST]) for sentence in wording.about_the_cache(run))
    if diff:
        changes = ", ".join(f"{len(jobs):,} {name}" for name, jobs in diff.sections.items() if jobs)
        yield f"Since {code(diff.old.name)}: {changes or 'no job has changed'}."
        if diff.versions:
            yield "\n".join(
                f"- {code(name)}: {code(old or 'absent')} → {code(new or 'absent')}"
                for name, (old, new) in diff.versions.items()
            )
    for group in by_cause(result for result in run.results if result.needs_attention):
        first, rest = group[0], len(group) - _JOBS_OF_ONE_CAUSE
        headline = code(wording.headline(first)[:_LONGEST])
        jobs = [_job(run, result) for result in group[:_JOBS_OF_ONE_CAUSE]]
        commands = [wording.rerun(run, group), first.dir and wording.locate(Path(first.dir), first)]
        details = "\n".join(
            filter(None, [first.message[:_LONGEST], *(f"$ {c}" for c in commands if c)])
        )
        yield "\n\n".join(
            [
                f"### {first.label}, {counted(len(group), 'job')}: {headline}",
                "\n".join(jobs + [f"- and {rest:,} more"] * (rest > 0)),
                fenced(details),
            ]
        )
    if diff and (same := wording.same_modules(diff.metrics)):
        moved = diff.metrics.moved
        rows = [
            f"- {code(m.id[:_LONGEST])}: {code(wording.movement(m))}" for m in moved[:_MOVEMENTS]
        ]
        rows += [f"- and {len(moved) - _MOVEMENTS:,} more"] * (len(moved) > _MOVEMENTS)
        yield "\n\n".join([f"### Metrics: {same}", "\n".join(rows) or "None has moved."])


def _job(run: Run, result: Result) -> str:
    others = ", ".join(map(code, run.passed_on(result)))
    return f"- {code(result.id[:_LONGEST])}" + f", which passed on {others}" * bool(others)
