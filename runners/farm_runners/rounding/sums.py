"""The error of a sum, a dot or a convolution, whose terms a compiler may add in any order.

The model is the worst order that compilers use: one term after another, into one accumulator.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from farm_runners.numbers import DType
from farm_runners.rounding import floats
from farm_runners.rounding.models import Computation, ErrorModel, Rounding
from farm_runners.tensors import Array

_HALF_STEP = 0.375  # half a step of a dtype, as a share of eps times the value, on average
_SHORT_SUM = 16  # terms, too few for their order or their repeats to matter


@dataclass(frozen=True)
class Summation(ErrorModel):
    """Each term is a product of one element from each operand in `factors`.

    Any other float operand, such as a bias, is added in.
    """

    factors: tuple[int, ...] = (0,)
    count: int | None = None  # of terms in each sum. If it is not given, they are counted
    axes: tuple[int, ...] | None = None  # if each sum is of the first operand along these
    accumulator: DType | None = None  # if it is wider than the result
    rounds = True
    roundings = 2

    def work(self) -> int:
        return 2 + (self.count or 0) // 32

    def error(self, computation: Computation, at: int) -> Array | None:
        total = np.abs(computation.truths[at])
        accumulator = self.accumulator or computation.dtypes[at]
        squares = self._total_of(computation, at, _squared)
        count = self._count(computation, at)
        if self._is_exact(computation, np.sqrt(count * squares), accumulator):
            return Rounding().error(computation, at)

        # Each addition rounds a partial sum. Errors are independent, so their squares add.
        partial = np.hypot(total, np.sqrt(squares)) / math.sqrt(2)
        additions, drift = count + 1, np.zeros(())
        if np.max(count, initial=0) > _SHORT_SUM:
            # 1 if a sum's terms are all the same, and near 0 if their signs are mixed.
            coherence = np.nan_to_num(np.square(total) / (count * squares))
            additions = additions * self._repeats(computation, count, coherence)
            step = floats.ulp(np.asarray(total), accumulator)
            if self.axes is None or computation.truths[at].dtype.kind == "c":
                # A term of less than half a step of the sum is lost altogether.
                lost = np.clip(step / np.sqrt(squares / count) - 1, 0, 1)
                drift = np.nan_to_num(total * coherence * lost)
            else:
                rows = self._rows(computation.operands[0].truth, total.shape)
                partial = np.maximum(partial, _partial_sums(rows))
                drift = np.maximum(_drift(rows, step), _drift(rows, step / 2))
        error = _HALF_STEP * floats.format_of(accumulator).eps * np.sqrt(additions) * partial
        last = floats.ulp(computation.truths[at], computation.dtypes[at]) / 2
        # Products that underflow are each rounded to the least step.
        least = np.sqrt(count) * floats.format_of(accumulator).least_step / 2
        return np.where(squares > 0, error + drift / 2 + np.maximum(last, least), last)

    def _total_of(
        self, computation: Computation, at: int, change: Callable[[Array], Array]
    ) -> Array:
        """Return the sums with a change made to every operand that gives terms."""
        given = []
        for place, operand in enumerate(computation.operands):
            gives_terms = operand.is_float or place in self.factors
            given.append(change(operand.truth) if gives_terms else operand.truth)
        return np.asarray(np.abs(computation.function(given)[at]))

    def _count(self, computation: Computation, at: int) -> Array:
        """Count each sum's terms. A zero rounds nothing, and is left out where that matters."""
        if self.count is not None:
            factors = [floats.sample(computation.operands[at].truth) for at in self.factors]
            if all(np.count_nonzero(sample) > sample.size / 4 for sample in factors):
                return np.asarray(self.count)
        return self._total_of(computation, at, _is_nonzero)

    def _is_exact(self, computation: Computation, largest: Array, accumulator: DType) -> bool:
        """Whether every partial sum, which is at most `largest`, is a value of the accumulator."""
        if any(operand.is_shaken for operand in computation.operands):
            return False
        limits = floats.format_of(accumulator)
        needed = max(largest.max(initial=0) * limits.eps / 2, limits.least_normal)
        for part in (floats.sample, np.asarray):  # a sample settles most cases at little cost
            grains = [_grain(part(operand.truth)) for operand in computation.operands]
            of_terms = math.prod(grains[place] for place in self.factors)
            added = [grain for place, grain in enumerate(grains) if place not in self.factors]
            if not min([of_terms, *added]) >= needed:
                return False
        return True

    def _repeats(self, computation: Computation, count: Array, coherence: Array) -> Array:
        """Return how much more the errors add up because equal terms are rounded alike."""
        kinds = 1.0
        for place in self.factors:
            sample = floats.sample(computation.operands[place].truth)
            nonzero = sample[sample != 0]
            distinct = np.unique(nonzero).size
            kinds *= distinct if 0 < distinct <= nonzero.size / 4 else math.inf
        return np.asarray(1 + count / (8 * np.where(coherence > 0.999, 1, kinds)))

    def _rows(self, operand: Array, shape: tuple[int, ...]) -> Array:
        """Return each sum's terms along the last dimension."""
        assert self.axes is not None
        moved = np.moveaxis(operand, self.axes, range(-len(self.axes), 0))
        return moved.reshape(*shape, -1)


def _squared(operand: Array) -> Array:
    if operand.dtype.kind == "c":
        return np.asarray(operand * operand.conj())
    return np.asarray(np.square(operand, dtype=np.float64))


def _is_nonzero(operand: Array) -> Array:
    return np.asarray(operand != 0).astype(np.result_type(operand, np.float64))


def _grain(operand: Array) -> float:
    """Return the largest power of two of which every element is a multiple."""
    if operand.dtype.kind == "c":
        return min(_grain(operand.real), _grain(operand.imag))
    if operand.dtype.kind != "f":
        return 1
    fractions, exponents = np.frexp(operand[np.isfinite(operand) & (operand != 0)])
    digits = np.ldexp(fractions, 53).astype(np.int64)
    lowest_bits = (digits & -digits).astype(np.float64)
    return float(np.ldexp(lowest_bits, exponents - 53).min(initial=np.inf))


def _partial_sums(rows: Array) -> Array:
    """Return the typical partial sum, in order or in two lanes. Terms may cancel only late."""
    running = np.cumsum(rows, -1)
    in_order = np.sqrt(np.einsum("...i,...i", running, running) / rows.shape[-1])
    return np.asarray(np.maximum(in_order, np.abs(rows[..., ::2].sum(-1)) / math.sqrt(3)))


def _drift(rows: Array, step: Array) -> Array:
    """Return the net error of rounding each term to a step of its sum, as adding it there does."""
    scaled = rows / step[..., None]
    scaled -= np.rint(scaled)
    return np.asarray(np.nan_to_num(np.abs(scaled.sum(-1)) * step))
