"""GitHub Actions output: annotations on the suites' lines, and the step's summary."""

import os
from contextlib import suppress
from pathlib import Path

from farm.reports import wording
from farm.runs.causes import by_cause
from farm.runs.folder import Run
from farm.runs.results import Result
from farm.support.text import printable

_MOST_ANNOTATIONS = 10  # GitHub shows no more of one level for a step


def publish(run: Run) -> None:
    if os.environ.get("GITHUB_ACTIONS") != "true":
        return
    groups = by_cause(result for result in run.results if result.needs_attention)
    # One job of each cause first, so that the commonest does not crowd out the others.
    chosen = [group[0] for group in groups]
    for group in groups:
        chosen += group[1:]
    chosen.sort(key=lambda result: _is_allowed_flaky(result, run))
    for result in chosen[:_MOST_ANNOTATIONS]:
        level = "warning" if _is_allowed_flaky(result, run) else "error"
        print(_annotation(result, level))
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        with suppress(OSError), open(summary, "ab") as file:
            file.write((run.path / "summary.md").read_bytes())


def _is_allowed_flaky(result: Result, run: Run) -> bool:
    return result.verdict == "flaky" and run.allow_flaky


def _annotation(result: Result, level: str) -> str:
    workspace = Path(os.environ.get("GITHUB_WORKSPACE", ".")).absolute()
    file = os.path.relpath(result.file, workspace) if result.file else None
    properties = {"file": file, "line": result.line, "title": f"{result.label} {result.id}"}
    listed = ",".join(
        f"{key}={_escape_property(str(value))}" for key, value in properties.items() if value
    )
    message = f"{wording.headline(result)}\n{result.message[:1500]}\n{result.rerun or ''}"
    return f"::{level} {listed}::{_escape(message.strip())}"


def _escape_property(text: str) -> str:
    return _escape(text).replace(":", "%3A").replace(",", "%2C")


def _escape(text: str) -> str:
    return printable(text).replace("##[", "## [").replace("%", "%25").replace("\n", "%0A")
