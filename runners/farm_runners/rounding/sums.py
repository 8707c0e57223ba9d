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
    keys: tuple[int, ...] = ()  # float operands that only choose where terms go
    rows_from: int | None = None  # the operand whose row i alone decides the result's row i
    rounds = True
    roundings = 2

    def work(self) -> int:
        return 2 + (self.count or 0) // 32

    def error(self, computation: Computation, at: int) -> Array | None:
        truth = computation.truths[at]
        accumulator = self.accumulator or computation.dtypes[at]
        squares = self._total_of(computation, at, _squared)
        count = self._count(computation, at)
        if self._is_exact(computation, count, squares, accumulator):
            return Rounding().error(computation, at)

        # Each addition rounds a partial sum. The errors are independent, so their squares add.
        total_squared = _squared(truth).real
        partial_squared = (total_squared + squares) / 2
        additions, drift = count + 1, np.zeros(())
        if np.max(count, initial=0) > _SHORT_SUM:
            are_alike = total_squared > 0.999 * count * squares  # all the terms of a sum are equal
            additions = additions * self._repeats(computation, count, are_alike)
            if self.axes is not None and truth.dtype.kind == "f":
                rows = self._rows(computation.operands[0].truth, truth.shape)
                partial_squared = np.maximum(partial_squared, _partial_sums_squared(rows))
                step = floats.ulp(truth, accumulator)
                drift = np.maximum(_drift(rows, step), _drift(rows, step / 2))
            elif np.max(count) * floats.format_of(accumulator).eps > 1 / 4:
                drift = _stagnation(truth, squares, count, accumulator)
        limits = floats.format_of(accumulator)
        error = np.sqrt(partial_squared * (additions * (_HALF_STEP * limits.eps) ** 2))
        if accumulator.itemsize < 4:  # products that underflow are each rounded to the least step
            error = error + (squares > 0) * np.sqrt(count) * limits.least_step / 2
        last = floats.ulp(truth, computation.dtypes[at])
        last += drift
        last /= 2
        last += error
        return last

    def _total_of(
        self, computation: Computation, at: int, change: Callable[[Array], Array]
    ) -> Array:
        """Return the sums with a change made to every operand that gives terms."""
        given = []
        for place, operand in enumerate(computation.operands):
            gives_terms = place in self.factors or (operand.is_float and place not in self.keys)
            given.append(change(operand.truth) if gives_terms else operand.truth)
        return np.asarray(np.abs(computation.function(given)[at]))

    def _count(self, computation: Computation, at: int) -> Array:
        """Count each sum's terms. A zero rounds nothing, and is left out where that matters."""
        if self.count is not None:
            factors = [floats.sample(computation.operands[at].truth) for at in self.factors]
            if all(np.count_nonzero(sample) > sample.size / 4 for sample in factors):
                return np.asarray(self.count)
        return self._total_of(computation, at, _is_nonzero)

    def _is_exact(
        self, computation: Computation, count: Array, squares: Array, accumulator: DType
    ) -> bool:
        """Whether every partial sum, in any order, is a value of the accumulator."""
        if any(operand.is_shaken for operand in computation.operands):
            return False
        limits = floats.format_of(accumulator)
        largest = math.sqrt(np.max(count * squares, initial=0))
        needed = max(largest * limits.eps / 2, limits.least_normal)
        for part in (floats.sample, np.asarray):  # a sample settles most cases at little cost
            grains = [_grain(part(operand.truth)) for operand in computation.operands]
            of_terms = math.prod(grains[place] for place in self.factors)
            added = [grain for place, grain in enumerate(grains) if place not in self.factors]
            if not min([of_terms, *added]) >= needed:
                return False
        return True

    def _repeats(self, computation: Computation, count: Array, are_alike: Array) -> Array:
        """Return how much more the errors add up because equal terms are rounded alike."""
        kinds = 1.0
        for place in self.factors:
            sample = floats.sample(computation.operands[place].truth)
            nonzero = sample[sample != 0]
            distinct = np.unique(nonzero).size
            kinds *= distinct if 0 < distinct <= nonzero.size / 4 else math.inf
        return np.asarray(
            1 + count / (8 * (np.where(are_alike, 1, kinds) if are_alike.any() else kinds))
        )

    def _rows(self, operand: Array, shape: tuple[int, ...]) -> Array:
        """Return each sum's terms along the last dimension."""
        assert self.axes is not None
        moved = np.moveaxis(operand, self.axes, range(-len(self.axes), 0))
        return moved.reshape(*shape, -1)


def _squared(operand: Array) -> Array:
    if operand.dtype.kind == "c":
        return np.asarray(operand * operand.conj())
    return np.asarray(np.square(operand.astype(np.float64, copy=False)))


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


def _partial_sums_squared(rows: Array) -> Array:
    """Return the mean square of the partial sums, in order or in two lanes."""
    running = np.cumsum(rows, -1)
    in_order = np.einsum("...i,...i", running, running) / rows.shape[-1]
    return np.asarray(np.maximum(in_order, np.square(rows[..., ::2].sum(-1)) / 3))


def _stagnation(truth: Array, squares: Array, count: Array, accumulator: DType) -> Array:
    """Return what a sum loses once its terms are smaller than a step of it."""
    size = np.abs(truth)
    coherence = size**2 / (count * squares)  # near 1 for terms of one sign, and near 0 for mixed
    lost = np.clip(floats.ulp(truth, accumulator) / np.sqrt(squares / count) - 1, 0, 1)
    return np.asarray(np.nan_to_num(size * coherence * lost))


def _drift(rows: Array, step: Array) -> Array:
    """Return the net error of rounding each term to a step of its sum, as adding it there does."""
    scaled = rows / step[..., None]
    scaled -= np.rint(scaled)
    return np.asarray(np.nan_to_num(np.abs(scaled.sum(-1)) * step))
