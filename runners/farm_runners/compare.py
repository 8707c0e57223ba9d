"""Holds actual outputs to the reference's: count, shape, dtype, then every value."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from farm_runners import checks, tensors
from farm_runners.error_maps import ErrorMap
from farm_runners.protocol import poison
from farm_runners.protocol.outcomes import Broken, Difference, Mismatch, Outcome, WrongValues
from farm_runners.tensors import Array

_CHUNK = 1 << 18  # elements in memory at once, whatever the size of an output


@dataclass(frozen=True)
class Tolerance:
    rtol: float = 0
    atol: float = 0
    ulp: int = 0
    exact: bool = False  # bit for bit, but that any NaN matches any NaN

    def __str__(self) -> str:
        bounds = ", ".join(f"{key} {value:g}" for key, value in vars(self).items() if value)
        return "bit for bit" if self.exact else bounds or "exact"


@dataclass(frozen=True)
class _Fault:
    kind: str
    detail: str
    values: WrongValues | None = None
    gave: str = ""  # the output's type, if that is what is wrong


class _Stored:
    """A tensor in a file, which is read a chunk at a time."""

    def __init__(self, path: Path) -> None:
        self.path, self.whole = path, tensors.load(path, mapped=True)

    def chunks(self) -> Iterator[Array]:
        for start in range(0, self.whole.size, _CHUNK):
            # A large one is mapped anew, so that pages already compared leave this process.
            mapped = tensors.load(self.path, mapped=True) if start else self.whole
            yield np.array(mapped.reshape(-1)[start : start + _CHUNK])


class _Pair(NamedTuple):
    actual: Path
    expected: Path
    tolerance: dict[str, Any]
    leaf: str = ""  # where it lies in what the program gave


def compare(
    actual: str,
    expected: str | None,
    defaults: dict[str, dict[str, Any]],
    tolerance: dict[str, Any] | list[dict[str, Any]],
) -> Outcome:
    """`tolerance` is the case's, for all outputs or for each; `defaults` go by dtype.

    The program's own checks count too. With no `expected`, they are all that does.
    """
    return _judge(_pairs(actual, expected, tolerance), defaults)


def compare_calls(calls: list[dict[str, Any]], defaults: dict[str, dict[str, Any]]) -> Outcome:
    """Each call has the arguments of `compare`, but for the defaults."""
    pairs: dict[str, _Pair] = {}
    for number, call in enumerate(calls):
        pairs |= _pairs(**call, prefix=f"call {number}, ")
    return _judge(pairs, defaults)


def _pairs(
    actual: str,
    expected: str | None,
    tolerance: dict[str, Any] | list[dict[str, Any]],
    prefix: str = "",
) -> dict[str, _Pair]:
    pairs = _outputs(actual, expected, tolerance, prefix) if expected else {}
    pairs |= {f"check {at}": _Pair(*check) for at, check in enumerate(checks.saved(actual))}
    if not pairs:
        raise Broken(f"{prefix}the reference is the program's checks, and it executed none")
    return {prefix + name: pair for name, pair in pairs.items()}


def _judge(pairs: dict[str, _Pair], defaults: dict[str, dict[str, Any]]) -> Outcome:
    faults, weak = {}, []
    for name, (output, expected, stated, leaf) in pairs.items():
        reference = _Stored(expected)
        bound = _tolerance(reference.whole, defaults, stated)
        if fault := _fault_of(output, reference, bound, name, is_default=not stated):
            faults[name] = replace(fault, detail=fault.detail + f"\n  it is {leaf}" * bool(leaf))
        elif weakness := _weakness(reference, bound):
            weak.append(weakness.format(name))
    if faults:
        raise Mismatch(
            "; ".join(f"{name}: wrong {fault.kind}" for name, fault in faults.items()),
            "\n".join([f"{name}: {fault.detail}" for name, fault in faults.items()][:20]),
            _size_of(faults),
        )
    return Outcome("done", weak=tuple(weak[:20]))


def _size_of(faults: dict[str, _Fault]) -> Difference | None:
    values = {name: fault.values for name, fault in faults.items() if fault.values}
    gave = {name: fault.gave for name, fault in faults.items() if fault.gave}
    if not values and not gave:
        return None
    total = _total(list(values.values())) or WrongValues()
    # The total alone would let a slightly wrong output grow as wrong as the worst.
    outputs = values if len(values) > 1 else {}
    return Difference(total.elements, total.max_abs, total.nonfinite, outputs, gave)


def _outputs(
    actual: str, expected: str, tolerance: dict[str, Any] | list[dict[str, Any]], prefix: str
) -> dict[str, _Pair]:
    got, wanted = tensors.paths(actual), tensors.paths(expected)
    if not got or not wanted:
        raise Broken(f"{prefix}the {'reference' if got else 'program'} has no outputs to compare")
    if len(got) != len(wanted):
        counts = f"{prefix}{len(got)} outputs, expected {len(wanted)}"
        size = Difference(gave={f"{prefix}outputs": str(len(got))})
        raise Mismatch(f"{prefix}wrong output count", counts, size)
    each = tolerance if isinstance(tolerance, list) else [tolerance] * len(wanted)
    if len(each) != len(wanted):
        raise Broken(
            f"the case has {len(each)} tolerances for {len(wanted)} outputs\n"
            "A list has one for each output. One for all is written without the list."
        )
    leaves = tensors.names_in(expected) or [""] * len(wanted)
    pairs = zip(got, wanted, each, leaves, strict=True)
    return {f"output {at}": _Pair(*pair) for at, pair in enumerate(pairs)}


def _tolerance(
    expected: Array, defaults: dict[str, dict[str, Any]], stated: dict[str, Any]
) -> Tolerance:
    if tensors.kind(expected.dtype) in "biu":
        return Tolerance()
    default = defaults.get(tensors.dtype_name(expected), {})
    if "ulp" in stated or (stated and default.get("exact")):
        default = {}
    return Tolerance(**default | stated)


def _fault_of(
    output: Path, wanted: _Stored, tolerance: Tolerance, name: str, is_default: bool
) -> _Fault | None:
    try:
        tensors.dtype_name((got := _Stored(output)).whole)
    except (OSError, ValueError, EOFError, Broken) as error:  # a command wrote it
        return _Fault("file", f"{output.name} is no .npy file of numbers: {error}")
    fault = _wrong_type(got.whole, wanted.whole) or _wrong_values(got, wanted, tolerance, name)
    return fault or (_only_zeros(got, wanted, name) if is_default else None)


def _wrong_type(actual: Array, expected: Array) -> _Fault | None:
    if actual.shape == expected.shape and actual.dtype == expected.dtype:
        return None
    kind = "shape" if actual.shape != expected.shape else "dtype"
    gave = tensors.describe(actual)
    return _Fault(kind, f"wrong {kind}: {gave}, expected {tensors.describe(expected)}", gave=gave)


def _wrong_values(got: _Stored, wanted: _Stored, tolerance: Tolerance, name: str) -> _Fault | None:
    actual, expected = got.whole, wanted.whole
    first, last, largest = 0, 0, 0.0
    parts: list[WrongValues] = []
    where = ErrorMap(expected.shape)
    for number, pair in enumerate(zip(got.chunks(), wanted.chunks(), strict=True)):
        start, (wrong, errors) = number * _CHUNK, differences(*pair, tolerance)
        if wrong.size:
            first, last = first if parts else start + int(wrong[0]), start + int(wrong[-1])
            where.add(start + wrong, errors)
            largest = max(largest, errors.max().item())
            finite = np.isfinite(pair[0][wrong]) & np.isfinite(pair[1][wrong])
            max_abs = min(float(errors[finite].max(initial=0)), sys.float_info.max)
            parts.append(WrongValues(wrong.size, max_abs, int(np.count_nonzero(~finite))))
    if not (difference := _total(parts)):
        return None
    where.save(got.path, name, difference.elements)

    def element(flat: int) -> str:
        index = tuple(int(n) for n in np.unravel_index(flat, expected.shape))
        raw = actual[tuple(slice(n, n + 1) for n in index) or ...].tobytes()
        note = " (poison: nothing wrote it)" * (set(raw) == {poison.BYTE})
        return f"at {list(index)}: {actual[index]!s}{note}, expected {expected[index]!s}"

    detail = (
        f"{difference.elements} of {expected.size} elements of {tensors.describe(expected)} differ"
        f" ({tolerance})\n"
        f"  first {element(first)}\n  last {element(last)}\n  largest error: {largest}"
    )
    return _Fault("value", detail, difference)


def _only_zeros(got: _Stored, wanted: _Stored, name: str) -> _Fault | None:
    """A default tolerance was not chosen for these values, which may all lie within it of zero."""
    size = wanted.whole.size
    if size < 2 or any(map(np.any, got.chunks())) or not all(map(np.all, wanted.chunks())):
        return None
    fault = _wrong_values(got, wanted, Tolerance(), name)
    words = f"all {size} elements are zero, and none of the reference's is"
    return _Fault("value", words, fault.values if fault else None)


def _weakness(wanted: _Stored, tolerance: Tolerance) -> str | None:
    """Why agreeing with this reference says little, with `{}` for the output's name."""
    if not wanted.whole.size:
        return "{} is empty"
    if all(np.isnan(chunk).all() for chunk in wanted.chunks()):
        return "{} is all NaN"
    chunks = wanted.chunks()
    if not any(differences(np.zeros_like(chunk), chunk, tolerance)[0].size for chunk in chunks):
        return "zeros would pass for {}"
    return None


def _total(parts: list[WrongValues]) -> WrongValues | None:
    if not parts:
        return None
    elements, nonfinite = sum(p.elements for p in parts), sum(p.nonfinite for p in parts)
    return WrongValues(elements, max(part.max_abs for part in parts), nonfinite)


def differences(actual: Array, expected: Array, tolerance: Tolerance) -> tuple[Array, Array]:
    """For two flat arrays of one dtype: the wrong indices, and the error at each."""
    if tensors.kind(expected.dtype) in "biu":
        if expected.dtype.kind == "V":
            actual, expected = actual.astype(np.int8), expected.astype(np.int8)
        is_unwritten = actual.view(np.uint8) == poison.BYTE if actual.dtype == bool else False
        wrong = np.flatnonzero((actual != expected) | is_unwritten)
        pair = actual[wrong], expected[wrong]
        return wrong, np.maximum(*pair).astype(np.uint64) - np.minimum(*pair).astype(np.uint64)
    with np.errstate(all="ignore"):
        a, e = _parts(actual), _parts(expected)
        wide_a, wide_e = a.astype(np.float64), e.astype(np.float64)
        finite = np.isfinite(wide_a) & np.isfinite(wide_e)
        alike = (wide_a == wide_e) | (np.isnan(wide_a) & np.isnan(wide_e))
        special = (~finite & ~alike).any(axis=1)
        error = np.hypot.reduce(np.where(finite, np.abs(wide_a - wide_e), 0), axis=1)
        allowed = np.hypot.reduce(np.where(finite, tolerance.rtol * np.abs(wide_e), 0), axis=1)
        close = error <= tolerance.atol + allowed
        if tolerance.exact:
            bits = f"u{a.itemsize}"
            close = (~finite | (a.view(bits) == e.view(bits))).all(axis=1)
        elif tolerance.ulp:
            close |= (~finite | (_ulps_apart(a, e) <= tolerance.ulp)).all(axis=1)
    wrong = np.flatnonzero(special | ~close)
    return wrong, np.where(special, np.inf, error)[wrong]


def _parts(array: Array) -> Array:
    """One row for each element: its value, or its real and imaginary parts."""
    if array.dtype.kind == "c":
        return np.stack([array.real, array.imag], axis=1)
    return array[:, None]


def _ulps_apart(a: Array, b: Array) -> Array:
    sign = np.uint64(8 if a.dtype.name.startswith("float4") else 1 << (8 * a.itemsize - 1))
    bits_a, bits_b = (side.view(f"u{a.itemsize}").astype(np.uint64) for side in (a, b))
    size_a, size_b = bits_a & ~sign, bits_b & ~sign
    same_sign = (bits_a & sign) == (bits_b & sign)
    between = np.maximum(size_a, size_b) - np.minimum(size_a, size_b)
    return np.where(same_sign, between, size_a + size_b)
