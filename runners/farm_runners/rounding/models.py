"""What rounding can do to each kind of operation. Sums are in `sums`, and choices in `choices`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from farm_runners.numbers import DType
from farm_runners.protocol.accuracy import ALLOWANCES
from farm_runners.rounding import floats
from farm_runners.rounding.ensemble import Ensemble
from farm_runners.tensors import Array

Function = Callable[[list[Array]], list[Array]]  # an operation in f64, from operands to results
Accuracy = Mapping[str, Mapping[str, float]]  # the allowances that a config states, by function

_STANDS_FOR_INFINITY = 1e30  # as in a mask


@dataclass(frozen=True)
class Computation:
    """An operation with its operands, and its true results."""

    function: Function
    operands: Sequence[Ensemble]
    truths: Sequence[Array]
    dtypes: Sequence[DType]  # that the program declares for the results
    accuracy: Accuracy = field(default_factory=dict)

    def is_exact(self, at: int) -> bool:
        """Whether a result is made from short numbers with no error, and is short itself."""
        if any(operand.is_shaken for operand in self.operands):
            return False
        values = [self.truths[at], *(x.truth for x in self.operands if x.is_float)]
        return all(floats.is_short(value, self.dtypes[at]) for value in values)


class ErrorModel:
    """A kind of operation. This one adds no error, as one that only moves elements."""

    rounds: ClassVar[bool] = False
    roundings: ClassVar[int] = 0  # as an Ensemble counts them

    def error(self, computation: Computation, at: int) -> Array | None:
        """Return the size of the error in each element of a float result. None is no error."""
        return None

    def operand_error(self, computation: Computation, at: int) -> Array | None:
        """Return an error in a float operand that stands for the errors inside the operation."""
        return None

    def work(self) -> int:
        """Return the cost of one element of a result, where an addition's is 1."""
        return 1


EXACT = ErrorModel()


@dataclass(frozen=True)
class Rounding(ErrorModel):
    """Arithmetic that is rounded to the nearest value."""

    rounds = True
    roundings = 1

    def error(self, computation: Computation, at: int) -> Array | None:
        if computation.is_exact(at):
            return None
        truth = computation.truths[at]
        # A complex product is two products and a sum for each part.
        return _ulps(1.5 if truth.dtype.kind == "c" else 0.5, truth, computation.dtypes[at])


@dataclass(frozen=True)
class Product(Rounding):
    """A product of `count` factors, in any order."""

    count: int
    roundings = 2

    def error(self, computation: Computation, at: int) -> Array | None:
        once = super().error(computation, at)
        return None if once is None else once * np.sqrt(2 * self.count)


@dataclass(frozen=True)
class Elementary(ErrorModel):
    """A function that compilers approximate. `name` is its key in the table of allowances."""

    name: str
    rounds = True
    roundings = 1

    def error(self, computation: Computation, at: int) -> Array | None:
        if self._is_exact(computation, at):
            return None
        truth, dtype = computation.truths[at], computation.dtypes[at]
        usual = ALLOWANCES[self.name]
        stated = computation.accuracy.get(self.name, {})
        eps, ulps = floats.format_of(dtype).eps, usual.ulp
        if dtype.itemsize < 4:
            # No compiler has polynomials for these. It computes in f32, or composes a few steps.
            eps = floats.format_of(np.dtype(np.float32)).eps
            ulps = usual.half if dtype.itemsize == 2 else 0.5
        error = _ulps(max(stated.get("ulp", ulps), 0.5), truth, dtype)
        if absolute := stated.get("abs", usual.abs * eps):
            error += absolute
        # A complex function is composed of real ones, each of which has an operand to round.
        operand = usual.operand or 2 * (truth.dtype.kind == "c")
        if operand and "ulp" not in stated:
            if self.name == "pow":  # it is exp(y * log(x)), with the product in its own dtype
                eps = floats.format_of(dtype).eps
            error += operand * eps * self._sensitivity(computation, at)
        return error

    def _is_exact(self, computation: Computation, at: int) -> bool:
        """A quotient is exact only by a power of two, since it may be made from a reciprocal."""
        if self.name != "divide" or not computation.is_exact(at):
            return False
        divisor = computation.operands[-1].truth
        return divisor.dtype.kind == "f" and bool((np.abs(np.frexp(divisor)[0]) == 0.5).all())

    @staticmethod
    def _sensitivity(computation: Computation, at: int) -> Array:
        """Return how far a result moves for a relative change in the last float operand."""
        step = 2.0**-26
        given = [operand.truth for operand in computation.operands]
        last = [at for at, operand in enumerate(computation.operands) if operand.is_float][-1:]
        for place in last:
            given[place] = np.asarray(given[place] * (1 - step))
        moved = np.abs(computation.function(given)[at] - computation.truths[at]) / step
        return np.where(np.isfinite(moved), moved, 0)


@dataclass(frozen=True)
class Opaque(ErrorModel):
    """An operation whose steps are not known, such as a factorisation or a Fourier transform.

    A stable algorithm gives nearly the right result for nearly the right operands. So both are
    given an error of `ulps`, which is relative to a typical element as well as to each one's own.
    """

    ulps: float = 2
    # If it may be no smooth function, round numbers among its operands are taken for settings.
    is_smooth: bool = True
    settings: tuple[int, ...] = ()  # the places of other operands that are given no error
    rounds = True
    roundings = 2

    def error(self, computation: Computation, at: int) -> Array:
        truth, dtype = computation.truths[at], computation.dtypes[at]
        return self._relative(computation) * _with_typical(truth) + _ulps(0.5, truth, dtype)

    def operand_error(self, computation: Computation, at: int) -> Array | None:
        operand = computation.operands[at].truth
        if at in self.settings or (not self.is_smooth and _is_plain(computation.operands[at])):
            return None
        # A zero may be a structure, as of a triangular matrix.
        return np.where(operand == 0, 0, self._relative(computation) * _with_typical(operand))

    def work(self) -> int:
        return 4

    def _relative(self, computation: Computation) -> float:
        pairs = zip(computation.truths, computation.dtypes, strict=True)
        dtypes = [dtype for truth, dtype in pairs if truth.dtype.kind in "fc"]
        return self.ulps * floats.format_of(dtypes[0] if dtypes else np.dtype(np.float32)).eps / 2


def _ulps(count: float, truth: Array, dtype: DType) -> Array:
    """Return `count` steps of a dtype at each element, but never so much as to change its sign."""
    if dtype in (np.float64, np.complex128):
        count += 0.5  # the truth is itself rounded to these
    error = floats.ulp(truth, dtype)
    error *= count
    if count * floats.format_of(dtype).least_step >= error.min(initial=np.inf):
        return np.asarray(np.minimum(error, np.abs(truth) / 2))
    return error


def _is_plain(operand: Ensemble) -> bool:
    """Whether an operand has no error and only a few digits, even for half precision."""
    sixteenths = operand.truth * 16
    return not operand.is_shaken and np.array_equal(sixteenths, np.round(sixteenths))


def _with_typical(value: Array) -> Array:
    sizes = np.abs(value)
    ordinary = sizes[sizes < _STANDS_FOR_INFINITY]
    return np.asarray(sizes + (ordinary.mean() if ordinary.size else 0))
