"""Measures the error of each element of an array, against what is allowed."""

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
        bounds = ", ".join(f"{key} {value:.3g}" for key, value in vars(self).items() if value)
        return bounds or "exact"


@dataclass(frozen=True)
class Measured:
    """The errors of a flat array."""

    expected: Array  # what each element is held to
    errors: Array  # infinite where a NaN or an infinity is on one side alone
    allowed: Array  # NaN for an element that is not judged
    shares: Array  # of what is allowed. An element is wrong if its share is over 1


def differences(actual: Array, expected: Array, bounds: Bounds) -> tuple[Array, Array]:
    """Return the indices at which two flat arrays of one dtype differ, and the error at each."""
    measured = measure(actual, expected, bounds)
    wrong = np.flatnonzero(measured.shares > 1)
    return wrong, measured.errors[wrong]


def measure(actual: Array, expected: Array, bounds: Bounds) -> Measured:
    errors = distances(actual, expected)
    if not is_float(expected):
        nothing = np.zeros(errors.size)
        return Measured(expected, errors, nothing, shares_of(errors, nothing))
    with np.errstate(all="ignore"):
        a, e = _parts(actual), _parts(expected)
        finite = np.isfinite(e.astype(np.float64))
        sizes = np.where(finite, bounds.rtol * np.abs(e.astype(np.float64)), 0)
        allowed = bounds.atol + np.hypot.reduce(sizes, axis=1)
        shares = shares_of(errors, allowed)
        if bounds.exact:
            bits = f"u{a.itemsize}"
            is_same = (~finite | (a.view(bits) == e.view(bits))).all(axis=1)
            shares = np.where(is_same, shares, np.inf)
        elif bounds.ulp:
            apart = np.where(finite, _ulps_apart(a, e), 0).max(axis=1)
            is_special = _is_special(a.astype(np.float64), e.astype(np.float64)).any(axis=1)
            shares = np.where(is_special, np.inf, np.minimum(shares, apart / bounds.ulp))
            allowed = np.fmax(allowed, bounds.ulp * steps_at(expected))
    return Measured(expected, errors, allowed, shares)


def is_float(array: Array) -> bool:
    return tensors.kind(array.dtype) in "fc"


def distances(actual: Array, expected: Array) -> Array:
    """Return how far apart the elements of two flat arrays are. Any NaN is at any other."""
    if not is_float(expected):
        return _integer_distances(actual, expected)
    with np.errstate(all="ignore"):
        a, e = _parts(actual).astype(np.float64), _parts(expected).astype(np.float64)
        apart = np.where(np.isfinite(a) & np.isfinite(e), np.abs(a - e), 0)
        return np.where(_is_special(a, e).any(axis=1), np.inf, np.hypot.reduce(apart, axis=1))


def shares_of(errors: Array, allowed: Array) -> Array:
    """Return each error as a share of what is allowed. It is 0 where nothing is judged."""
    with np.errstate(all="ignore"):
        shares = np.where(np.isinf(errors), np.inf, errors / allowed)
    return np.where((errors == 0) | np.isnan(allowed), 0, shares)


def steps_at(array: Array) -> Array:
    """Return the step between the values of a flat array's dtype, at each of its elements."""
    with np.errstate(all="ignore"):
        steps = np.abs(np.spacing(_parts(array)).astype(np.float64))
    return np.asarray(np.where(np.isfinite(steps), steps, 0).max(axis=1, initial=0))


def _integer_distances(actual: Array, expected: Array) -> Array:
    if actual.dtype.kind == "V":  # four-bit integers
        actual, expected = actual.astype(np.int8), expected.astype(np.int8)
    pair = actual, expected
    apart = np.maximum(*pair).astype(np.uint64) - np.minimum(*pair).astype(np.uint64)
    if actual.dtype == bool:  # poison would otherwise pass for True
        apart[actual.view(np.uint8) == poison.BYTE] = 1
    return np.asarray(apart)


def _is_special(a: Array, e: Array) -> Array:
    """Whether a NaN or an infinity is unlike its counterpart."""
    alike = (a == e) | (np.isnan(a) & np.isnan(e))
    return np.asarray(~(np.isfinite(a) & np.isfinite(e)) & ~alike)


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
