"""Checks each job on both toolchains, times it on both, and prints what differs."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from farm.config import Config
from farm.execution.toolchains.toolchain import open_toolchain
from farm.jobs.builds import OWN_BUILD
from farm.jobs.host import LocalHost
from farm.reports import wording
from farm.reports.console import say
from farm.runs.folder import read_info
from farm.suite.case import Case
from farm.support.exits import Exit, Mistake, suggest
from farm.support.files import write_whole
from farm.targets.packages import NUMPY
from farm.workflows.bench.ratios import Ratio, compare
from farm.workflows.bench.sides import Side
from farm_runners.protocol.actions import Step
from farm_runners.protocol.outcomes import Stop

RUN, COMPILE = METRICS = ("run_seconds", "compile_seconds")
INSTALLED = "installed"


@dataclass(frozen=True)
class BenchRequest:
    """What the command line asks of `farm bench`."""

    metrics: tuple[str, ...]
    time_all: bool  # also what is known to be the same
    file: Path | None


@dataclass(frozen=True)
class Row:
    """The comparison of one metric of one job."""

    id: str
    metric: str
    found: Ratio
    is_troubled: bool = False  # it should have been timed, and could not be


def other_side(config: Config, against: str) -> Config:
    """Return the config of the toolchain that `--against` names.

    `config` must be as its files have it, without the command line's changes to its toolchain.
    """
    installed = config.model_copy(update={"toolchain": None})
    if against in config.toolchains:
        return config.overridden(toolchain=against)
    if against == INSTALLED:
        return installed
    if not Path(against).is_dir():
        advice = suggest(against, [INSTALLED, *config.toolchains])
        raise Mistake(f"--against {against}: no toolchain and no run's folder; {advice}")
    info = read_info(Path(against))
    here = open_toolchain(installed)
    own_builds = [name for name, build in info.builds.items() if build.startswith(OWN_BUILD)]
    if info.tools or own_builds:
        raise Mistake(f"--against {against}: that run used builds of its own; name its toolchain")
    numerical = {package.name for package in NUMPY}
    releases = []
    for name, version in info.versions.items():
        if name in numerical or not here.has(name):
            continue
        if here.version(name) != version or here.is_own_build(name):
            releases.append(f"{name}=={version}")
    return installed.with_toolchain(releases, {})


def bench(cases: list[Case], ours: Config, theirs: Config, request: BenchRequest) -> Exit:
    jobs = [(case, target) for case in cases for target in case.targets]
    rows: list[Row] = []
    with ExitStack() as stack:
        hosts = [
            stack.enter_context(LocalHost(config, open_toolchain(config)))
            for config in (ours, theirs)
        ]
        for host in hosts:
            host.prepare(target for _, target in jobs)
        # One job at a time, so that nothing of the farm's runs beside what is timed.
        for case, target in jobs:
            with ExitStack() as held:
                sides = [Side(host, case, target, held) for host in hosts]
                for row in _measure(sides, request, len(jobs) * len(request.metrics)):
                    rows.append(row)
                    _show(row)
    if request.file:
        listed = [{"id": row.id, "metric": row.metric, **asdict(row.found)} for row in rows]
        write_whole(request.file, json.dumps(listed, indent=1))
    return _conclude(rows)


def _measure(sides: list[Side], request: BenchRequest, comparisons: int) -> Iterator[Row]:
    id = sides[0].result.id
    for side, whose in zip(sides, ("the toolchain in use", "the other toolchain"), strict=True):
        result = side.result
        if result.status not in ("pass", "compiled"):
            why = wording.headline(result) if result.signature else result.message
            is_trouble = result.needs_attention
            for metric in request.metrics:
                yield Row(id, metric, Ratio("unsure", note=f"on {whose}: {why}"), is_trouble)
            return
    for metric in request.metrics:
        found = [_step_to_time(side, metric) for side in sides]
        steps = [step for step in found if isinstance(step, Step)]
        if len(steps) < len(sides):
            why = next((step for step in found if isinstance(step, str)), "nothing is compiled")
            say(f"{'':<7}{id} {metric}: not timed, as {why}")
            continue
        why = "" if request.time_all else _why_the_same(sides, steps, metric)
        if why:
            yield Row(id, metric, Ratio("same", 1, 1, 1, why))
        else:
            yield _timed(Row(id, metric, Ratio("unsure")), sides, steps, comparisons)


def _step_to_time(side: Side, metric: str) -> Step | str | None:
    """Return the step that a metric times, or a reason or None if there is no such step."""
    return side.timing if metric == RUN else side.compile


def _why_the_same(sides: list[Side], steps: list[Step], metric: str) -> str:
    """Return why both sides must take the same time, or "" if they may differ."""
    builds = [side.build_of(step) for side, step in zip(sides, steps, strict=True)]
    # A side with no digest stands for itself, and so equals no other.
    modules = [side.result.metrics.get("module_digest", side) for side in sides]
    if builds[0] != builds[1] or modules[0] != modules[1]:
        return ""
    return "the same bytes on the same runtime" if metric == RUN else "the same compiler"


def _timed(row: Row, sides: list[Side], steps: list[Step], comparisons: int) -> Row:
    def pair(number: int) -> tuple[float, float] | None:
        order = (0, 1) if number % 4 in (0, 3) else (1, 0)  # so that neither is always first
        seconds = {at: sides[at].seconds(steps[at]) for at in order}
        ours, theirs = seconds[0], seconds[1]
        if not ours or not theirs:
            return None
        return ours, theirs

    try:
        return replace(row, found=compare(pair, comparisons))
    except Stop as stop:
        why = stop.outcome.signature or stop.outcome.message
        return Row(row.id, row.metric, Ratio("unsure", note=why), stop.outcome.status != "skipped")


def _show(row: Row) -> None:
    found = row.found
    line = f"{found.verdict.upper():<7}{row.id} {row.metric}"
    if found.ratio:
        line += f" {found.ratio:.2f}x ({found.low:.2f} to {found.high:.2f})"
    if found.note:
        line += f": {found.note}"
    style = {"slower": "red", "faster": "green", "unsure": "yellow"}.get(found.verdict, "")
    say(line, style)


def _conclude(rows: list[Row]) -> Exit:
    counts = Counter(row.found.verdict for row in rows)
    tally = ", ".join(f"{count:,} {verdict}" for verdict, count in sorted(counts.items()))
    if counts["slower"]:
        say(f"\nSlower than the other toolchain: {tally}", "red")
        return Exit.ACT
    if any(row.is_troubled for row in rows) or not any(row.found.ratio for row in rows):
        say(f"\nNo answer, as not all could be timed: {tally or 'nothing was'}", "red")
        return Exit.NO_ANSWER
    say(f"\nNothing is shown to be slower: {tally}", "green")
    return Exit.OK
