"""One value of a program, as each of several runs computes it."""

import math
from dataclasses import dataclass, field

import numpy as np

from farm_runners.comparison.chance import student_limit
from farm_runners.tensors import Array

# Each of these runs adds a random error to every result that is rounded.
SHAKEN = tuple(f"shaken {number}" for number in range(16))
# These have no such errors, but go another way wherever rounding could decide a choice.
CHOOSING = tuple(f"choosing {number}" for number in range(8))
NEAREST = "nearest"  # rounds each result to its dtype, which shows overflow and a steady drift
FLUSHED = "flushed"  # takes each subnormal for zero

_RISK = 1e-4  # that some element of a right output is outside its bound
# A shaken run is given the largest error of each rounding. A real one is spread evenly below that.
_TYPICAL_SHARE = 1 / math.sqrt(3)
_LEAST_FACTOR = 4
_TWICE_ROUNDED = 1.01  # a result may be rounded to a wider dtype first


class Underivable(Exception):
    """No bound can be derived for this program. The message says why."""


@dataclass(frozen=True, slots=True)
class Ensemble:
    """A tensor's true value, and its value in each run that differs from the truth."""

    truth: Array
    runs: dict[str, Array] = field(default_factory=dict)
    roundings: int = 0  # how many lie behind an element: 0, 1, or 2 for any more

    def of(self, run: str) -> Array:
        return self.runs.get(run, self.truth)

    @property
    def is_float(self) -> bool:
        return self.truth.dtype.kind in "fc"

    @property
    def is_shaken(self) -> bool:
        return SHAKEN[0] in self.runs

    def deviation(self, run: str) -> Array:
        """Return each element's distance from the truth in a run. A NaN on one side is infinite."""
        value = self.of(run)
        distance = np.abs(value - self.truth)
        if np.isfinite(distance).all():
            return np.asarray(distance)
        alike = (value == self.truth) | (np.isnan(value) & np.isnan(self.truth))
        return np.where(alike, 0, np.where(np.isnan(distance), np.inf, distance))

    def spread(self, runs: tuple[str, ...]) -> Array:
        """Return the root mean square of each element's deviations in some runs."""
        total = np.zeros(self.truth.shape)
        for run in runs:
            if run in self.runs:
                total = np.hypot(total, self.deviation(run))
        return np.asarray(total / math.sqrt(len(runs)))

    def reach(self) -> Array:
        """Return how far rounding may move each element of a float, if no choice changes."""
        shaken = tuple(run for run in SHAKEN if run in self.runs)
        if not shaken:
            return np.zeros(self.truth.shape)
        spread = self.spread(shaken)
        drift = self.deviation(NEAREST)
        # A larger drift is an overflow or an underflow: another answer, and not a wider one.
        drift = np.where(drift <= np.abs(self.truth) / 2, drift, 0)
        if self.roundings == 1:
            return np.asarray(np.maximum(spread, drift) * _TWICE_ROUNDED)
        factor = _TYPICAL_SHARE * student_limit(len(shaken), _RISK / max(spread.size, 1))
        reach = np.minimum(max(factor, _LEAST_FACTOR) * spread, self._ceiling(spread))
        return np.asarray(np.maximum(np.where(np.isinf(spread), np.inf, reach), 2 * drift))

    def _ceiling(self, spread: Array) -> Array:
        """Return a bound from the largest spread in the tensor, both absolute and relative.

        An element's own spread must be multiplied many times over, since a few runs may all have
        missed its error. The largest among many elements is no such underestimate.
        """
        size = np.abs(self.truth)
        is_usable = np.isfinite(spread) & np.isfinite(size)
        if np.count_nonzero(spread[is_usable]) < 64:
            return np.asarray(np.inf)
        absolute = spread[is_usable].max()
        relative = np.where(is_usable & (spread > 0), spread / size, 0).max()
        return np.asarray((1 + _LEAST_FACTOR) * np.fmin(absolute, relative * size))
