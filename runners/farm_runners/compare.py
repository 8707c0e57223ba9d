"""Holds actual outputs to the reference's: count, shape, dtype, then every value."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from farm_runners import tensors
from farm_runners.protocol.outcomes import Broken, Mismatch
from farm_runners.tensors import Array

_CHUNK = 1 << 18  # elements in memory at once, whatever the size of an output


@dataclass(frozen=True)
class Tolerance:
    rtol: float = 0
    atol: float = 0
    ulp: int = 0

    def __str__(self) -> str:
        return (
            ", ".join(f"{key} {value:g}" for key, value in vars(self).items() if value) or "exact"
        )


def compare(
    actual: str,
    expected: str,
    defaults: dict[str, dict[str, Any]],
    tolerance: dict[str, Any] | list[dict[str, Any]],
) -> None:
    """`tolerance` is the case's, for all outputs or for each; `defaults` go by dtype."""
    got, wanted = tensors.paths(actual), tensors.paths(expected)
    if not got or not wanted:
        raise Broken(f"the {'reference' if got else 'program'} has no outputs to compare")
    if len(got) != len(wanted):
        raise Mismatch("wrong output count", f"{len(got)} outputs, expected {len(wanted)}")
    each = tolerance if isinstance(tolerance, list) else [tolerance] * len(wanted)
    if len(each) != len(wanted):
        raise Broken(f"the case has {len(each)} tolerances for {len(wanted)} outputs")
    faults = [
        (f"output {index}: wrong {fault[0]}", f"output {index}: {fault[1]}")
        for index, pair in enumerate(zip(got, wanted, strict=True))
        if (fault := _fault(*pair, defaults, each[index]))
    ]
    if faults:
        names, details = zip(*faults, strict=True)
        raise Mismatch("; ".join(names), "\n".join(details[:20]))


def _fault(
    got: Path, wanted: Path, defaults: dict[str, dict[str, Any]], stated: dict[str, Any]
) -> tuple[str, str] | None:
    try:
        tensors.dtype_name(actual := tensors.load(got, mapped=True))
    except (OSError, ValueError, EOFError, AttributeError, Broken) as error:  # a command wrote it
        return "file", f"{got.name} is no .npy file of numbers: {error}"
    expected = tensors.load(wanted, mapped=True)
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        kind = "shape" if actual.shape != expected.shape else "dtype"
        return (
            kind,
            f"wrong {kind}: {tensors.describe(actual)}, expected {tensors.describe(expected)}",
        )
    default = {} if "ulp" in stated else defaults.get(tensors.dtype_name(expected), {})
    tolerance = Tolerance() if expected.dtype.kind in "biu" else Tolerance(**default | stated)

    count, first, last, largest = 0, 0, 0, 0.0
    for start in range(0, expected.size, _CHUNK):
        wrong, errors = differences(_chunk(got, start), _chunk(wanted, start), tolerance)
        if wrong.size:
            first = first if count else start + int(wrong[0])
            last, count = start + int(wrong[-1]), count + wrong.size
            largest = max(largest, errors.max().item())
    if not count:
        return None

    def element(flat: int) -> str:
        index = tuple(int(n) for n in np.unravel_index(flat, expected.shape))
        return f"at {list(index)}: {actual[index]!s}, expected {expected[index]!s}"

    return "value", (
        f"{count} of {expected.size} elements of {tensors.describe(expected)} differ"
        f" ({tolerance})\n"
        f"  first {element(first)}\n  last {element(last)}\n  largest error: {largest}"
    )


def _chunk(path: Path, start: int) -> Array:
    # Mapped anew each time, so that pages already compared leave this process's memory.
    return np.array(tensors.load(path, mapped=True).reshape(-1)[start : start + _CHUNK])


def differences(actual: Array, expected: Array, tolerance: Tolerance) -> tuple[Array, Array]:
    """For two flat arrays of one dtype: the wrong indices, and the error at each."""
    if expected.dtype.kind in "biu":
        wrong = np.flatnonzero(actual != expected)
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
        if tolerance.ulp:
            close |= (~finite | (_ulps_apart(a, e) <= tolerance.ulp)).all(axis=1)
    wrong = np.flatnonzero(special | ~close)
    return wrong, np.where(special, np.inf, error)[wrong]


def _parts(array: Array) -> Array:
    """One row for each element: its value, or its real and imaginary parts."""
    if array.dtype.kind == "c":
        return np.stack([array.real, array.imag], axis=1)
    return array[:, None]


def _ulps_apart(a: Array, b: Array) -> Array:
    sign = np.uint64(1 << (8 * a.itemsize - 1))
    bits_a, bits_b = (side.view(f"u{a.itemsize}").astype(np.uint64) for side in (a, b))
    size_a, size_b = bits_a & ~sign, bits_b & ~sign
    same_sign = (bits_a & sign) == (bits_b & sign)
    between = np.maximum(size_a, size_b) - np.minimum(size_a, size_b)
    return np.where(same_sign, between, size_a + size_b)
