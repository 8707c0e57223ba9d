"""How values are held and rounded.

Whatever its declared dtype, a float is held as a float64 and a complex number as a complex128. An
integer is held in its own dtype, or in a byte if it has four bits.
"""

from functools import cache
from typing import Any

import ml_dtypes
import numpy as np

from farm_runners import tensors
from farm_runners.tensors import Array

DType = np.dtype[Any]

_WIDE_MANTISSA = 52
_WITH_NAN_PAYLOADS = ("float32", "float16", "bfloat16", "float8_e5m2")


@cache
def carrier(dtype: DType) -> DType:
    """Return the dtype in which values of a declared dtype are held."""
    kind = tensors.kind(dtype)
    if kind == "f":
        return np.dtype(np.float64)
    if kind == "c":
        return np.dtype(np.complex128)
    return np.dtype(f"{kind}{dtype.itemsize}")


@cache
def width(dtype: DType) -> int:
    """Return the number of bits in an element."""
    if dtype.kind == "b":
        return 1
    if dtype.name in ("int4", "uint4", "float4_e2m1fn"):
        return 4
    return 8 * dtype.itemsize


def round_to(value: Array, dtype: DType) -> Array:
    """Round to the nearest value of a declared dtype, with ties to even. Integers wrap."""
    held = carrier(dtype)
    if held.kind == "f" and dtype.itemsize < 4:
        # ml_dtypes converts by way of float32, which would round twice.
        value = round_mantissa(value, ml_dtypes.finfo(dtype).nmant, dtype)
    return value.astype(dtype, copy=False).astype(held, copy=False)


def round_mantissa(value: Array, bits: int, dtype: DType) -> Array:
    """Round to `bits` bits after the point, or to fewer where `dtype` is subnormal."""
    exponent = np.maximum(np.frexp(value)[1] - 1, ml_dtypes.finfo(dtype).minexp)
    return np.asarray(np.ldexp(np.rint(np.ldexp(value, bits - exponent)), exponent - bits))


def widen(array: Array) -> Array:
    """Return an array as it is held. A NaN keeps its bits, for `bitcast_convert`."""
    wide = array.astype(carrier(array.dtype), copy=False)
    if array.dtype.name in _WITH_NAN_PAYLOADS and np.isnan(wide).any():
        mantissa = ml_dtypes.finfo(array.dtype).nmant
        payload = tensors.bits(array).astype(np.uint64) & (2**mantissa - 1)
        infinity = tensors.bits(np.asarray(np.copysign(np.inf, wide)))
        nans = np.asarray(infinity | payload << (_WIDE_MANTISSA - mantissa))
        return np.where(np.isnan(wide), nans.view(np.float64), wide)
    return wide


def narrow(value: Array, dtype: DType) -> Array:
    """Return a held value as an array of its declared dtype. This undoes `widen`."""
    array = value.astype(dtype)
    if dtype.name in _WITH_NAN_PAYLOADS and np.isnan(value).any():
        mantissa = ml_dtypes.finfo(dtype).nmant
        payload = tensors.bits(value) >> (_WIDE_MANTISSA - mantissa) & (2**mantissa - 1)
        infinity = tensors.bits(np.asarray(np.copysign(np.inf, value)).astype(dtype))
        nans = np.asarray(infinity | payload.astype(infinity.dtype))
        return np.where(np.isnan(value), nans, tensors.bits(array)).view(dtype)
    return array


def join_complex(real: Array, imag: Array) -> Array:
    """Make complex numbers. `real + 1j * imag` would make NaN of an infinity."""
    result = np.empty(np.broadcast_shapes(real.shape, imag.shape), np.complex128)
    result.real = real
    result.imag = imag
    return result


def total_order(value: Array) -> Array:
    """Map floats to integers that are in IEEE 754's total order, from -NaN to +NaN."""
    bits = value.view(np.int64)
    return np.where(bits < 0, bits ^ np.iinfo(np.int64).max, bits)


def are_same(first: list[Array], second: list[Array]) -> bool:
    """Whether two lists hold equal arrays, with any NaN equal to any other."""
    return all(np.array_equal(a, b, equal_nan=True) for a, b in zip(first, second, strict=True))
