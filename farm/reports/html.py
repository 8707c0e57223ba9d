"""Renders report.html, a self-contained page that can reach no other site."""

import hashlib
import shlex
from base64 import b64encode
from collections import Counter
from datetime import UTC
from pathlib import Path

from farm.reports import wording
from farm.reports.page import data, hunt, plots
from farm.reports.page.labels import LABELS, count_labels, tone
from farm.reports.page.markup import Markup, duration, tag
from farm.runs.diff import Diff
from farm.runs.folder import Run
from farm.runs.history import PastRun
from farm.support.exits import Exit
from farm.support.text import counted

_PARTS = Path(__file__).with_name("page")
_SCRIPTS = ("data", "address", "widgets", "files", "pictures", "job", "lists", "table", "main")
_VERDICTS = {
    "new": "failed unexpectedly",
    "changed": "failed in another way than is known",
    "fixed": "passed, though known to fail",
    "flaky": "failed and then passed",
}


def render(
    run: Run, diff: Diff | None, recent: list[PastRun], measured: dict[str, list[str]] | None = None
) -> str:
    """Return the text of report.html.

    `measured` has each job's metrics in the recent runs, as the history stores them.
    """
    template = (_PARTS / "page.html").read_text("utf-8")
    style = (_PARTS / "page.css").read_text("utf-8")
    script = "\n".join((_PARTS / f"scripts/{name}.js").read_text("utf-8") for name in _SCRIPTS)
    return template.format(
        policy=f"default-src 'none'; style-src '{_hash(style)}'; script-src '{_hash(script)}'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'",
        title=tag("title", f"{wording.conclusion(run)} · {run.name}"),
        style=style,
        header=_header(run),
        hunt=hunt.sections(run.info.hunt),
        outcomes=plots.outcomes(run, recent),
        margins=plots.margins(run),
        stages=plots.time_by_stage(run),
        slowest=plots.slowest_jobs(run),
        memory=plots.gpu_memory(run),
        facts=_facts(run),
        data=data.encode(run, diff, measured or {}),
        script=script,
    )


def _hash(text: str) -> str:
    return "sha256-" + b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _header(run: Run) -> Markup:
    """Return the header as static HTML, so that it can be read where scripts are blocked."""
    info = run.info
    counts = count_labels(run)
    about = ["compiler-farm", run.name, info.profile, counted(len(run.results), "job")]
    if info.ended:
        about.append(duration((info.ended - info.started).total_seconds()))
    style = {Exit.ACT: "act", Exit.NO_ANSWER: "broken"}.get(run.exit_status)
    if style is None:
        style = "pass" if counts["PASS"] else "compiled"
    executed = wording.executed(run) + wording.on_no_gpu(run)
    badges = (
        tag("li", f"{counts[label]:,} {label}", class_=f"badge {tone(label)}", data_label=label)
        for label in LABELS
        if counts[label]
    )
    parts = [tag("p", " · ".join(about), class_="muted"), tag("h1", wording.conclusion(run))]
    if why := _describe_blocking_jobs(run):
        parts.append(tag("p", why, id="why"))
    parts.append(tag("ul", *(tag("li", line) for line in executed), id="executed"))
    parts.append(tag("ul", *badges, id="tally"))
    if caveats := wording.caveats(run):
        parts.append(tag("ul", *(tag("li", line) for line in caveats), id="caveats"))
    return tag("header", *parts, class_=style, data_part="top")


def _describe_blocking_jobs(run: Run) -> str:
    verdicts = Counter(result.verdict for result in run.results if result.blocks(run.allow_flaky))
    return "; ".join(f"{counted(n, 'job')} {_VERDICTS[name]}" for name, n in verdicts.most_common())


def _facts(run: Run) -> Markup:
    info = run.info
    versions = {"compiler-farm": info.farm, **info.versions}
    facts = {
        "Command": shlex.join(info.command),
        "Started": f"{info.started.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC",
        "Seed": str(info.seed),
        "Devices": ", ".join(info.devices),
        "Versions": ", ".join(f"{name} {version}" for name, version in versions.items()),
        "Commits": ", ".join(f"{name} {commit}" for name, commit in info.commits.items()),
        "Tools": ", ".join(f"{name}={path}" for name, path in info.tools.items()),
    }
    cells = []
    for name, value in facts.items():
        if value:
            cells += [tag("dt", name), tag("dd", value)]
    return tag("dl", *cells)
