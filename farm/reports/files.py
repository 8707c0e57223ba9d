"""Writes a run's reports, all from its result lines."""

from contextlib import suppress

from farm.reports import html, junit, markdown, trace
from farm.runs.diff import diff_runs
from farm.runs.folder import Run, read_run
from farm.runs.history import History, PastRun
from farm.support.exits import Mistake, NoAnswer
from farm.support.files import write_whole

_RECENT_RUNS = 30


def write_reports(run: Run, history: History | None) -> None:
    """Write junit.xml, summary.md, trace.json and report.html into the run's folder.

    They compare the run with its baseline, or else with the previous run of its profile.
    """
    recent: list[PastRun] = []
    measured: dict[str, list[str]] = {}
    if history:
        with suppress(NoAnswer):
            recent = history.before(run, _RECENT_RUNS)
            if recent:
                measured = history.metrics_in(recent)
    earlier = run.info.baseline
    if not earlier and recent:
        earlier = recent[-1].path
    diff = None
    if earlier:
        with suppress(Mistake):  # it may have been deleted since
            diff = diff_runs(read_run(earlier), run)
    write_whole(run.path / "junit.xml", junit.render(run))
    write_whole(run.path / "summary.md", markdown.render(run, diff))
    write_whole(run.path / "trace.json", trace.render(run))
    write_whole(run.path / "report.html", html.render(run, diff, recent, measured))
