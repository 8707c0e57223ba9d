"""The terminal: a progress bar, or plain lines where there is none, and then the summary."""

import os
import shlex
import sys
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from farm.reports import github, wording
from farm.runs.causes import by_cause, cause_of
from farm.runs.diff import diff_runs
from farm.runs.folder import Run, read_run
from farm.runs.movements import Movements
from farm.runs.results import Result
from farm.support.exits import Mistake
from farm.support.files import shown
from farm.support.text import counted, for_log

_MESSAGE_LINES = 12
_JOBS_NAMED = 5
_CAUSES_EXPLAINED, _CAUSES_NAMED = 10, 30
_MOVEMENTS = 5
_COLOURS = {"red": 31, "green": 32, "yellow": 33, "bold": 1}


def say(text: str = "", style: str = "") -> None:
    """All that the farm prints comes through here, as text that nothing will obey."""
    text = for_log(text)
    if style and sys.stdout.isatty() and "NO_COLOR" not in os.environ:
        text = f"\x1b[{_COLOURS[style]}m{text}\x1b[0m"
    try:
        print(f"{text}\n", end="", flush=True)  # in one write, since steps' threads print too
    except BrokenPipeError:  # the reader has gone, but the run and its exit status still matter
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def line(result: Result) -> str:
    detail = f"  {wording.headline(result)}" if result.failed or result.status == "broken" else ""
    return f"{result.label:<8} {result.id} ({result.seconds:.2f} s){detail}"


def step_output(step: str, line: str) -> None:
    say(f"[{step}] {line}")


@contextmanager
def progress(total: int, done: int = 0, plain: bool = False) -> Iterator[Callable[[Result], None]]:
    if plain or not sys.stdout.isatty():
        yield lambda result: say(line(result))
        return
    from rich import progress as rich

    columns = (
        rich.BarColumn(),
        rich.MofNCompleteColumn(),
        rich.TimeElapsedColumn(),
        "{task.description}",
    )
    counts, told = Counter[str](), set[str]()
    with rich.Progress(*columns, transient=True, refresh_per_second=4) as bar:
        task = bar.add_task("starting", total=total, completed=done)

        def show(result: Result) -> None:
            counts[result.label.lower()] += 1
            if result.needs_attention and (cause := cause_of(result)) not in told:
                told.add(cause)
                bar.console.print(
                    for_log(line(result)), style="red", markup=False, highlight=False, emoji=False
                )
            bar.update(
                task,
                advance=1,
                description=", ".join(f"{n} {label}" for label, n in counts.items()),
            )

        yield show


def show_movements(metrics: Movements, most: int) -> None:
    for moved in metrics.moved[:most]:
        say(f"  {moved.id}: {wording.movement(moved)}")
    if len(metrics.moved) > most:
        say(f"  and {len(metrics.moved) - most:,} more, in the report")


def summarise(run: Run) -> None:
    diff = None
    with suppress(Mistake):  # the baseline may have been deleted since
        diff = diff_runs(read_run(run.info.baseline), run) if run.info.baseline else None
    say()
    for sentence in wording.executed(run):
        say(sentence, "bold")
    groups = by_cause(r for r in run.results if r.needs_attention and r.attempts)
    for group in groups[:_CAUSES_EXPLAINED]:
        _explain(run, group)
    if others := groups[_CAUSES_EXPLAINED:]:
        say(f"\n{counted(len(others), 'more cause')}, each explained in the report:", "red")
    for first, *rest in others[:_CAUSES_NAMED]:
        say(f"  {first.id}{f' and {len(rest):,} more' * bool(rest)}: {wording.headline(first)}")
    say()
    for reason, count in Counter(r.message for r in run.results if r.status == "skipped").items():
        say(f"{counted(count, 'job')} skipped: {reason}", "yellow")
    if weakness := wording.weakness(run):
        say(weakness, "yellow")
    for sentence in wording.about_the_cache(run):
        say(sentence, "yellow")
    if diff and (same := wording.same_modules(diff.metrics)):
        say(f"Since {diff.old.name}: {same}")
        show_movements(diff.metrics, _MOVEMENTS)
    for result in [result for result in run.results if result.untested][:_CAUSES_NAMED]:
        say(f"Tested in the baseline, and now {result.status}: {result.id}", "yellow")
    for id in run.info.vanished[:_CAUSES_NAMED]:
        say(f"Tested in the baseline, and now no job of its case: {id}", "yellow")
    if unrun := run.unrun:
        resume = f": `farm run --resume {shown(run.path)}` runs them" * (not run.info.finished)
        say(f"{counted(len(unrun), 'job')} without a result{resume}", "yellow")
    say(f"{wording.conclusion(run)}: {wording.tally(run)}", "red" if run.exit_status else "green")
    say(f"Report: {shown(run.path / 'report.html')}")
    github.publish(run)


def _explain(run: Run, group: list[Result]) -> None:
    """One cause, by the first of its jobs."""
    result, *rest = group
    say(
        f"\n{result.label} {result.id}" + f", and {len(rest):,} more of this cause" * bool(rest),
        "red",
    )
    lines = [wording.headline(result)]
    if result.message != result.signature:
        said = result.message.splitlines()
        cut = len(said) > _MESSAGE_LINES
        lines += [f"| {text[:400]}" for text in ([*said[:7], "...", *said[-4:]] if cut else said)]
    lines += filter(None, [wording.passed_on(run, result)])
    facts = {
        "known": result.reason,
        "attempts": result.attempts > 1 and str(result.attempts),
        "folder": result.dir and shown(run.path / result.dir),
        # With `sh`, since a folder that went through a CI artifact has lost its run bits.
        "reproduce": result.dir
        and result.failed
        and shlex.join(["sh", shown(run.path / result.dir / "repro.sh")]),
        "locate": result.dir and wording.locate(run.path / result.dir, result),
        "also": ", ".join([r.id for r in rest[:_JOBS_NAMED]] + ["..."] * (len(rest) > _JOBS_NAMED)),
        "rerun": wording.rerun(run, group),
    }
    lines += [f"{name}: {value}" for name, value in facts.items() if value]
    say(textwrap.indent("\n".join(lines), "  "))
