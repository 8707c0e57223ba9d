"""Turns pairs of timings into a ratio, its confidence interval and a verdict.

Each pair comes from two fresh processes that ran one after the other, so a slow minute of the
host's cancels out. The estimate is a trimmed mean of the pairs' log ratios, with Yuen's interval.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from statistics import fmean, variance
from typing import Literal

Verdict = Literal["same", "slower", "faster", "unsure"]

_LOOKS = (8, 14, 24, 40, 64, 100, 160, 250)  # how many pairs there are when a verdict is sought
_PAIRS_BEFORE_DEADLINE = 40  # the deadline applies only once this many pairs are taken
_SECONDS = 30  # from the start of sampling to the deadline
_RISK = 0.05  # the chance that a job's interval is wrong, and of any false alarm in a comparison
_CHANGED = 1.05  # an interval wholly beyond this factor is slower or faster
_SAME = 1.10  # an interval wholly within this factor is the same
_TRIMMED = 0.2  # of the pairs, at each end


@dataclass(frozen=True)
class Ratio:
    """Our time divided by theirs, with its confidence interval and verdict."""

    verdict: Verdict
    ratio: float | None = None
    low: float | None = None
    high: float | None = None
    note: str = ""


def compare(pair: Callable[[int], tuple[float, float] | None], comparisons: int) -> Ratio:
    """Sample both sides until there is a verdict, and confirm any change by sampling again.

    `pair` times both sides once, and returns (ours, theirs), or None to discard the sample.
    """
    found = _sample(pair, _RISK)
    if found.verdict in ("same", "unsure"):
        return found
    # Confirm on fresh samples: the first ones were selected for being extreme.
    again = _sample(pair, _RISK / comparisons)
    if again.verdict == found.verdict:
        return again
    return replace(again, verdict="unsure", note=f"it seemed {found.verdict}, but only once")


def _sample(pair: Callable[[int], tuple[float, float] | None], risk: float) -> Ratio:
    logs: list[float] = []
    found = Ratio("unsure", note="too many samples were taken under throttling")
    deadline = time.monotonic() + _SECONDS
    for taken, wanted in pairwise((0, *_LOOKS)):
        for number in range(taken, wanted):
            if timings := pair(number):
                ours, theirs = timings
                logs.append(math.log(ours / theirs))
        if len(logs) >= _LOOKS[0]:
            found = judge(logs, risk / len(_LOOKS))
        is_late = wanted >= _PAIRS_BEFORE_DEADLINE and time.monotonic() > deadline
        if found.verdict != "unsure" or is_late:
            break
    return found


def judge(logs: list[float], risk: float) -> Ratio:
    """Return the ratio and verdict for some log ratios, with an interval at this error rate."""
    cut = int(len(logs) * _TRIMMED)
    kept = sorted(logs)[cut : len(logs) - cut]
    winsorised = [kept[0]] * cut + kept + [kept[-1]] * cut
    spread = variance(winsorised) * (len(logs) - 1)
    margin = _student(risk, len(kept) - 1) * math.sqrt(spread / len(kept) / (len(kept) - 1))
    mean = fmean(kept)
    ratio = _capped_exp(mean)
    low = _capped_exp(mean - margin)
    high = _capped_exp(mean + margin)
    if low > _CHANGED or high < 1 / _CHANGED:
        return Ratio("slower" if low > 1 else "faster", ratio, low, high)
    if low > 1 / _SAME and high < _SAME:
        return Ratio("same", ratio, low, high)
    return Ratio("unsure", ratio, low, high, "there is too much noise")


def _capped_exp(log: float) -> float:
    return math.exp(min(log, 700))  # a little more would overflow


@cache
def _student(risk: float, degrees: int) -> float:
    """Return the two-sided critical value of Student's t, which is exceeded with this risk."""
    # With t = sqrt(degrees) * tan(angle), the density of the angle is a power of its cosine.
    steps = 4000
    angles = [(step + 0.5) * math.pi / 2 / steps for step in range(steps)]
    weights = [math.cos(angle) ** (degrees - 1) for angle in angles]
    tail = risk * sum(weights)
    tail -= weights.pop()
    while tail > 0:
        tail -= weights.pop()
    return math.sqrt(degrees) * math.tan(angles[len(weights)])
