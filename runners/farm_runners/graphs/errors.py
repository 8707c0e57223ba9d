"""Measures an error as one relative number, which is comparable between values of any size."""

from typing import Any

import numpy as np

from farm_runners import tensors
from farm_runners.tensors import Array

# The error that another order of summation, or another polynomial, may give one operation.
_ROUNDING = {"f64": 1e-9, "complex128": 1e-9, "f32": 1e-4, "complex64": 1e-4}
_ROUNDING |= {"f16": 8e-3, "bf16": 6e-2}
_LAST_BIT = {"f64": 2**-52, "f32": 2**-23, "f16": 2**-10, "bf16": 2**-7}
_STANDS_FOR_INFINITY = 1e30  # as in a mask


def rounding_of(value: Array) -> float:
    return _ROUNDING.get(tensors.dtype_name(np.asarray(value)), 0)


def typical(value: Array) -> float:
    """Return the mean magnitude of the elements, leaving out NaNs and stand-ins for infinity."""
    sizes = np.abs(_wide(value))
    sizes = sizes[sizes < _STANDS_FOR_INFINITY]
    return float(sizes.mean()) if sizes.size else 0


def relative_error(actual: Array, expected: Array) -> float:
    """Return the largest error, relative to its expected element plus a typical element."""
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return np.inf
    a, e = _wide(actual), _wide(expected)
    differing = (np.ravel(actual) != np.ravel(expected)) & ~(np.isnan(a) & np.isnan(e))
    with np.errstate(all="ignore"):
        errors = np.abs(a - e)[differing] / (np.abs(e[differing]) + (typical(expected) or 1))
    # Long integers may differ in digits that a float lacks, so any difference counts as above zero.
    least = 1e-19 if differing.any() else 0.0
    return float(np.where(np.isnan(errors), np.inf, errors).max(initial=least))


def nudged(value: Any) -> Any:
    """Perturb the last bits of a float array, as another rounding would. Leave others alone."""
    if not isinstance(value, np.ndarray):
        return value
    bit = _LAST_BIT.get(tensors.dtype_name(value))
    if not bit:
        return value
    steps = np.random.default_rng(0).integers(0, 3, value.shape)
    return np.asarray(value.astype(np.float64) * (1 - bit * steps)).astype(value.dtype)


def _wide(value: Array) -> Array:
    return np.ravel(value).astype(np.complex128 if value.dtype.kind == "c" else np.float64)
