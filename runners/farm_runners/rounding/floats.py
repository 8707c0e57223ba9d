"""What a float dtype can hold, for values that are held in f64."""

from functools import cache
from typing import NamedTuple

import ml_dtypes
import numpy as np

from farm_runners.numbers import DType, join_complex, round_to
from farm_runners.tensors import Array

_EXPONENT = np.uint64(0x7FF << 52)
_PAST_16_BITS = np.uint64(2**37 - 1)
_CHUNK = 1 << 15  # elements that fit in a core's cache
_SAMPLE = 64


class FloatFormat(NamedTuple):
    eps: float  # the step from 1 to the next value
    least_normal: float
    least_step: float


@cache
def format_of(dtype: DType) -> FloatFormat:
    info = ml_dtypes.finfo(dtype)
    return FloatFormat(float(info.eps), float(info.smallest_normal), float(info.smallest_subnormal))


def ulp(value: Array, dtype: DType) -> Array:
    """Return the step between the values of a dtype, at each element."""
    if value.dtype.kind == "c":
        value = np.asarray(np.abs(value))
    steps = np.asarray(value.view(np.uint64) & _EXPONENT).view(np.float64)
    steps *= format_of(dtype).eps
    return np.asarray(np.maximum(steps, format_of(dtype).least_step, out=steps))


def holds(wider: DType, narrower: DType) -> bool:
    """Whether every value of one float dtype is a value of another."""
    outer, inner = ml_dtypes.finfo(wider), ml_dtypes.finfo(narrower)
    has_the_range = float(outer.max) >= float(inner.max) and outer.minexp <= inner.minexp
    return bool(outer.nmant >= inner.nmant and has_the_range)


def is_held_by(value: Array, dtype: DType) -> bool:
    """Whether each element is a value of the dtype."""
    return np.array_equal(round_to(value, dtype), value, equal_nan=True)


def sample(value: Array) -> Array:
    """Return a few elements from all over an array."""
    if value.size <= _SAMPLE:
        return value.ravel()
    return np.asarray(value.flat[np.arange(_SAMPLE) * 2654435761 % value.size])


def is_short(value: Array, dtype: DType) -> bool:
    """Whether each element is a value of the dtype that is whole or has few digits.

    Arithmetic on such numbers is exact in any order. On others it may be exact by luck alone.
    """
    if value.dtype.kind == "c":
        return is_short(value.real, dtype) and is_short(value.imag, dtype)
    for part in (sample(value), value):
        is_whole = (part == np.rint(part)) & (np.abs(part) * format_of(dtype).eps <= 2)
        has_few_digits = part.view(np.uint64) & _PAST_16_BITS == 0
        if not (is_whole | has_few_digits).all():
            return False
        if not is_held_by(part, dtype):
            return False
        if part.size == value.size:
            break
    return True


def has_subnormals(value: Array, dtype: DType) -> bool:
    """Whether a compiler that flushes subnormals would change an element."""
    if dtype.itemsize == 1:  # these are for storage, and their subnormals are ordinary values
        return False
    if value.dtype.kind == "c":
        return has_subnormals(value.real, dtype) or has_subnormals(value.imag, dtype)
    least = format_of(dtype).least_normal
    flat = value.ravel("K")
    for start in range(0, flat.size, _CHUNK):
        sizes = np.abs(flat[start : start + _CHUNK])
        if not sizes.min() >= least and sizes[sizes < least].any():
            return True
    return False


def flushed(value: Array, dtype: DType) -> Array:
    if value.dtype.kind == "c":
        return join_complex(flushed(value.real, dtype), flushed(value.imag, dtype))
    return np.where(np.abs(value) < format_of(dtype).least_normal, np.copysign(0, value), value)
