"""Judges the values of one output that has the right type."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from farm_runners.comparison import elements
from farm_runners.comparison.chance import luck
from farm_runners.comparison.criteria import Criterion, DerivedCriterion
from farm_runners.comparison.elements import Bounds, Measured
from farm_runners.comparison.error_maps import ErrorMap
from farm_runners.comparison.stored import CHUNK, Stored
from farm_runners.protocol import poison
from farm_runners.protocol.closeness import MOST_GROWTH, MeanError
from farm_runners.protocol.mismatches import WrongElement, WrongOutput, WrongValues
from farm_runners.tensors import Array


@dataclass
class ErrorTally:
    """The errors of an output, added up a chunk at a time."""

    criterion: Criterion
    unjudged: int = 0
    largest_share: float = 0
    wrong_ends: list[int] = field(default_factory=list)  # the first and the last of each chunk
    wrong: list[WrongValues] = field(default_factory=list)
    largest_wrong: float = 0
    # Totals over the elements that are allowed some error.
    bounded: int = 0
    shares: float = 0
    visible_shares: float = 0  # no error counts for less than that of rounding the output
    sizes: float = 0
    allowed: float = 0

    def __post_init__(self) -> None:
        self.error_map = ErrorMap(self.criterion.expected.whole.shape)

    @classmethod
    def of(cls, criterion: Criterion, chunk_at: Callable[[int], Array]) -> "ErrorTally":
        tally = cls(criterion)
        for start in criterion.expected.starts():
            actual = chunk_at(start)
            with np.errstate(all="ignore"):
                tally._add(start, actual, criterion.measure(start, actual))
        return tally

    def _add(self, start: int, actual: Array, measured: Measured) -> None:
        self.unjudged += int(np.count_nonzero(np.isnan(measured.allowed)))
        self.largest_share = max(self.largest_share, float(measured.shares.max()))
        is_bounded = (measured.allowed > 0) & np.isfinite(measured.expected)
        if is_bounded.any():
            expected, allowed = measured.expected[is_bounded], measured.allowed[is_bounded]
            shares = np.minimum(measured.shares[is_bounded], 1)
            least = elements.steps_at(actual[is_bounded]) / 4 / allowed
            self.bounded += expected.size
            self.shares += float(shares.sum())
            self.visible_shares += float(np.maximum(shares, least).sum())
            self.sizes += float(elements.distances(expected, np.zeros_like(expected)).sum())
            self.allowed += float(allowed.sum())
        wrong = np.flatnonzero(measured.shares > 1)
        if not wrong.size:
            return
        errors = measured.errors[wrong]
        self.wrong_ends += [start + int(wrong[0]), start + int(wrong[-1])]
        self.error_map.add(start + wrong, errors)
        self.largest_wrong = max(self.largest_wrong, errors.max().item())
        finite = np.isfinite(actual[wrong]) & np.isfinite(measured.expected[wrong])
        max_abs = min(float(errors[finite].max(initial=0)), sys.float_info.max)
        self.wrong.append(WrongValues(wrong.size, max_abs, int(np.count_nonzero(~finite))))

    @property
    def mean_margin(self) -> float:
        """The mean error as a share of the most that it may be, under a derived bound."""
        if not isinstance(self.criterion, DerivedCriterion) or not self.bounded:
            return 0
        return self.shares / self.bounded / self.criterion.derived.mean_share

    @property
    def margin(self) -> float:
        return min(max(self.largest_share, self.mean_margin), sys.float_info.max)

    @property
    def width(self) -> float | None:
        """The mean bound, as a share of the mean value."""
        if not self.bounded:
            return 0
        return _figure(self.allowed / self.sizes) if self.sizes else None

    @property
    def mean_error(self) -> MeanError | None:
        if not isinstance(self.criterion, DerivedCriterion) or not self.bounded:
            return None
        totals = self.visible_shares, self.sizes, self.allowed
        return MeanError(*(_figure(total / self.bounded, 7) for total in totals))


def fault_of(place: WrongOutput, got: Stored, tally: ErrorTally) -> WrongOutput | None:
    """Describe an output's wrong values, if it has any."""
    criterion = tally.criterion
    if tally.wrong:
        return _wrong_values(place, got, tally)
    if isinstance(criterion, DerivedCriterion) and tally.mean_margin > 1:
        narrowed = replace(criterion, narrowed_to=criterion.derived.mean_share)
        place = replace(place, mean_excess=_figure(tally.mean_margin))
        return _wrong_values(place, got, ErrorTally.of(narrowed, got.chunk))
    return None


def fault_of_zeros(place: WrongOutput, got: Stored, criterion: Criterion) -> WrongOutput | None:
    """Describe an output of several elements that is all zeros, if its reference has no zero."""
    wanted = criterion.expected
    if wanted.whole.size < 2 or any(map(np.any, got.chunks())):
        return None
    if not all(map(np.all, wanted.chunks())):
        return None
    tally = ErrorTally.of(replace(criterion, bounds=Bounds()), got.chunk)
    return fault_of(replace(place, is_all_zero=True), got, tally)


def lost_precision(place: WrongOutput, tally: ErrorTally, earlier: MeanError) -> WrongOutput | None:
    """Describe an output whose mean error has grown too far since a baseline."""
    now = tally.mean_error
    if not now or not now.is_of_the_same_output(earlier):
        return None
    assert isinstance(tally.criterion, DerivedCriterion)
    growth = now.share / earlier.share
    if growth <= MOST_GROWTH * luck(tally.criterion.derived.independent):
        return None
    return replace(place, kind="precision", growth=_figure(growth))


def weakness(name: str, tally: ErrorTally) -> str | None:
    """Return why a pass proves little for this output, or None if it is a good test."""
    criterion = tally.criterion
    wanted = criterion.expected
    if not wanted.whole.size:
        return f"{name} is empty"
    if tally.unjudged == wanted.whole.size:
        return f"no element of {name} is judged"
    if all(np.isnan(chunk).all() for chunk in wanted.chunks()):
        return f"{name} is all NaN"

    def zeros_at(start: int) -> Array:
        return np.zeros(min(wanted.whole.size - start, CHUNK), wanted.whole.dtype)

    if any(
        (criterion.measure(start, zeros_at(start)).shares > 1).any() for start in wanted.starts()
    ):
        return None
    return (
        f"zeros would pass for {name}" if ErrorTally.of(criterion, zeros_at).margin <= 1 else None
    )


def _wrong_values(place: WrongOutput, got: Stored, tally: ErrorTally) -> WrongOutput:
    values = WrongValues.total(tally.wrong)
    tally.error_map.save(got.path, place.name, values.elements)
    return replace(
        place,
        size=got.whole.size,
        values=values,
        tolerance=str(tally.criterion),
        first=_element(got, tally.criterion, tally.wrong_ends[0]),
        last=_element(got, tally.criterion, tally.wrong_ends[-1]),
        largest_error=str(tally.largest_wrong),
    )


def _element(got: Stored, criterion: Criterion, flat_index: int) -> WrongElement:
    offset = flat_index % CHUNK
    start = flat_index - offset
    chunk = got.chunk(start)
    # A slice keeps the element's own bytes, which reading it as a scalar would not for a boolean.
    actual = chunk[offset : offset + 1]
    expected = criterion.expected.chunk(start)[offset : offset + 1]
    index = [int(n) for n in np.unravel_index(flat_index, got.whole.shape)]
    is_poison = set(actual.tobytes()) == {poison.BYTE}
    element = WrongElement(index, str(actual[0]), str(expected[0]), is_poison)
    measured = criterion.measure(start, chunk)
    if not elements.is_float(actual) or not np.isfinite(measured.errors[offset]):
        return element
    if isinstance(criterion, DerivedCriterion):
        truth = criterion.derived.answers[0].chunk(start)[offset]
        element = replace(
            element, truth=str(truth), is_truth_disputed=not criterion.is_truth_at(start, offset)
        )
    step = elements.steps_at(expected)[0]
    ulps = f"{measured.errors[offset] / step:.3g}" if step else ""
    return replace(element, bound=f"{measured.allowed[offset]:.3g}", ulps=ulps)


def _figure(number: float, digits: int = 3) -> float:
    """Round a number to a few digits, and to what JSON can hold."""
    return min(float(f"{number:.{digits}g}"), sys.float_info.max) if number == number else 0
