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
    version: str
    id: str
    status: Status
    stage: Stage | None
    signature: str | None  # for a skipped job, the reason


def sweep_releases(
    cases: list[Case], config: Config, package: str, first: str, last: str
) -> list[Point]:
    try:
        if Version(first).release[: len(Version(last).release)] > Version(last).release:
            raise Mistake(f"--from {first} is later than --to {last}")
    except InvalidVersion as error:
        raise Mistake(f"--from and --to take versions: {error}") from None
    for tool in config.chosen_toolchain.tools.keys() & known_tools().keys():
        if known_tools()[tool].package == canonicalize_name(package):
            raise Mistake(f"your own `{tool}` would run in place of every release of {package}")
    catalog = config.catalog()
    for name in {name for case in cases for name in case.targets if catalog[name].toolchain}:
        raise Mistake(
            f"`{name}` has a toolchain of its own, which would run in place of every release"
        )
    ids = [id for case in cases for id in case.job_ids]
    points = []
    for version in map(str, releases_between(package, first, last, open_toolchain(config).python)):
        print(f"farm: running on {package} {version}", file=sys.stderr)
        laid = config.with_toolchain([f"{package}=={version}"], {})
        try:
            toolchain = open_toolchain(laid)
        except NotInstallable as error:
            points += [Point(version, id, "skipped", None, error.args[0]) for id in ids]
            continue
        with LocalHost(laid, toolchain) as host:
            work = partial(host.runner.run_case, out=None)
            found = {f.result.id: f.result for f in host.map(work, cases)}
        for result in (found[id] for id in ids):
            words = result.message if result.status == "skipped" else result.signature
            points.append(Point(version, result.id, result.status, result.stage, words))
    return points


def show_timelines(points: list[Point]) -> None:
    timelines = defaultdict(list)
    for point in points:
        timelines[point.id].append(point)
    for id, timeline in timelines.items():
        say(id, "bold")
        was_bad = None
        for (status, stage, signature), same in groupby(
            timeline, lambda p: (p.status, p.stage, p.signature)
        ):
            first, *rest = (point.version for point in same)
            span = f"{first} to {rest[-1]}" if rest else first
            where = f" at {stage}" if stage and status in (*FAILURES, "broken") else ""
            say(f"  {span:<18} {status}{where}" + (f": {signature}" if signature else ""))
            if status in ("skipped", "broken"):
                continue
            if (is_bad := status in FAILURES) and not was_bad:
                say(f"  {'':<18} first bad: {first}" + " (or earlier)" * (was_bad is None), "red")
            elif was_bad and not is_bad:
                say(f"  {'':<18} first good: {first}", "green")
            was_bad = is_bad
