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
    """Changes are told against the baseline, or else against the profile's run before this one."""
    recent: list[PastRun] = []
    diff, measured = None, {}
    with suppress(NoAnswer):
        recent = history.before(run, _RECENT_RUNS) if history else []
        measured = history.metrics_in(recent) if history and recent else {}
    if earlier := run.info.baseline or (recent[-1].path if recent else None):
        with suppress(Mistake):  # it may have been deleted since
            diff = diff_runs(read_run(earlier), run)
    write_whole(run.path / "junit.xml", junit.render(run))
    write_whole(run.path / "summary.md", markdown.render(run, diff))
    write_whole(run.path / "trace.json", trace.render(run))
    write_whole(run.path / "report.html", html.render(run, diff, recent, measured))
