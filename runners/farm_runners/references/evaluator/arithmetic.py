"""StableHLO's element-wise arithmetic, comparisons and conversions."""

import operator
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np
import scipy

from farm_runners import numbers
from farm_runners.references.evaluator.machine import Site
from farm_runners.references.evaluator.rules import computes, exact
from farm_runners.tensors import Array

_DIRECTIONS = {
    "EQ": operator.eq,
    "NE": operator.ne,
    "GE": operator.ge,
    "GT": operator.gt,
    "LE": operator.le,
    "LT": operator.lt,
}


def plain(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make an operation of a function that needs only the operands."""
    return lambda site, *operands: function(*operands)


def from_scipy(name: str) -> Callable[..., Any]:
    """Return a special function that is loaded on first use. Most programs need none."""
    return lambda *operands: getattr(scipy.special, name)(*operands)


# NumPy adds booleans by `or` and multiplies them by `and`, as StableHLO does.
_COMPUTED: dict[str, Callable[..., Any]] = {
    "abs": np.abs,
    "add": np.add,
    "cosine": np.cos,
    "exponential": np.exp,
    "exponential_minus_one": from_scipy("expm1"),  # NumPy's is poor for a small complex number
    "log": np.log,
    "log_plus_one": from_scipy("log1p"),
    "multiply": np.multiply,
    "negate": np.negative,
    "sine": np.sin,
    "sqrt": np.sqrt,
    "subtract": np.subtract,
    "tan": np.tan,
    "tanh": np.tanh,
}
_EXACT: dict[str, Callable[..., Any]] = {
    "ceil": np.ceil,
    "complex": numbers.join_complex,
    "floor": np.floor,
    "imag": np.imag,
    "is_finite": np.isfinite,
    "real": np.real,
    "round_nearest_even": np.rint,
    "select": np.where,
}
for _name, _function in _COMPUTED.items():
    computes(f"stablehlo.{_name}", elementwise=True)(plain(_function))
for _name, _function in _EXACT.items():
    exact(f"stablehlo.{_name}", elementwise=True)(plain(_function))


@computes("stablehlo.divide", elementwise=True)
def divide(site: Site, lhs: Array, rhs: Array) -> Any:
    if lhs.dtype.kind in "fc":
        return lhs / rhs
    quotient = (lhs - np.fmod(lhs, rhs)) // rhs
    if lhs.dtype.kind == "i":
        overflows = (lhs == ml_dtypes.iinfo(site.dtype).min) & (rhs == -1)
        quotient = site.leave_open(overflows, quotient, "the least integer over -1")
    return site.leave_open(rhs == 0, quotient, "an integer division by zero")


@computes("stablehlo.remainder", elementwise=True)
def remainder(site: Site, lhs: Array, rhs: Array) -> Any:
    if lhs.dtype.kind == "c":
        raise site.refuse("it is not specified for complex numbers")
    if lhs.dtype.kind == "f":
        return np.fmod(lhs, rhs)
    return site.leave_open(rhs == 0, np.fmod(lhs, rhs), "an integer division by zero")


@computes("stablehlo.power", elementwise=True)
def power(site: Site, lhs: Array, rhs: Array) -> Any:
    if lhs.dtype.kind != "i":
        return np.power(lhs, rhs)
    # A negative power is a fraction, which truncates to 0, unless the base is 1 or -1.
    result = np.power(lhs, np.where(rhs < 0, rhs & 1, rhs))
    result = np.where((rhs < 0) & (np.abs(lhs) != 1), 0, result)
    return site.leave_open((rhs < 0) & (lhs == 0), result, "a negative power of the integer 0")


@computes("stablehlo.atan2", elementwise=True)
def atan2(site: Site, lhs: Array, rhs: Array) -> Any:
    if lhs.dtype.kind == "c":
        return -1j * np.log((rhs + 1j * lhs) / np.sqrt(rhs * rhs + lhs * lhs))
    return np.arctan2(lhs, rhs)


@computes("stablehlo.cbrt", elementwise=True)
def cbrt(site: Site, operand: Array) -> Any:
    if operand.dtype.kind == "c":
        return np.power(operand, 1 / 3)
    return np.cbrt(operand)


@computes("stablehlo.rsqrt", elementwise=True)
def rsqrt(site: Site, operand: Array) -> Any:
    return 1 / np.sqrt(operand)


@computes("stablehlo.logistic", elementwise=True)
def logistic(site: Site, operand: Array) -> Any:
    if operand.dtype.kind == "c":
        return 1 / (1 + np.exp(-operand))
    return scipy.special.expit(operand)


@computes("stablehlo.sign", elementwise=True)
def sign(site: Site, operand: Array) -> Any:
    if operand.dtype.kind != "c":
        return np.where(operand == 0, operand, np.sign(operand))
    size = np.abs(operand)
    direction = numbers.join_complex(operand.real / size, operand.imag / size)
    return np.select([np.isnan(operand), operand == 0], [complex(np.nan, np.nan), 0], direction)


@exact("stablehlo.round_nearest_afz", elementwise=True)
def round_nearest_afz(site: Site, operand: Array) -> Array:
    whole = np.trunc(operand)
    return np.where(np.abs(operand - whole) >= 0.5, whole + np.sign(operand), whole)


@exact("stablehlo.maximum", elementwise=True)
def maximum(site: Site, lhs: Array, rhs: Array) -> Any:
    larger = np.maximum(lhs, rhs)
    if lhs.dtype.kind == "f":  # NumPy does not put -0.0 below 0.0
        return np.where(lhs == rhs, np.where(np.signbit(lhs), rhs, lhs), larger)
    return larger


@exact("stablehlo.minimum", elementwise=True)
def minimum(site: Site, lhs: Array, rhs: Array) -> Any:
    if lhs.dtype.kind == "f":
        return -maximum(site, -lhs, -rhs)
    return np.minimum(lhs, rhs)


@exact("stablehlo.clamp", elementwise=True)
def clamp(site: Site, least: Array, operand: Array, most: Array) -> Any:
    return minimum(site, maximum(site, operand, least), most)


@exact("stablehlo.compare", elementwise=True)
def compare(site: Site, lhs: Array, rhs: Array) -> Any:
    if lhs.dtype.kind == "f" and site.get("compare_type") == "TOTALORDER":
        lhs, rhs = numbers.total_order(lhs), numbers.total_order(rhs)
    return _DIRECTIONS[site["comparison_direction"]](lhs, rhs)


@computes("stablehlo.convert", elementwise=True)
def convert(site: Site, operand: Array) -> Any:
    target = numbers.carrier(site.dtype)
    if operand.dtype.kind == "c" and target.kind != "c":
        operand = operand.real
    if operand.dtype.kind == "f" and target.kind in "iu":
        whole = np.trunc(operand)
        limits = ml_dtypes.iinfo(site.dtype)
        fits = (whole >= float(limits.min)) & (whole < float(limits.max + 1))
        return site.leave_open(~fits, whole.astype(target), "a float that no such integer holds")
    if operand.dtype in (np.int64, np.uint64) and target.kind in "fc" and site.dtype != target:
        operand = _with_sticky_bit(operand)
    return operand.astype(target)


def _with_sticky_bit(integers: Array) -> Array:
    """Fold the bits that a float64 would drop into one that it keeps, so as to round only once."""
    is_long = np.abs(integers.astype(np.float64)) >= 2.0**53
    low = integers & 0x7FF
    return np.where(is_long & (low != 0), (integers - low) | 0x800, integers)


@computes("stablehlo.reduce_precision", elementwise=True)
def reduce_precision(site: Site, operand: Array) -> Array:
    own = ml_dtypes.finfo(site.dtype)
    result = numbers.round_mantissa(operand, min(site["mantissa_bits"], own.nmant), site.dtype)
    if not site["mantissa_bits"]:
        result = site.leave_open(np.isnan(operand), result, "a NaN that has no mantissa")
    if site["exponent_bits"] >= own.nexp:
        return result
    bias = 2 ** (site["exponent_bits"] - 1) - 1
    size = np.abs(result)
    size = np.select([size >= 2.0 ** (bias + 1), size < 2.0 ** (1 - bias)], [np.inf, 0], size)
    return np.asarray(np.copysign(size, result))
