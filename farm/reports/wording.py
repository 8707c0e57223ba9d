"""The phrases and groupings that several reports share."""

import os
import shlex
from collections import defaultdict
from pathlib import Path

from farm.runs.causes import cause_of
from farm.runs.folder import Run
from farm.runs.movements import Movement, Movements
from farm.runs.results import Result
from farm.support.exits import Exit
from farm.support.files import shown
from farm.support.text import counted, size

LABELS = (
    *("PASS", "COMPILED", "XFAIL", "SKIPPED", "MISMATCH", "ERROR", "CRASH", "TIMEOUT", "OOM"),
    *("CHANGED", "XPASS", "FLAKY", "BROKEN"),
)
_TITLES = {"cuda": "CUDA", "hip": "HIP", "vulkan": "Vulkan", "cuda-sim": "the software CUDA device"}


def executed(run: Run) -> list[str]:
    """Every summary opens with this, so that a run which only compiled cannot pass for more."""
    lines = [
        f"{counted(n, 'job')} executed on {device}" for device, n in run.executed.most_common()
    ]
    by_kind = defaultdict(list)
    for result in run.results:
        by_kind[result.device_kind].append(result)
    for kind in sorted(by_kind.keys() - {"cpu"}):
        planned, name = by_kind[kind], _TITLES.get(kind, kind)
        if not any(result.device for result in planned):
            compiled = sum(result.status == "compiled" for result in planned)
            lines.append(
                f"0 jobs executed on {name} ({len(planned):,} planned, {compiled:,} only compiled)"
            )
    return lines or ["0 jobs executed"]


def on_no_gpu(run: Run) -> list[str]:
    """For a page that is read far from its host, where nobody knows what hardware that had."""
    if any(result.ran_on_accelerator or result.device_kind == "cuda" for result in run.results):
        return []  # `executed` has a line for it
    return ["0 jobs executed on a GPU"]


def tally(run: Run) -> str:
    counts = run.counts
    counts["BROKEN"] -= (unrun := 0 if run.info.finished else len(run.unrun))
    parts = [f"{counts[label]:,} {label.lower()}" for label in LABELS if counts[label]]
    return ", ".join(parts + [f"{unrun:,} not run"] * bool(unrun)) or "no jobs"


def conclusion(run: Run) -> str:
    if run.exit_status == Exit.ACT:
        blocking = sum(result.blocks(run.allow_flaky) for result in run.results)
        return f"{counted(blocking, 'job')} to act on" + (
            f", and {run.no_answer}" if run.no_answer else ""
        )
    return f"No answer: {run.no_answer}" if run.no_answer else "Nothing to act on"


def headline(result: Result) -> str:
    """What happened to a job, in one line."""
    if result.verdict == "fixed":
        return "got through, though it is known to fail: remove its entry, or run `farm accept`"
    where = f" at {result.stage}" if result.stage else ""
    return f"{result.status}{where}" + (f": {result.signature}" if result.signature else "")


def weakness(run: Run) -> str | None:
    if not (weak := [result for result in run.results if result.weak]):
        return None
    example = f"such as {weak[0].id}: " if len(weak) > 1 else f"{weak[0].id}: "
    return f"{counted(len(weak), 'job')} passed a weak test, {example}{weak[0].weak[0]}"


def about_the_cache(run: Run) -> list[str]:
    lines = []
    if stale := [result for result in run.results if result.stale]:
        example = f"{stale[0].stale[0]} of {stale[0].id}"
        lines.append(
            f"For {counted(len(stale), 'job')}, an entry of the cache differs from what was"
            f" computed, such as {example}. Runs that used it may be wrong; it has been replaced."
        )
    if uncached := [result for result in run.results if result.uncached]:
        step, why = next(iter(uncached[0].uncached.items()))
        lines.append(
            f"For {counted(len(uncached), 'job')}, an import or a reference cannot be cached,"
            f" such as {step} of {uncached[0].id}: {why}"
        )
    return lines


def figure(metric: str, value: float | str) -> str:
    if isinstance(value, str):
        return value
    if metric.endswith("_bytes") and value >= 1e6:
        return size(value)
    return f"{value:.3g} s" if metric.endswith("_seconds") else f"{value:,.10g}"


def movement(moved: Movement) -> str:
    old, new = figure(moved.metric, moved.old), figure(moved.metric, moved.new)
    change = f" ({moved.ratio - 1:+.1%})" if moved.old else ""
    return f"{moved.metric} {old} -> {new}{change}"


def same_modules(metrics: Movements) -> str | None:
    if not metrics.modules:
        return None
    return (
        f"{metrics.same_modules:,} of {counted(metrics.modules, 'module')} byte for byte the same"
    )


def passed_on(run: Run, result: Result) -> str | None:
    targets = run.passed_on(result)
    return f"the same case passed on {', '.join(targets)}" if targets else None


def locate(folder: Path, result: Result) -> str | None:
    """The command that finds the guilty operation, for a failure that has one to find."""
    if not result.locatable_outputs:
        return None
    return shlex.join(["farm", "locate", shown(folder), "--out", "located"])


def rerun(run: Run, group: list[Result]) -> str | None:
    """One short command for all the jobs of a cause."""
    if len(group) == 1 and group[0].rerun:
        return group[0].rerun
    if not group[0].attempts:
        return None
    words = ["--failed", shown(run.path), "--cause", cause_of(group[0])]
    return f"{run_command()} {shlex.join(words)}"


def run_command() -> str:
    """Under nox, `farm` is not on the user's PATH, so the session names itself in this variable."""
    return os.environ.get("FARM_RUN_COMMAND", "farm run")
