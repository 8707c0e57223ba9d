"""The word and the colour by which the page shows a job's outcome."""

from collections import Counter

from farm.reports import wording
from farm.runs.folder import Run
from farm.runs.results import Result

NOT_RUN = "NOT RUN"
LABELS = (*wording.LABELS, NOT_RUN)

# Each tone has a colour, a symbol and a texture of its own, in page.css.
_TONES = {
    "PASS": "pass",
    "COMPILED": "compiled",
    "SKIPPED": "skipped",
    "XFAIL": "known",
    "BROKEN": "broken",
    NOT_RUN: "unreached",
}


def label_of(run: Run, result: Result) -> str:
    """Return a job's label. A job that a stopped run did not reach is not broken."""
    if not result.attempts and not run.info.finished:
        return NOT_RUN
    return result.label


def count_labels(run: Run) -> Counter[str]:
    return Counter(label_of(run, result) for result in run.results)


def tone(label: str) -> str:
    """Return the CSS class for a label."""
    return _TONES.get(label, "act")
