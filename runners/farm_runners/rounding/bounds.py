"""Turns the runs of each output into its bound, and saves that for the comparison."""

import ctypes
import itertools
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from farm_runners.comparison import derived
from farm_runners.comparison.chance import luck
from farm_runners.comparison.derived import DerivedBound
from farm_runners.numbers import DType, round_to
from farm_runners.rounding import floats
from farm_runners.rounding.ensemble import (
    CHOOSING,
    FLUSHED,
    NEAREST,
    SHAKEN,
    Ensemble,
    Underivable,
)
from farm_runners.rounding.shaker import require_small
from farm_runners.tensors import Array

Outputs = Sequence[tuple[Ensemble, DType]]  # of one call, with their declared dtypes

_CHOICE_FACTOR = 5  # times the spread of the choosing runs
_MOST_SAMPLED = 1 << 14  # elements, to tell how independent their errors are


def save_all(output: str, derive: Callable[[], Iterable[tuple[str, Outputs]]]) -> None:
    """Save the bounds of each call that `derive` yields with its folder, or why it yields no more.

    No trouble here ends the job. If the program is at fault, its own steps will say so.
    """
    _reuse_freed_memory()
    try:
        with np.errstate(all="ignore"):
            for folder, outputs in derive():
                for value, _ in outputs:
                    require_small(value.truth.size)
                derived.save(Path(folder), [bound_of(*output) for output in outputs])
    except (MemoryError, OSError):
        raise
    except Underivable as why:
        derived.save_refusal(Path(output), str(why))
    except Exception as error:
        words = str(error).strip().partition("\n")[0][:200]
        derived.save_refusal(Path(output), f"it cannot be run in f64: {words}")


def _reuse_freed_memory() -> None:
    """Have glibc keep what is freed. New pages for each run would take half the time."""
    trim_threshold, most_mappings = -1, -4
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(trim_threshold, 2**31 - 1)
    mallopt(most_mappings, 0)


def bound_of(value: Ensemble, dtype: DType) -> DerivedBound:
    if not value.is_float:
        return _of_integers(value)
    if dtype.itemsize == 1 and value.roundings <= 1 and not value.runs.keys() & set(CHOOSING):
        # These dtypes are so coarse that how a tie is rounded is worth testing.
        return DerivedBound(round_to(value.of(NEAREST), dtype), np.zeros(value.truth.shape))
    truth = value.truth
    rounding = value.reach()
    if value.is_shaken:
        rounding = np.where(rounding > 0, np.fmax(rounding, _half_step(truth, dtype)), 0)
    choosing = _CHOICE_FACTOR * value.spread(CHOOSING)
    # A choice that moves an element only a little, as one unit moves a gradient, widens its bound.
    is_chosen = (choosing > 0) & ((rounding == 0) | (choosing > np.fmax(rounding, abs(truth) / 2)))
    bound = np.where(is_chosen | np.isinf(rounding + choosing), np.nan, rounding + choosing)

    others = [value.runs[run] for run in (NEAREST, FLUSHED) if _lies_outside(value, run, bound)]
    if truth.dtype.kind == "f":
        edge = round_to(truth + np.copysign(np.nan_to_num(bound), truth), dtype)
        if (np.isfinite(truth) & ~np.isfinite(edge)).any():  # it may overflow
            others.append(np.where(np.isfinite(edge), truth, edge))
    others = [round_to(other, dtype) for other in others]
    independent = _independent_errors(value, bound)
    return DerivedBound(truth, bound, others, _mean_share(value, bound, independent), independent)


def _of_integers(value: Ensemble) -> DerivedBound:
    is_chosen = np.zeros(value.truth.shape, bool)
    for run in value.runs.keys() - {FLUSHED}:
        is_chosen |= value.runs[run] != value.truth
    if not value.runs:
        return DerivedBound()
    others = [value.runs[FLUSHED]] if FLUSHED in value.runs else []
    return DerivedBound(value.truth, np.where(is_chosen, np.nan, 0), others)


def _half_step(truth: Array, dtype: DType) -> Array:
    return np.where(np.isfinite(truth), floats.ulp(truth, dtype) / 2, 0)


def _lies_outside(value: Ensemble, run: str, bound: Array) -> bool:
    return run in value.runs and bool((value.deviation(run) > bound).any())


def _mean_share(value: Ensemble, bound: Array, independent: float) -> float:
    """Return the largest mean share of their bounds that the errors of a right output may be.

    An error that every element has can be far too small for any one bound to show.
    """
    is_bounded = bound > 0
    shaken = [run for run in SHAKEN if run in value.runs]
    if not shaken or not is_bounded.any():
        return 1

    def share(deviation: Array) -> float:
        return float(np.minimum(deviation[is_bounded] / bound[is_bounded], 1).mean())

    typical = share(value.spread(tuple(shaken))) + share(value.spread(CHOOSING))
    limit = typical * luck(independent, len(shaken)) + share(value.deviation(NEAREST))
    return min(1.5 * limit, 1)


def _independent_errors(value: Ensemble, bound: Array) -> float:
    """Estimate how many independent errors an output has. A row that shares a divisor has few.

    With n of them, the cosine between the errors of two runs has a mean square of 1 / n.
    """
    places = np.flatnonzero(bound > 0)
    if not value.is_shaken or not places.size:
        return 1
    count = places.size
    places = places[:: count // _MOST_SAMPLED + 1]
    directions = []
    for run in value.runs.keys() & set(SHAKEN):
        errors = (value.runs[run].flat[places] - value.truth.flat[places]) / bound.flat[places]
        errors = np.nan_to_num(errors.real, posinf=0, neginf=0)
        directions.append(errors / (np.linalg.norm(errors) or 1))
    squares = [np.dot(one, other) ** 2 for one, other in itertools.combinations(directions, 2)]
    return float(np.clip(1 / max(np.mean(squares), 1e-9), 1, count))
