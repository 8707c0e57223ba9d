"""Compares actual outputs with the reference's: count, shape, dtype, then every value."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from farm_runners import tensors
from farm_runners.calls import outputs
from farm_runners.comparison import checks
from farm_runners.comparison.elements import Bounds, differences
from farm_runners.comparison.error_maps import ErrorMap
from farm_runners.protocol import mismatches, poison
from farm_runners.protocol.mismatches import WrongElement, WrongOutput, WrongValues
from farm_runners.protocol.outcomes import Broken, Difference, Outcome, Stop
from farm_runners.tensors import Array

StatedTolerance = dict[str, Any]  # as a case or a config spells it

_CHUNK = 1 << 18  # elements in memory at once, whatever the size of an output


@dataclass(frozen=True)
class _Pair:
    """The files of an output and of what is expected of it."""

    actual: Path
    expected: Path
    tolerance: StatedTolerance
    place: WrongOutput  # which output it is, with nothing yet said to be wrong


class _Stored:
    """A tensor in a file, which is read a chunk at a time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.whole = tensors.load(path, mapped=True)

    def chunks(self) -> Iterator[Array]:
        for start in range(0, self.whole.size, _CHUNK):
            # Map the file again for each later chunk, to release the pages already compared.
            mapped = tensors.load(self.path, mapped=True) if start else self.whole
            yield np.array(mapped.reshape(-1)[start : start + _CHUNK])


def compare(calls: list[dict[str, Any]], defaults: dict[str, StatedTolerance]) -> Outcome:
    """Compare the outputs of every call, and raise a mismatch if any is wrong.

    Each call has the arguments of `_pairs_of_call`. `defaults` are the tolerances by dtype.
    """
    pairs = [pair for call in calls for pair in _pairs_of_call(**call)]
    wrong, weak = [], []
    for pair in pairs:
        expected = _Stored(pair.expected)
        bounds = _bounds(expected.whole, defaults, pair.tolerance)
        if fault := _fault_of(pair, expected, bounds):
            wrong.append(fault)
        elif weakness := _weakness(pair.place.name, expected, bounds):
            weak.append(weakness)
    if wrong:
        raise _mismatch(wrong)
    return Outcome("done", weak=tuple(weak[: mismatches.MOST_EXPLAINED]))


def _pairs_of_call(
    number: int | None,
    actual: str,
    expected: str | None,
    tolerance: StatedTolerance | list[StatedTolerance],
) -> list[_Pair]:
    """List what to compare for one call: its outputs, if any are `expected`, and its own checks."""
    pairs = _pairs_of_outputs(number, actual, expected, tolerance) if expected else []
    for at, check in enumerate(checks.saved(actual)):
        pairs.append(_Pair(*check, WrongOutput("value", at, number, is_check=True)))
    if not pairs:
        prefix = mismatches.call_prefix(number)
        raise Broken(f"{prefix}the reference is the program's checks, and it executed none")
    return pairs


def _pairs_of_outputs(
    number: int | None,
    actual: str,
    expected: str,
    tolerance: StatedTolerance | list[StatedTolerance],
) -> list[_Pair]:
    got, wanted = tensors.paths(actual), tensors.paths(expected)
    if not got or not wanted:
        side = "reference" if got else "program"
        raise Broken(f"{mismatches.call_prefix(number)}the {side} has no outputs to compare")
    if len(got) != len(wanted):
        count = WrongOutput("count", call=number, actual=str(len(got)), expected=str(len(wanted)))
        raise _mismatch([count])
    each = tolerance if isinstance(tolerance, list) else [tolerance] * len(wanted)
    if len(each) != len(wanted):
        raise Broken(
            f"the case has {len(each)} tolerances for {len(wanted)} outputs\n"
            "A list has one for each output. One for all is written without the list."
        )
    leaves = outputs.names_in(expected) or [""] * len(wanted)
    return [
        _Pair(got[at], wanted[at], each[at], WrongOutput("value", at, number, leaf=leaves[at]))
        for at in range(len(wanted))
    ]


def _mismatch(wrong: list[WrongOutput]) -> Stop:
    signature = mismatches.signature_of(wrong)
    message = mismatches.message_of(wrong)
    size = _size_of(wrong)
    return Stop(
        Outcome("mismatch", signature, message, difference=size, wrong_outputs=tuple(wrong))
    )


def _size_of(wrong: list[WrongOutput]) -> Difference | None:
    values = {output.name: output.values for output in wrong if output.values}
    gave = {each.name: each.actual for each in wrong if each.kind in ("shape", "dtype", "count")}
    if not values and not gave:
        return None
    total = WrongValues.total(list(values.values()))
    # The total alone would let a slightly wrong output grow as wrong as the worst.
    by_output = values if len(values) > 1 else {}
    return Difference(total.elements, total.max_abs, total.nonfinite, by_output, gave)


def _bounds(
    expected: Array, defaults: dict[str, StatedTolerance], stated: StatedTolerance
) -> Bounds:
    if tensors.kind(expected.dtype) in "biu":
        return Bounds()
    default = defaults.get(tensors.dtype_name(expected), {})
    if "ulp" in stated or (stated and default.get("exact")):
        default = {}
    return Bounds(**default | stated)


def _fault_of(pair: _Pair, wanted: _Stored, bounds: Bounds) -> WrongOutput | None:
    try:
        got = _Stored(pair.actual)
        actual = tensors.describe(got.whole)
    except (OSError, ValueError, EOFError, Broken) as error:  # a command wrote it
        return replace(pair.place, kind="file", actual=str(error))
    place = replace(pair.place, actual=actual, expected=tensors.describe(wanted.whole))
    if got.whole.shape != wanted.whole.shape:
        return replace(place, kind="shape")
    if got.whole.dtype != wanted.whole.dtype:
        return replace(place, kind="dtype")
    fault = _wrong_values(place, got, wanted, bounds)
    # A default tolerance was not chosen for these values, which may all lie within it of zero.
    if not fault and not pair.tolerance and _is_wrongly_zero(got, wanted):
        return _wrong_values(replace(place, is_all_zero=True), got, wanted, Bounds())
    return fault


def _wrong_values(
    place: WrongOutput, got: _Stored, wanted: _Stored, bounds: Bounds
) -> WrongOutput | None:
    wrong_ends: list[int] = []  # the first and the last wrong element of each chunk
    parts: list[WrongValues] = []
    largest = 0.0
    error_map = ErrorMap(wanted.whole.shape)
    for number, (actual, expected) in enumerate(zip(got.chunks(), wanted.chunks(), strict=True)):
        wrong, errors = differences(actual, expected, bounds)
        if not wrong.size:
            continue
        indices = number * _CHUNK + wrong
        wrong_ends += [int(indices[0]), int(indices[-1])]
        error_map.add(indices, errors)
        largest = max(largest, errors.max().item())
        finite = np.isfinite(actual[wrong]) & np.isfinite(expected[wrong])
        max_abs = min(float(errors[finite].max(initial=0)), sys.float_info.max)
        parts.append(WrongValues(wrong.size, max_abs, int(np.count_nonzero(~finite))))
    if not parts:
        return None
    values = WrongValues.total(parts)
    error_map.save(got.path, place.name, values.elements)
    return replace(
        place,
        size=wanted.whole.size,
        values=values,
        tolerance=str(bounds),
        first=_element(got.whole, wanted.whole, wrong_ends[0]),
        last=_element(got.whole, wanted.whole, wrong_ends[-1]),
        largest_error=str(largest),
    )


def _element(actual: Array, expected: Array, flat_index: int) -> WrongElement:
    index = tuple(int(n) for n in np.unravel_index(flat_index, expected.shape))
    # A slice keeps the element's own bytes, which reading it as a scalar would not for a boolean.
    slices = tuple(slice(n, n + 1) for n in index)
    raw = actual[slices or ...].tobytes()  # a rank-0 array is sliced by `...`
    is_poison = set(raw) == {poison.BYTE}
    return WrongElement(list(index), str(actual[index]), str(expected[index]), is_poison)


def _is_wrongly_zero(got: _Stored, wanted: _Stored) -> bool:
    """Whether an output of several elements is all zeros, and its reference has no zero."""
    if wanted.whole.size < 2 or any(map(np.any, got.chunks())):
        return False
    return all(map(np.all, wanted.chunks()))


def _weakness(name: str, wanted: _Stored, bounds: Bounds) -> str | None:
    """Return why matching this reference proves little, or None if it is a good test."""
    if not wanted.whole.size:
        return f"{name} is empty"
    if all(np.isnan(chunk).all() for chunk in wanted.chunks()):
        return f"{name} is all NaN"
    for chunk in wanted.chunks():
        wrong, _ = differences(np.zeros_like(chunk), chunk, bounds)
        if wrong.size:
            return None
    return f"zeros would pass for {name}"
