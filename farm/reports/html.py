"""report.html."""

from html import escape

from farm.reports import wording
from farm.runs.diff import Diff
from farm.runs.folder import Run
from farm.runs.history import PastRun


def render(run: Run, diff: Diff | None, recent: list[PastRun]) -> str:
    return f"<!doctype html><h1>{escape(wording.conclusion(run))}</h1>{wording.tally(run)}"
