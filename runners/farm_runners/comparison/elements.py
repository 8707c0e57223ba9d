"""Finds the elements of two arrays that differ by more than is allowed."""

from dataclasses import dataclass

import numpy as np

from farm_runners import tensors
from farm_runners.protocol import poison
from farm_runners.tensors import Array


@dataclass(frozen=True)
class Bounds:
    """How far an element may be from the expected one. With none set, it must be equal."""

    rtol: float = 0
    atol: float = 0
    ulp: int = 0
    exact: bool = False  # bit for bit, except that any NaN matches any NaN

    def __str__(self) -> str:
        if self.exact:
            return "bit for bit"
        bounds = ", ".join(f"{key} {value:g}" for key, value in vars(self).items() if value)
        return bounds or "exact"


def differences(actual: Array, expected: Array, bounds: Bounds) -> tuple[Array, Array]:
    """Return the indices at which two flat arrays of one dtype differ, and the error at each."""
    if tensors.kind(expected.dtype) in "biu":
        return _integer_differences(actual, expected)
    return _float_differences(actual, expected, bounds)


def _integer_differences(actual: Array, expected: Array) -> tuple[Array, Array]:
    if expected.dtype.kind == "V":  # four-bit integers
        actual, expected = actual.astype(np.int8), expected.astype(np.int8)
    is_wrong = actual != expected
    if actual.dtype == bool:  # poison would otherwise pass for True
        is_wrong |= actual.view(np.uint8) == poison.BYTE
    wrong = np.flatnonzero(is_wrong)
    pair = actual[wrong], expected[wrong]
    return wrong, np.maximum(*pair).astype(np.uint64) - np.minimum(*pair).astype(np.uint64)


def _float_differences(actual: Array, expected: Array, bounds: Bounds) -> tuple[Array, Array]:
    with np.errstate(all="ignore"):
        a, e = _parts(actual), _parts(expected)
        wide_a, wide_e = a.astype(np.float64), e.astype(np.float64)
        finite = np.isfinite(wide_a) & np.isfinite(wide_e)
        alike = (wide_a == wide_e) | (np.isnan(wide_a) & np.isnan(wide_e))
        special = (~finite & ~alike).any(axis=1)
        error = np.hypot.reduce(np.where(finite, np.abs(wide_a - wide_e), 0), axis=1)
        allowed = np.hypot.reduce(np.where(finite, bounds.rtol * np.abs(wide_e), 0), axis=1)
        close = error <= bounds.atol + allowed
        if bounds.exact:
            bits = f"u{a.itemsize}"
            close = (~finite | (a.view(bits) == e.view(bits))).all(axis=1)
        elif bounds.ulp:
            close |= (~finite | (_ulps_apart(a, e) <= bounds.ulp)).all(axis=1)
    wrong = np.flatnonzero(special | ~close)
    return wrong, np.where(special, np.inf, error)[wrong]


def _parts(array: Array) -> Array:
    """Return one row for each element: its value, or its real and imaginary parts."""
    if array.dtype.kind == "c":
        return np.stack([array.real, array.imag], axis=1)
    return array[:, None]


def _ulps_apart(a: Array, b: Array) -> Array:
    width = 4 if a.dtype.name.startswith("float4") else 8 * a.itemsize
    sign = np.uint64(1 << (width - 1))
    bits_a, bits_b = (side.view(f"u{a.itemsize}").astype(np.uint64) for side in (a, b))
    size_a, size_b = bits_a & ~sign, bits_b & ~sign
    same_sign = (bits_a & sign) == (bits_b & sign)
    between = np.maximum(size_a, size_b) - np.minimum(size_a, size_b)
    return np.where(same_sign, between, size_a + size_b)
