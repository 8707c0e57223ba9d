"""What one output is held to: a tolerance around the reference, or a bound around the truth."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from farm_runners import tensors
from farm_runners.comparison import elements
from farm_runners.comparison.derived import StoredBound
from farm_runners.comparison.elements import Bounds, Measured
from farm_runners.comparison.stored import Stored
from farm_runners.protocol.closeness import TABLE, BoundKind
from farm_runners.protocol.outcomes import Broken
from farm_runners.tensors import Array

StatedTolerance = dict[str, Any]  # as a case or a config spells it
# Expected values are the front end's own default, or typed in decimals, or anything else.
Origin = Literal["own", "typed", "other"]


@dataclass(frozen=True)
class Criterion:
    """Holds an output to a tolerance around the reference's values."""

    expected: Stored
    left_open: Stored | None  # the elements that the specification leaves to the implementation
    bounds: Bounds
    kind: BoundKind | None = None  # None for an integer
    why_underived: str | None = None

    def __str__(self) -> str:
        return str(self.bounds)

    def measure(self, start: int, actual: Array) -> Measured:
        """Measure the chunk of an output that begins at `start`."""
        measured = self._measure(start, actual)
        if not self.left_open:
            return measured
        is_open = self.left_open.chunk(start)
        allowed = np.where(is_open, np.nan, measured.allowed)
        return replace(measured, allowed=allowed, shares=np.where(is_open, 0, measured.shares))

    def _measure(self, start: int, actual: Array) -> Measured:
        return elements.measure(actual, self.expected.chunk(start), self.bounds)


@dataclass(frozen=True, kw_only=True)
class DerivedCriterion(Criterion):
    """Holds an output to a bound that was derived from the program.

    Where the reference gives the true value but for its own rounding, or within `bounds`, the truth
    stands for it. Elsewhere the reference says that the program is wrong, and it counts.
    """

    derived: StoredBound
    narrowed_to: float = 1  # the share of each bound that is allowed

    def __str__(self) -> str:
        return "derived bound" if self.kind else "exact"

    def _measure(self, start: int, actual: Array) -> Measured:
        expected, bound = self.expected.chunk(start), self.derived.bound.chunk(start)
        answers = [answer.chunk(start) for answer in self.derived.answers]
        room = 2 * bound
        if self.kind and expected.itemsize > 1:
            room += 2 * elements.steps_at(expected)
            room += elements.measure(expected, expected, self.bounds).allowed
        agrees = ~(_from_nearest(expected, answers) > room)
        errors = _from_nearest(actual, answers)
        held_to = answers[0]
        if not agrees.all():
            errors = np.where(agrees, errors, elements.distances(actual, expected))
            held_to = np.where(agrees, held_to, expected.astype(held_to.dtype))
        allowed = bound * self.narrowed_to
        return Measured(held_to, errors, allowed, elements.shares_of(errors, allowed))

    def is_truth_at(self, start: int, offset: int) -> bool:
        """Whether an element is held to the truth, and not to a reference that differs from it."""
        held_to = self.measure(start, self.expected.chunk(start)).expected[offset : offset + 1]
        truth = self.derived.answers[0].chunk(start)[offset : offset + 1]
        return not elements.distances(held_to, truth).any()

    def admits_the_reference(self) -> bool:
        """Whether the reference's own output would pass, as that of any right compiler must."""
        for start in self.expected.starts():
            answers = [answer.chunk(start) for answer in self.derived.answers]
            is_outside = _from_nearest(
                self.expected.chunk(start), answers
            ) > self.derived.bound.chunk(start)
            if self.left_open:
                is_outside &= ~self.left_open.chunk(start)
            if is_outside.any():
                return False
        return True


@dataclass(frozen=True)
class Expectation:
    """All that is known of what one output should be."""

    expected: Stored
    stated: StatedTolerance  # by its case
    derived: StoredBound | str | None = None  # a text says why there is no bound
    origin: Origin = "other"
    left_open: Stored | None = None

    def criterion(self, defaults: dict[str, StatedTolerance]) -> Criterion:
        """Choose what the output is held to. `defaults` are the config's tolerances, by dtype."""
        if not elements.is_float(self.expected.whole):
            by_derivation = self._by_derivation(None)
            if isinstance(by_derivation, Criterion):
                return by_derivation
            return Criterion(self.expected, self.left_open, Bounds())
        dtype = tensors.dtype_name(self.expected.whole)
        default = defaults.get(dtype, {})
        chosen = self.stated or default
        is_asked_for = "derived" in chosen
        if chosen and not is_asked_for:
            return Criterion(
                self.expected, self.left_open, _written(self.stated, default, dtype), "written"
            )
        by_derivation = self._by_derivation("derived")
        if isinstance(by_derivation, Criterion):
            return by_derivation
        if is_asked_for:
            raise Broken(
                f"`tolerance: derived` cannot be had\nNo bound is derived: {by_derivation}."
            )
        return Criterion(self.expected, self.left_open, self._table(), "table", by_derivation)

    def _by_derivation(self, kind: BoundKind | None) -> Criterion | str:
        """Return the criterion of the derived bound, or why there is none."""
        if isinstance(self.derived, str):
            return self.derived
        if self.derived is None or not _is_like(self.derived.answers[0].whole, self.expected.whole):
            return "the reference gives another type than the program"
        # A value that was typed has only as many digits as its writer saw fit.
        bounds = self._table() if self.origin == "typed" and kind else Bounds()
        criterion = DerivedCriterion(
            self.expected, self.left_open, bounds, kind, derived=self.derived
        )
        if self.origin == "own" and not criterion.admits_the_reference():
            return "the reference's own output lies outside it"
        return criterion

    def _table(self) -> Bounds:
        """Return the fixed tolerance of the dtype, with `atol` scaled down for a small output."""
        bounds = Bounds(**TABLE.get(tensors.dtype_name(self.expected.whole), {}))
        largest = 0.0
        for chunk in self.expected.chunks():
            sizes = elements.distances(chunk, np.zeros_like(chunk))
            largest = max(largest, sizes[np.isfinite(sizes)].max(initial=0))
            if largest >= 1:
                return bounds
        # Zeros do not say what size an error should be held to.
        return replace(bounds, atol=bounds.atol * (largest or 1))


def _written(stated: StatedTolerance, default: StatedTolerance, dtype: str) -> Bounds:
    """Return a case's tolerance. A part that it leaves out is the config's, or else the table's."""
    if "derived" in default:
        default = {}
    if "ulp" in stated or (stated and default.get("exact")):
        return Bounds(**stated)
    if stated.get("exact") or default.get("exact"):
        return Bounds(exact=True)
    return Bounds(**TABLE.get(dtype, {}) | default | stated)


def _from_nearest(values: Array, answers: list[Array]) -> Array:
    distances = [elements.distances(values, answer) for answer in answers]
    return np.asarray(np.min(distances, axis=0))


def _is_like(truth: Array, expected: Array) -> bool:
    return truth.shape == expected.shape and truth.dtype.kind == tensors.kind(expected.dtype)
