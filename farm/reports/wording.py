"""The phrases and groupings that several reports share."""

import os
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from farm.runs.causes import cause_of
from farm.runs.folder import Run
from farm.runs.hunts import FOUND, UNREPEATED, HuntInfo, TargetTally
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
    """Return lines that say how many jobs executed on each device.

    Every summary opens with them, so that a run which only compiled cannot be taken for more.
    """
    if run.info.hunt:
        return [_hunted(name, tally) for name, tally in run.info.hunt.targets.items()]
    lines = [
        f"{counted(n, 'job')} executed on {device}" for device, n in run.executed.most_common()
    ]
    by_kind = defaultdict(list)
    for result in run.results:
        by_kind[result.device_kind].append(result)
    for kind in sorted(by_kind.keys() - {"cpu"}):
        planned = by_kind[kind]
        name = _TITLES.get(kind, kind)
        if not any(result.device for result in planned):
            compiled = sum(result.status == "compiled" for result in planned)
            lines.append(
                f"0 jobs executed on {name} ({len(planned):,} planned, {compiled:,} only compiled)"
            )
    return lines or ["0 jobs executed"]


def _hunted(target: str, tally: TargetTally) -> str:
    """Say how a hunt's programs fared on a target."""
    counts = {
        "passed": tally.passed,
        "only compiled": tally.compiled,
        "showed a fault": tally.failed,
        "not supported": tally.refused,
        "failed only once": sum(tally.unrepeatable.values()),
        "discarded": sum(tally.discarded.values()),
    }
    parts = [f"{count:,} {how}" for how, count in counts.items() if count]
    return f"{counted(tally.programs, 'program')} on {target}: {', '.join(parts) or 'none ran'}"


def traits(listed: Iterable[str]) -> str:
    """Put a generated program's traits into words: `pad (negative padding, unsigned), reverse`."""
    unusual: dict[str, list[str]] = {}
    for trait in sorted(listed):
        operation, _, what = trait.partition(": ")
        unusual.setdefault(operation, [])
        if what:
            unusual[operation].append(what)
    parts = [f"{name} ({', '.join(what)})" if what else name for name, what in unusual.items()]
    return ", ".join(parts)


def on_no_gpu(run: Run) -> list[str]:
    """Return a line that says that no job executed on a GPU, if that needs saying.

    The HTML report needs it, since its readers may not know what hardware the host had.
    """
    if run.info.hunt:
        return []  # its own jobs are only the faults, and `executed` names each target
    if any(result.ran_on_accelerator or result.device_kind == "cuda" for result in run.results):
        return []  # `executed` has a line for it
    return ["0 jobs executed on a GPU"]


def tally(run: Run) -> str:
    """Return the number of jobs with each label, such as `3 pass, 1 crash`."""
    counts = run.counts
    unrun = 0 if run.info.finished else len(run.unrun)
    counts["BROKEN"] -= unrun  # a job without a result is read as broken
    parts = [f"{counts[label]:,} {label.lower()}" for label in LABELS if counts[label]]
    if unrun:
        parts.append(f"{unrun:,} not run")
    if run.info.hunt:
        faults = counted(len(run.info.hunt.repeats), "distinct fault")
        return f"{', '.join(parts)}, of {faults} in {FOUND}" if parts else "no fault was found"
    return ", ".join(parts) or "no jobs"


def conclusion(run: Run) -> str:
    """Return the run's exit status in words."""
    if run.exit_status == Exit.ACT:
        blocking = sum(result.blocks(run.allow_flaky) for result in run.results)
        text = f"{counted(blocking, 'job')} to act on"
        if run.no_answer:
            text += f", and {run.no_answer}"
        return text
    if run.no_answer:
        return f"No answer: {run.no_answer}"
    return "Nothing to act on"


def headline(result: Result) -> str:
    """Return what happened to a job, in one line."""
    if result.verdict == "fixed":
        return "got through, though it is known to fail: remove its entry, or run `farm accept`"
    text: str = result.status
    if result.stage:
        text += f" at {result.stage}"
    if result.signature:
        text += f": {result.signature}"
    return text


def caveats(run: Run) -> list[str]:
    """Return warnings about the jobs whose passes say less than usual, with an example of each."""
    kinds: dict[str, Callable[[Result], str | None]] = {
        "passed a weak test": lambda result: next(iter(result.weak), None),
        "left elements unjudged": _unjudged,
        "had no derived bound": lambda result: result.why_underived,
        "had a reference that fell back": lambda result: ", ".join(result.fallbacks),
    }
    lines = []
    for words, detail_of in kinds.items():
        jobs = [result for result in run.results if result.status == "pass" and detail_of(result)]
        if jobs:
            example = f"{jobs[0].id}: {detail_of(jobs[0])}"
            if len(jobs) > 1:
                example = f"such as {example}"
            lines.append(f"{counted(len(jobs), 'job')} {words}, {example}")
    if run.info.hunt:
        lines += _unjudged_programs(run.info.hunt)
    return lines


def _unjudged_programs(hunt: HuntInfo) -> Iterator[str]:
    for target, tally in hunt.targets.items():
        for signature, count in tally.unrepeatable.items():
            programs = counted(count, "program")
            yield f"{programs} failed on {target}, and not again (see {UNREPEATED}): {signature}"
        for reason, count in tally.discarded.items():
            yield f"{counted(count, 'program')} discarded on {target}: {reason}"
    if hunt.unshrunk:
        yield f"{counted(hunt.unshrunk, 'failure')} had not been looked into when it stopped"


def _unjudged(result: Result) -> str | None:
    return counted(result.unjudged, "element") if result.unjudged else None


def margin(result: Result) -> str | None:
    """Say how much of its bound a job's worst float used, and how wide that bound was."""
    if result.margin is None or not result.bound:
        return None
    if result.bound_width == 0:
        return "exact" if result.margin <= 1 else "not exact"
    words = f"margin {result.margin:.2g} of a {result.bound} bound"
    if result.bound_width:
        words += f", {result.bound_width:.1g} of a typical value"
    return words


def how_judged(result: Result) -> str | None:
    """Return all that there is to say of what a job's outputs were held to."""
    parts = [margin(result)]
    if result.why_underived:
        parts.append(f"none is derived: {result.why_underived}")
    if result.unjudged:
        parts.append(f"{_unjudged(result)} not judged")
    return "; ".join(filter(None, parts)) or None


def reference(result: Result) -> str | None:
    if result.fallbacks:
        return f"{result.reference}, which fell back for {', '.join(result.fallbacks)}"
    return result.reference


def about_the_cache(run: Run) -> list[str]:
    """Return warnings about stale cache entries, and about steps that cannot be cached."""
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
    """Format a metric's value in its unit."""
    if isinstance(value, str):
        return value
    if metric.endswith("_bytes") and value >= 1e6:
        return size(value)
    if metric == "margin":
        return f"{value:.2g}"
    if metric.endswith("_seconds"):
        return f"{value:.3g} s"
    return f"{value:,.10g}"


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
    """Return the `farm locate` command for a failure, or None if it has no output to trace."""
    if not result.locatable_outputs:
        return None
    return shlex.join(["farm", "locate", shown(folder), "--out", "located"])


def rerun(run: Run, group: list[Result]) -> str | None:
    """Return one short command that reruns all the jobs of a cause, or None if they never ran."""
    if len(group) == 1 and group[0].rerun:
        return group[0].rerun
    if not group[0].attempts:
        return None
    words = ["--failed", shown(run.path), "--cause", cause_of(group[0])]
    return f"{run_command()} {shlex.join(words)}"


def run_command() -> str:
    """Return the command by which the user starts `farm run`."""
    # Under nox, `farm` is not on the user's PATH, so the nox session sets this variable.
    return os.environ.get("FARM_RUN_COMMAND", "farm run")
