"""StableHLO's operations on the bits of elements."""

from typing import Any

import numpy as np

from farm_runners import tensors
from farm_runners.numbers import DType, narrow, widen, width
from farm_runners.references.evaluator.arithmetic import plain
from farm_runners.references.evaluator.machine import Site
from farm_runners.references.evaluator.rules import computes, exact
from farm_runners.tensors import Array

exact("stablehlo.and", elementwise=True)(plain(np.bitwise_and))
exact("stablehlo.or", elementwise=True)(plain(np.bitwise_or))
exact("stablehlo.xor", elementwise=True)(plain(np.bitwise_xor))
computes("stablehlo.not", elementwise=True)(plain(np.invert))


def _unsigned(integers: Array, dtype: DType) -> Array:
    """Read the bits of integers as unsigned numbers."""
    return np.asarray(tensors.bits(integers) & (2 ** width(dtype) - 1))


# NumPy shifts every bit out when the count is the width or more.
@computes("stablehlo.shift_left", elementwise=True)
def shift_left(site: Site, lhs: Array, rhs: Array) -> Any:
    return _unsigned(lhs, site.dtype) << _unsigned(rhs, site.dtype)


@computes("stablehlo.shift_right_logical", elementwise=True)
def shift_right_logical(site: Site, lhs: Array, rhs: Array) -> Any:
    return _unsigned(lhs, site.dtype) >> _unsigned(rhs, site.dtype)


@computes("stablehlo.shift_right_arithmetic", elementwise=True)
def shift_right_arithmetic(site: Site, lhs: Array, rhs: Array) -> Any:
    bits = width(site.dtype)
    count = np.minimum(_unsigned(rhs, site.dtype), bits - 1).astype(np.int64)
    # Even an unsigned operand has its top bit copied.
    signed = lhs.astype(np.int64) << (64 - bits) >> (64 - bits)
    return signed >> count


@computes("stablehlo.popcnt", elementwise=True)
def popcnt(site: Site, operand: Array) -> Any:
    return np.bitwise_count(_unsigned(operand, site.dtype))


@computes("stablehlo.count_leading_zeros", elementwise=True)
def count_leading_zeros(site: Site, operand: Array) -> Any:
    filled = _unsigned(operand, site.dtype)
    for count in (1, 2, 4, 8, 16, 32):  # set every bit below the highest one
        filled = filled | filled >> count
    return width(site.dtype) - np.bitwise_count(filled)


@exact("stablehlo.bitcast_convert", elementwise=True)
def bitcast_convert(site: Site, operand: Array) -> Array:
    """Reinterpret bits. The parts of a wider element are in little-endian order."""
    source, target = site.operand_dtype, site.dtype
    if "b" in (source.kind, target.kind) and source != target:
        raise site.refuse("the bits of a boolean are left to the implementation")
    shape = operand.shape
    if width(target) < width(source):
        shape = (*shape, width(source) // width(target))
    elif width(target) > width(source):
        shape = shape[:-1]
    stored = narrow(operand, source).ravel()
    raw = tensors.packed(stored) if width(source) == 4 else stored.view(np.uint8)
    if width(target) == 4:
        return widen(tensors.unpacked(raw, target, shape))
    return widen(raw.view(target).reshape(shape))
