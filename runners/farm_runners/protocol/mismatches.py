"""Describes a job's wrong outputs as data, and makes signatures and messages from that data.

The text is made here, since `repro.sh` and known entries need it as well as reports do.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

MOST_EXPLAINED = 20  # outputs, in one message


@dataclass(frozen=True, slots=True)
class WrongValues:
    """How many elements are wrong, and by how much."""

    elements: int = 0
    max_abs: float = 0  # where both values are finite
    nonfinite: int = 0  # how many of the elements are NaN or infinite, on either side

    @classmethod
    def total(cls, parts: Sequence["WrongValues"]) -> "WrongValues":
        return WrongValues(
            sum(part.elements for part in parts),
            max((part.max_abs for part in parts), default=0),
            sum(part.nonfinite for part in parts),
        )


@dataclass(frozen=True, slots=True)
class WrongElement:
    """One wrong element. Its values are text, since JSON has no NaN and adds digits to a float."""

    place: list[int]
    actual: str
    expected: str
    is_poison: bool = False  # nothing wrote it
    # For a finite float:
    bound: str = ""
    ulps: str = ""  # its error, in steps of its dtype
    truth: str = ""  # the program's value in f64, if its bound is derived
    is_truth_disputed: bool = False  # the reference differs from that, and is what counts

    def __str__(self) -> str:
        note = " (poison: nothing wrote it)" if self.is_poison else ""
        wanted = f"expected {self.expected}"
        if self.truth and not self.is_truth_disputed:
            wanted = f"true value {self.truth}"
        words = f"at {self.place}: {self.actual}{note}, {wanted}"
        if self.ulps:
            words += f" (bound {self.bound}, error {self.ulps} ulps)"
        if self.is_truth_disputed:
            words += f"; the program itself gives {self.truth}"
        return words


@dataclass(frozen=True, slots=True)
class WrongOutput:
    """One output that differs from the reference's, or one call with too many or too few."""

    kind: Literal["value", "shape", "dtype", "file", "count", "precision"]
    index: int = 0
    call: int | None = None  # among calls that share a state
    is_check: bool = False  # it is one of the program's own `check.*` operations
    leaf: str = ""  # where it lies in what the program gave, as in `result['loss']`
    # The two types, or the two counts of outputs. For `file`, `actual` is why it cannot be read.
    actual: str = ""
    expected: str = ""
    # For `value`:
    size: int = 0  # how many elements the output has
    values: WrongValues | None = None
    tolerance: str = ""
    first: WrongElement | None = None
    last: WrongElement | None = None
    largest_error: str = ""
    is_all_zero: bool = False  # and so is wrong, though it is within a default tolerance
    # If each error is within its bound: how many times too large their mean is.
    mean_excess: float = 0
    growth: float = 0  # for `precision`: the mean error, as a multiple of the baseline's

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        parts = {"first": WrongElement, "last": WrongElement, "values": WrongValues}
        nested = {key: kind(**data[key]) for key, kind in parts.items() if data.get(key)}
        return cls(**data | nested)

    @property
    def name(self) -> str:
        """The output's name: `output 0`, `call 1, check 2`, or `outputs` for a wrong count."""
        if self.kind == "count":
            return f"{call_prefix(self.call)}outputs"
        noun = "check" if self.is_check else "output"
        return f"{call_prefix(self.call)}{noun} {self.index}"

    @property
    def headline(self) -> str:
        if self.kind == "count":
            return f"{call_prefix(self.call)}wrong output count"
        if self.kind == "precision":
            return f"{self.name}: lost precision"
        return f"{self.name}: wrong {self.kind}"

    @property
    def explanation(self) -> str:
        if self.kind == "count":
            return f"{call_prefix(self.call)}{self.actual} outputs, expected {self.expected}"
        lines = [f"{self.name}: {self._what_is_wrong()}"]
        if self.first and not self.is_all_zero:
            lines += [f"first {self.first}", f"last {self.last}"]
            lines.append(f"largest error: {self.largest_error}")
        if self.leaf:
            lines.append(f"it is {self.leaf}")
        return "\n  ".join(lines)

    def _what_is_wrong(self) -> str:
        if self.kind == "file":
            return f"{self.index}.npy is no .npy file of numbers: {self.actual}"
        if self.is_all_zero:
            return f"all {self.size} elements are zero, and none of the reference's is"
        if self.growth:
            return (
                f"its mean error is {self.growth:g} times the baseline's, though within its bound"
            )
        if self.mean_excess:
            excess = f"{self.mean_excess:g} times what rounding explains"
            return f"the mean error of its {self.size} elements is {excess}"
        if self.values:
            share = f"{self.values.elements} of {self.size} elements"
            return f"{share} of {self.expected} differ ({self.tolerance})"
        return f"wrong {self.kind}: {self.actual}, expected {self.expected}"


def call_prefix(call: int | None) -> str:
    return "" if call is None else f"call {call}, "


def signature_of(wrong: Sequence[WrongOutput]) -> str:
    return "; ".join(output.headline for output in wrong)


def message_of(wrong: Sequence[WrongOutput]) -> str:
    return "\n".join(output.explanation for output in wrong[:MOST_EXPLAINED])
