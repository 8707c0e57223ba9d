"""Operations that make a choice, which rounding may decide: a comparison, a floor, an argmax.

A few random runs can all miss a near tie. So each choosing run pushes the operands as far as
rounding could move them, and the values that follow show what the choice changes.
"""

from dataclasses import dataclass

import numpy as np

from farm_runners.rounding import floats
from farm_runners.rounding.ensemble import Ensemble
from farm_runners.rounding.models import Computation, ErrorModel
from farm_runners.tensors import Array


@dataclass(frozen=True)
class Threshold(ErrorModel):
    """A result that jumps where its operand passes some value, such as a floor."""

    # Between its jumps, a float result moves with the operands, as a remainder does.
    carries_error: bool = False

    def reaches(self, computation: Computation) -> dict[int, Array]:
        """Return how far to push each operand that has an error, by its place."""
        operands = enumerate(computation.operands)
        return {at: _finite(operand.reach()) for at, operand in operands if operand.is_shaken}

    def direction(self, truth: Array) -> Array | None:
        """Return the push that, with its opposite, shows every jump. None if there is no such."""
        return np.ones(())

    def pushed(self, given: list[Array], pushes: dict[int, Array]) -> list[Array]:
        return [np.asarray(x + pushes[at]) if at in pushes else x for at, x in enumerate(given)]


@dataclass(frozen=True)
class FlooredRemainder(Threshold):
    """A remainder with the divisor's sign. Compilers make it as `x - y * floor(x / y)`."""

    carries_error: bool = True
    rounds = True
    roundings = 2

    def error(self, computation: Computation, at: int) -> Array | None:
        if computation.is_exact(at):
            return None
        largest = np.abs(computation.truths[at]) + np.abs(computation.operands[0].truth)
        return floats.ulp(np.asarray(largest), computation.dtypes[at])


@dataclass(frozen=True)
class Comparing(Threshold):
    """A comparison of two operands. An error that both share, as in `x == max(x)`, is no doubt."""

    is_equality: bool = False

    def reaches(self, computation: Computation) -> dict[int, Array]:
        lhs, rhs = computation.operands
        runs = {run: np.asarray(lhs.of(run) - rhs.of(run)) for run in lhs.runs | rhs.runs}
        roundings = min(lhs.roundings + rhs.roundings, 2)
        return {0: _finite(Ensemble(np.asarray(lhs.truth - rhs.truth), runs, roundings).reach())}

    def pushed(self, given: list[Array], pushes: dict[int, Array]) -> list[Array]:
        lhs, rhs = given
        moved = np.asarray(lhs + pushes[0])
        if self.is_equality:  # no push would land on the other side exactly
            moved = np.where((pushes[0] > 0) & (np.abs(lhs - rhs) <= pushes[0]), rhs, moved)
        return [moved, rhs]


@dataclass(frozen=True)
class Ordering(Threshold):
    """A sort or an argmax, along `axes` if it has any."""

    carries_error: bool = True
    axes: tuple[int, ...] | None = None

    def direction(self, truth: Array) -> Array | None:
        """Push every other element up in sorted order, so that any two neighbours meet."""
        if self.axes is None or not truth.size or not truth.ndim:
            return None
        last = range(-len(self.axes), 0)
        moved = np.moveaxis(truth.real, self.axes, last)
        rows = moved.reshape(*moved.shape[: moved.ndim - len(self.axes)], -1)
        ranks = np.argsort(np.argsort(rows, axis=-1, kind="stable"), axis=-1)
        return np.moveaxis((ranks % 2 * 2 - 1).reshape(moved.shape), last, self.axes)


def _finite(reach: Array) -> Array:
    return np.where(np.isfinite(reach), reach, 0)
