"""What `farm diff` and `farm history` print."""

from farm.reports import wording
from farm.reports.console import say, show_movements
from farm.runs.diff import Diff
from farm.runs.history import History, onset
from farm.support.exits import Mistake, suggest

_RECENT_RUNS = 30
_MOST_JOBS = 10
_BARS = "▁▂▃▄▅▆▇█"


def show_diff(diff: Diff) -> None:
    for heading, pairs in diff.sections.items():
        if pairs:
            say(f"{heading.capitalize()} ({len(pairs):,})", "bold")
        for old, new in pairs:
            sides = [(word, side) for word, side in (("was", old), ("now", new)) if side]
            say(f"  {sides[0][1].id}")
            for word, side in sides:
                say(f"    {word} {wording.headline(side) if side.signature else side.status}")
    if same := wording.same_modules(diff.metrics):
        say(f"Metrics ({len(diff.metrics.moved):,} moved): {same}", "bold")
        show_movements(diff.metrics, len(diff.metrics.moved))
    if diff.versions:
        say("Versions", "bold")
    for name, (was, now) in diff.versions.items():
        say(f"  {name}: {was or 'absent'} -> {now or 'absent'}")
    if not any(diff.sections.values()):
        say("No job has changed" + " its outcome" * bool(diff.metrics.moved) + ".")
    if diff.new.no_answer:
        say(f"{diff.new.name} is not the whole answer: {diff.new.no_answer}.", "yellow")


def show_job(history: History, word: str) -> None:
    ids = history.ids()
    matching = [word] if word in ids else sorted(id for id in ids if word in id)
    if not matching:
        raise Mistake(f"the history has no job `{word}`; {suggest(word, ids)}")
    if len(matching) > 1:
        raise Mistake(
            f"`{word}` is part of {len(matching)} ids; choose one:", *matching[:_MOST_JOBS]
        )
    outcomes = history.of_job(matching[0])
    say(matching[0], "bold")
    for past in outcomes:
        fault = f"  at {past.stage}: {past.signature}" if past.signature else ""
        say(
            f"  {past.started:%Y-%m-%d %H:%M}  {past.run.name}"
            f"  {past.status:<8} {past.verdict:<7} {past.seconds:6.2f} s{fault}"
        )
    series = history.metrics_of(matching[0], _RECENT_RUNS)
    width = max(map(len, series.values()), default=0)
    for metric, values in series.items():
        ends = " -> ".join(wording.figure(metric, values[at]) for at in (0, -1))
        say(f"  {metric:<19}{_sparkline(values):<{width}}  {ends}")
    if began := onset(outcomes):
        first, before = began
        say(
            f"This failure first appeared in {first.run.name} ({first.started:%Y-%m-%d}), with",
            "bold",
        )
        for name, version in first.versions.items():
            was = before.versions.get(name) if before else version
            say(f"  {name} {version}" + (f"  (was {was or 'absent'})" if was != version else ""))


def _sparkline(values: list[float]) -> str:
    """From zero, so that a small change looks small."""
    return "".join(_BARS[round(value / (max(values) or 1) * (len(_BARS) - 1))] for value in values)


def show_overview(history: History) -> None:
    say(f"Flakiest jobs, over the last {_RECENT_RUNS} runs", "bold")
    flakiest = history.flakiest(_RECENT_RUNS, _MOST_JOBS)
    for id, flaky, flips, runs in flakiest:
        say(
            f"  {id}: flaky in {flaky} of {runs} runs, and {flips} flips with no change of versions"
        )
    if not flakiest:
        say("  none")
    say("Slowest jobs, on average", "bold")
    for id, seconds in history.slowest(_RECENT_RUNS, _MOST_JOBS):
        say(f"  {seconds:8.2f} s  {id}")
