"""How the metrics and margins of jobs moved from one run to another."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from farm.runs.results import Result

# These differ from one compile to the next, so they count only past a factor and an amount.
_NOISE = {"compile_seconds": (1.5, 0.5), "compile_peak_bytes": (1.25, 64 << 20)}
_MARGIN_NOISE = 1.25, 0.05  # a factor and an amount, as another order of summation gives


@dataclass(frozen=True)
class Movement:
    """A change in one metric of one job."""

    id: str
    metric: str
    old: float
    new: float

    @property
    def ratio(self) -> float:
        return self.new / self.old if self.old else math.inf


@dataclass(frozen=True)
class Movements:
    """The metrics that changed between two runs, and how many compiled modules did not."""

    moved: list[Movement]  # the worst first
    modules: int  # that both runs made
    same_modules: int  # byte for byte


def movements(pairs: Iterable[tuple[Result, Result]]) -> Movements:
    moved = []
    modules = same = 0
    for was, now in pairs:
        for metric, new in now.metrics.items():
            old = was.metrics.get(metric)
            if isinstance(new, str):  # a module's digest
                if old is not None:
                    modules += 1
                if old == new:
                    same += 1
            elif isinstance(old, int | float) and has_moved(metric, old, new):
                moved.append(Movement(now.id, metric, old, new))
    moved.sort(key=lambda movement: (-movement.ratio, movement.id, movement.metric))
    return Movements(moved, modules, same)


def grown_margins(pairs: Iterable[tuple[Result, Result]]) -> list[Movement]:
    """List the jobs that pass, and use more of their bounds. The nearest to failing is first."""
    factor, amount = _MARGIN_NOISE
    grown = []
    for was, now in pairs:
        is_alike = (was.status, was.bound, was.content) == ("pass", now.bound, now.content)
        if not is_alike or now.status != "pass" or was.margin is None or now.margin is None:
            continue
        if now.margin > max(was.margin * factor, was.margin + amount):
            grown.append(Movement(now.id, "margin", was.margin, now.margin))
    return sorted(grown, key=lambda movement: (-movement.new, movement.id))


def has_moved(metric: str, old: float, new: float) -> bool:
    """Whether a metric changed by more than its noise."""
    factor, amount = _NOISE.get(metric, (1, 0))
    low, high = sorted((old, new))
    return high > low * factor and high > low + amount
