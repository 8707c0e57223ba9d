"""Runs jobs on every release in a range. It does not bisect, because real faults come and go."""

import sys
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from itertools import groupby

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from farm.config import Config
from farm.execution.toolchains.overlay import NotInstallable, releases_between
from farm.execution.toolchains.toolchain import open_toolchain
from farm.jobs.host import LocalHost
from farm.reports.console import say
from farm.suite.case import Case
from farm.support.exits import Mistake
from farm.targets.registry import known_tools
from farm_runners.protocol.outcomes import FAILURES, Stage, Status


@dataclass(frozen=True)
class Point:
    """One job's result on one release."""

    version: str
    id: str
    status: Status
    stage: Stage | None
    signature: str | None  # for a skipped job, the reason


def sweep_releases(
    cases: list[Case], config: Config, package: str, first: str, last: str
) -> list[Point]:
    _check_range(first, last)
    _check_releases_would_run(cases, config, package)
    ids = [id for case in cases for id in case.job_ids]
    points = []
    releases = releases_between(package, first, last, open_toolchain(config).python)
    for version in map(str, releases):
        print(f"farm: running on {package} {version}", file=sys.stderr)
        pinned = config.with_toolchain([f"{package}=={version}"], {})
        try:
            toolchain = open_toolchain(pinned)
        except NotInstallable as error:
            points += [Point(version, id, "skipped", None, error.args[0]) for id in ids]
            continue
        with LocalHost(pinned, toolchain) as host:
            work = partial(host.runner.run_case, out=None)
            results = {finding.result.id: finding.result for finding in host.map(work, cases)}
        for id in ids:
            result = results[id]
            words = result.message if result.status == "skipped" else result.signature
            points.append(Point(version, result.id, result.status, result.stage, words))
    return points


def _check_range(first: str, last: str) -> None:
    try:
        start = Version(first).release
        end = Version(last).release
    except InvalidVersion as error:
        raise Mistake(f"--from and --to take versions: {error}") from None
    if start[: len(end)] > end:
        raise Mistake(f"--from {first} is later than --to {last}")


def _check_releases_would_run(cases: list[Case], config: Config, package: str) -> None:
    """Refuse a tool or a target's toolchain that would run in place of the swept releases."""
    for tool in config.chosen_toolchain.tools.keys() & known_tools().keys():
        if known_tools()[tool].package == canonicalize_name(package):
            raise Mistake(f"your own `{tool}` would run in place of every release of {package}")
    catalog = config.catalog()
    if pinned := {name for case in cases for name in case.targets if catalog[name].toolchain}:
        name = next(iter(pinned))
        raise Mistake(
            f"`{name}` has a toolchain of its own, which would run in place of every release"
        )


def show_timelines(points: list[Point]) -> None:
    timelines = defaultdict(list)
    for point in points:
        timelines[point.id].append(point)
    for id, timeline in timelines.items():
        say(id, "bold")
        _show_timeline(timeline)


def _show_timeline(timeline: list[Point]) -> None:
    """Print a line for each span of releases with one result, and mark regressions and fixes."""
    was_bad = None  # unknown until a release passes or fails
    spans = groupby(timeline, lambda point: (point.status, point.stage, point.signature))
    for (status, stage, signature), points in spans:
        first, *rest = (point.version for point in points)
        span = f"{first} to {rest[-1]}" if rest else first
        line = f"  {span:<18} {status}"
        if stage and status in (*FAILURES, "broken"):
            line += f" at {stage}"
        if signature:
            line += f": {signature}"
        say(line)
        if status in ("skipped", "broken"):
            continue
        is_bad = status in FAILURES
        if is_bad and was_bad is None:
            say(f"  {'':<18} first bad: {first} (or earlier)", "red")
        elif is_bad and not was_bad:
            say(f"  {'':<18} first bad: {first}", "red")
        elif was_bad and not is_bad:
            say(f"  {'':<18} first good: {first}", "green")
        was_bad = is_bad
