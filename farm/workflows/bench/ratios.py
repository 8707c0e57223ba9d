"""From pairs of timings to a ratio with its interval, and to a verdict.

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
_LEAST_LAST_LOOK, _SECONDS = 40, 30  # past that many, sampling goes on only within this time
_RISK = 0.05  # that a job's interval is wrong, and of any false alarm in a whole comparison
_CHANGED, _SAME = 1.05, 1.10  # the factor that an interval must lie beyond, or within
_TRIMMED = 0.2  # of the pairs, at each end


@dataclass(frozen=True)
class Ratio:
    verdict: Verdict
    ratio: float | None = None
    low: float | None = None
    high: float | None = None
    note: str = ""


def compare(pair: Callable[[int], tuple[float, float] | None], comparisons: int) -> Ratio:
    """`pair` times both sides once more, ours first in its answer. None is a sample discarded."""
    found = _sample(pair, _RISK)
    if found.verdict in ("same", "unsure"):
        return found
    # On samples of its own, since those that made it a suspect were chosen for being far out.
    again = _sample(pair, _RISK / comparisons)
    if again.verdict == found.verdict:
        return again
    return replace(again, verdict="unsure", note=f"it seemed {found.verdict}, but only once")


def _sample(pair: Callable[[int], tuple[float, float] | None], risk: float) -> Ratio:
    logs: list[float] = []
    found = Ratio("unsure", note="too many samples were taken under throttling")
    deadline = time.monotonic() + _SECONDS
    for taken, wanted in pairwise((0, *_LOOKS)):
        logs += [math.log(each[0] / each[1]) for each in map(pair, range(taken, wanted)) if each]
        if len(logs) >= _LOOKS[0]:
            found = judge(logs, risk / len(_LOOKS))
        is_late = wanted >= _LEAST_LAST_LOOK and time.monotonic() > deadline
        if found.verdict != "unsure" or is_late:
            break
    return found


def judge(logs: list[float], risk: float) -> Ratio:
    ordered, cut = sorted(logs), int(len(logs) * _TRIMMED)
    kept = ordered[cut : len(logs) - cut]
    spread = variance([kept[0]] * cut + kept + [kept[-1]] * cut) * (len(logs) - 1)
    margin = _student(risk, len(kept) - 1) * math.sqrt(spread / len(kept) / (len(kept) - 1))
    ratio, low, high = (math.exp(min(fmean(kept) + side * margin, 700)) for side in (0, -1, 1))
    if low > _CHANGED or high < 1 / _CHANGED:
        return Ratio("slower" if low > 1 else "faster", ratio, low, high)
    if low > 1 / _SAME and high < _SAME:
        return Ratio("same", ratio, low, high)
    return Ratio("unsure", ratio, low, high, "there is too much noise")


@cache
def _student(risk: float, degrees: int) -> float:
    """The t that is exceeded, on either side, with this probability."""
    # With t = sqrt(degrees) * tan(angle), the density of the angle is a power of its cosine.
    steps = 4000
    angles = [(step + 0.5) * math.pi / 2 / steps for step in range(steps)]
    weights = [math.cos(angle) ** (degrees - 1) for angle in angles]
    left = risk * sum(weights)
    while (left := left - weights.pop()) > 0:
        pass
    return math.sqrt(degrees) * math.tan(angles[len(weights)])
