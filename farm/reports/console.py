"""Terminal output: a line for each job, and the summary of a run."""

import os
import shlex
import sys
import textwrap
from collections import Counter
from contextlib import suppress

from farm.reports import github, wording
from farm.runs.causes import by_cause
from farm.runs.diff import Diff, diff_runs
from farm.runs.folder import Run, read_run
from farm.runs.movements import Movement
from farm.runs.results import Result
from farm.support.exits import Mistake
from farm.support.files import shown
from farm.support.text import counted, for_log

_MESSAGE_LINES = 12
_JOBS_NAMED = 5
_CAUSES_EXPLAINED = 10
_CAUSES_NAMED = 30
_MOVEMENTS = 5
_COLOURS = {"red": 31, "green": 32, "yellow": 33, "bold": 1}


def say(text: str = "", style: str = "") -> None:
    """Print text with secrets hidden, and with control characters and CI commands escaped.

    All that the farm prints comes through here.
    """
    text = for_log(text)
    if style and sys.stdout.isatty() and "NO_COLOR" not in os.environ:
        text = f"\x1b[{_COLOURS[style]}m{text}\x1b[0m"
    try:
        print(f"{text}\n", end="", flush=True)  # in one write, since steps' threads print too
    except BrokenPipeError:  # the reader has gone, but the run and its exit status still matter
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def line(result: Result) -> str:
    """Return the progress line for a finished job."""
    text = f"{result.label:<8} {result.id} ({result.seconds:.2f} s)"
    if result.failed or result.status == "broken":
        text += f"  {wording.headline(result)}"
    elif result.bound_width:
        text += f"  {wording.margin(result)}"
    return text


def step_output(step: str, line: str) -> None:
    say(f"[{step}] {line}")


def show_movements(movements: list[Movement], most: int | None = None) -> None:
    for moved in movements[:most]:
        say(f"  {moved.id}: {wording.movement(moved)}")
    if most and len(movements) > most:
        say(f"  and {len(movements) - most:,} more, in the report")


def summarise(run: Run) -> None:
    """Print the summary that ends a run, and publish it if this is GitHub Actions."""
    diff = None
    if run.info.baseline:
        with suppress(Mistake):  # the baseline may have been deleted since
            diff = diff_runs(read_run(run.info.baseline), run)
    say()
    for sentence in wording.executed(run):
        say(sentence, "bold")
    _show_causes(run)
    say()
    _show_warnings(run)
    if diff:
        _show_metrics(diff)
    _show_untested(run)
    say(f"{wording.conclusion(run)}: {wording.tally(run)}", "red" if run.exit_status else "green")
    say(f"Report: {shown(run.path / 'report.html')}")
    github.publish(run)


def _show_causes(run: Run) -> None:
    groups = by_cause(r for r in run.results if r.needs_attention and r.attempts)
    for group in groups[:_CAUSES_EXPLAINED]:
        _explain(run, group)
    others = groups[_CAUSES_EXPLAINED:]
    if others:
        say(f"\n{counted(len(others), 'more cause')}, each explained in the report:", "red")
    for first, *rest in others[:_CAUSES_NAMED]:
        jobs = first.id
        if rest:
            jobs += f" and {len(rest):,} more"
        say(f"  {jobs}: {wording.headline(first)}")


def _show_warnings(run: Run) -> None:
    skip_reasons = Counter(result.message for result in run.results if result.status == "skipped")
    for reason, count in skip_reasons.items():
        say(f"{counted(count, 'job')} skipped: {reason}", "yellow")
    for sentence in wording.caveats(run) + wording.about_the_cache(run):
        say(sentence, "yellow")


def _show_metrics(diff: Diff) -> None:
    if same := wording.same_modules(diff.metrics):
        say(f"Since {diff.old.name}: {same}")
        show_movements(diff.metrics.moved, _MOVEMENTS)
    if diff.margins:
        say(f"{counted(len(diff.margins), 'job')} moved towards a bound:")
        show_movements(diff.margins, _MOVEMENTS)


def _show_untested(run: Run) -> None:
    """Print the jobs that did less than in the baseline, and count those without a result."""
    untested = [result for result in run.results if result.untested]
    for result in untested[:_CAUSES_NAMED]:
        say(f"Tested in the baseline, and now {result.status}: {result.id}", "yellow")
    for id in run.info.vanished[:_CAUSES_NAMED]:
        say(f"Tested in the baseline, and now no job of its case: {id}", "yellow")
    if unrun := run.unrun:
        warning = f"{counted(len(unrun), 'job')} without a result"
        if not run.info.finished:
            warning += f": `farm run --resume {shown(run.path)}` runs them"
        say(warning, "yellow")


def _explain(run: Run, group: list[Result]) -> None:
    """Print the details of one cause, with the first of its jobs as the example."""
    result, *rest = group
    title = f"\n{result.label} {result.id}"
    if rest:
        title += f", and {len(rest):,} more of this cause"
    say(title, "red")
    lines = [wording.headline(result)]
    if result.message != result.signature:
        lines += _quote_message(result.message)
    if passed_on := wording.passed_on(run, result):
        lines.append(passed_on)
    lines += _cause_details(run, group)
    say(textwrap.indent("\n".join(lines), "  "))


def _quote_message(message: str) -> list[str]:
    lines = message.splitlines()
    if len(lines) > _MESSAGE_LINES:
        lines = [*lines[:7], "...", *lines[-4:]]
    return [f"| {text[:400]}" for text in lines]


def _cause_details(run: Run, group: list[Result]) -> list[str]:
    """Return a cause's `name: value` lines, such as its folder and the command to rerun it."""
    result, *rest = group
    details = {"known": result.reason}
    if result.attempts > 1:
        details["attempts"] = str(result.attempts)
    if result.dir:
        folder = run.path / result.dir
        details["folder"] = shown(folder)
        if result.failed:
            # Use `sh`, since a folder that went through a CI artifact has lost its execute bits.
            details["reproduce"] = shlex.join(["sh", shown(folder / "repro.sh")])
        # A hunt's cases are shrunk already.
        if result.failed and not result.lost_precision and not run.info.hunt:
            details["reduce"] = shlex.join(["farm", "reduce", shown(folder), "--out", "reduced"])
            details["locate"] = wording.locate(folder, result)
    others = [other.id for other in rest[:_JOBS_NAMED]]
    if len(rest) > _JOBS_NAMED:
        others.append("...")
    details["also"] = ", ".join(others)
    details["rerun"] = wording.rerun(run, group)
    return [f"{name}: {value}" for name, value in details.items() if value]
