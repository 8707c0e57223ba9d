"""What `farm diff` and `farm history` print."""

from farm.reports import wording
from farm.reports.console import say, show_movements
from farm.runs.diff import Diff
from farm.runs.history import History, PastResult, Series, onset
from farm.runs.results import Result
from farm.support.exits import Mistake, suggest

_RECENT_RUNS = 30
_MOST_JOBS = 10
_BARS = "▁▂▃▄▅▆▇█"


def show_diff(diff: Diff) -> None:
    for heading, pairs in diff.sections.items():
        if pairs:
            say(f"{heading.capitalize()} ({len(pairs):,})", "bold")
        for old, new in pairs:
            _show_change(old, new)
    if same := wording.same_modules(diff.metrics):
        say(f"Metrics ({len(diff.metrics.moved):,} moved): {same}", "bold")
        show_movements(diff.metrics.moved)
    if diff.margins:
        say(f"Nearer to their bounds ({len(diff.margins):,})", "bold")
        show_movements(diff.margins)
    if diff.versions:
        say("Versions", "bold")
    for name, (was, now) in diff.versions.items():
        say(f"  {name}: {was or 'absent'} -> {now or 'absent'}")
    if not any(diff.sections.values()):
        has_moved = diff.metrics.moved or diff.margins
        say("No job has changed its outcome." if has_moved else "No job has changed.")
    if diff.new.no_answer:
        say(f"{diff.new.name} is not the whole answer: {diff.new.no_answer}.", "yellow")


def _show_change(old: Result | None, new: Result | None) -> None:
    sides = [(word, result) for word, result in (("was", old), ("now", new)) if result]
    _, first = sides[0]
    say(f"  {first.id}")
    for word, result in sides:
        outcome = wording.headline(result) if result.signature else result.status
        say(f"    {word} {outcome}")


def show_job(history: History, word: str) -> None:
    """Print the history of the job whose id is `word`, or contains it."""
    id = _find_job(history, word)
    outcomes = history.of_job(id)
    say(id, "bold")
    for past in outcomes:
        fault = f"  at {past.stage}: {past.signature}" if past.signature else ""
        say(
            f"  {past.started:%Y-%m-%d %H:%M}  {past.run.name}"
            f"  {past.status:<8} {past.verdict:<7} {past.seconds:6.2f} s{fault}"
        )
    _show_series(history.metrics_of(id, _RECENT_RUNS))
    if began := onset(outcomes):
        _show_onset(*began)


def _find_job(history: History, word: str) -> str:
    ids = history.ids()
    if word in ids:
        return word
    matching = sorted(id for id in ids if word in id)
    if not matching:
        raise Mistake(f"the history has no job `{word}`; {suggest(word, ids)}")
    if len(matching) > 1:
        raise Mistake(
            f"`{word}` is part of {len(matching)} ids; choose one:", *matching[:_MOST_JOBS]
        )
    return matching[0]


def _show_series(series: Series) -> None:
    width = max(map(len, series.values()), default=0)
    for metric, values in series.items():
        oldest = wording.figure(metric, values[0])
        newest = wording.figure(metric, values[-1])
        say(f"  {metric:<19}{_sparkline(values):<{width}}  {oldest} -> {newest}")


def _show_onset(first: PastResult, before: PastResult | None) -> None:
    """Print the run in which a failure first appeared, and the versions that changed with it."""
    say(f"This failure first appeared in {first.run.name} ({first.started:%Y-%m-%d}), with", "bold")
    for name, version in first.versions.items():
        line = f"  {name} {version}"
        was = before.versions.get(name) if before else version
        if was != version:
            line += f"  (was {was or 'absent'})"
        say(line)


def _sparkline(values: list[float]) -> str:
    # The scale starts at zero, so that a small change looks small.
    top = max(values) or 1
    return "".join(_BARS[round(value / top * (len(_BARS) - 1))] for value in values)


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
