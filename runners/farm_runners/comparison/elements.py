"""Which elements of two arrays differ by more than is allowed."""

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
    exact: bool = False  # bit for bit, but that any NaN matches any NaN

    def __str__(self) -> str:
        bounds = ", ".join(f"{key} {value:g}" for key, value in vars(self).items() if value)
        return "bit for bit" if self.exact else bounds or "exact"


def differences(actual: Array, expected: Array, bounds: Bounds) -> tuple[Array, Array]:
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
