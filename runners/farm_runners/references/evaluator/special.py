"""CHLO's element-wise operations. They are evaluated directly, and never by their expansions."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy

from farm_runners.numbers import narrow, widen, width
from farm_runners.references.evaluator import arithmetic, bitwise, shapes  # noqa: F401
from farm_runners.references.evaluator.arithmetic import from_scipy, plain
from farm_runners.references.evaluator.machine import Site
from farm_runners.references.evaluator.rules import RULES, computes, exact
from farm_runners.tensors import Array

_COMPUTED: dict[str, Callable[..., Any]] = {
    "acos": np.arccos,
    "acosh": np.arccosh,
    "asin": np.arcsin,
    "asinh": np.arcsinh,
    "atan": np.arctan,
    "atanh": np.arctanh,
    "bessel_i1e": from_scipy("i1e"),
    "cosh": np.cosh,
    "erf": from_scipy("erf"),
    "erf_inv": from_scipy("erfinv"),
    "erfc": from_scipy("erfc"),
    "sinh": np.sinh,
    "square": np.square,
    "tan": np.tan,
    "zeta": from_scipy("zeta"),
}
_EXACT: dict[str, Callable[..., Any]] = {
    "conj": np.conj,
    "is_inf": np.isinf,
    "is_neg_inf": np.isneginf,
    "is_pos_inf": np.isposinf,
}
for _name, _function in _COMPUTED.items():
    computes(f"chlo.{_name}", elementwise=True)(plain(_function))
for _name, _function in _EXACT.items():
    exact(f"chlo.{_name}", elementwise=True)(plain(_function))
# Some releases of JAX export it so.
computes("@mhlo.erf", elementwise=True)(plain(from_scipy("erf")))


@computes("chlo.lgamma", elementwise=True)
def lgamma(site: Site, operand: Array) -> Array:
    return np.where(np.isinf(operand), np.inf, scipy.special.gammaln(operand))


@computes("chlo.digamma", elementwise=True)
def digamma(site: Site, operand: Array) -> Array:
    result = scipy.special.digamma(operand)
    return site.leave_open(operand == 0, result, "its value at the pole at 0")


@computes("chlo.polygamma", elementwise=True)
def polygamma(site: Site, order: Array, operand: Array) -> Array:
    is_natural = (order >= 0) & (order == np.floor(order))
    result = np.where(is_natural, scipy.special.polygamma(order, operand), np.nan)
    # Around a pole of an even derivative, the two sides go to opposite infinities.
    has_no_limit = (order % 2 == 0) & (operand <= 0) & (operand == np.floor(operand))
    return site.leave_open(has_no_limit, result, "its value at a pole")


@exact("chlo.next_after", elementwise=True)
def next_after(site: Site, start: Array, towards: Array) -> Array:
    stepped = np.nextafter(narrow(start, site.dtype), narrow(towards, site.dtype))
    return np.where(start == towards, towards, widen(np.asarray(stepped)))


@computes("chlo.mulhi", elementwise=True)
def mulhi(site: Site, lhs: Array, rhs: Array) -> Array:
    product = lhs.astype(object) * rhs.astype(object)  # Python's integers have no limit
    return np.array(product >> width(site.dtype), lhs.dtype)


@computes("chlo.constant_like", elementwise=True)
def constant_like(site: Site, operand: Array) -> Array:
    return np.full(operand.shape, site["value"])


def _add_broadcasting_form(name: str) -> None:
    """Register `chlo.broadcast_NAME`, which broadcasts its operands and then does NAME."""
    rule = RULES.get(f"stablehlo.{name}") or RULES[f"chlo.{name}"]

    def broadcasting(site: Site, *operands: Array) -> Any:
        rank = max(operand.ndim for operand in operands)
        dimensions = site.get("broadcast_dimensions")
        aligned = []
        for operand in operands:
            if dimensions and operand.ndim < rank:
                operand = shapes.place_dimensions(operand, dimensions, rank)
            aligned.append(operand)
        return rule.function(site, *np.broadcast_arrays(*aligned))

    register = computes if rule.rounds else exact
    register(f"chlo.broadcast_{name}")(broadcasting)


for _name in (
    *("add", "atan2", "divide", "maximum", "minimum", "multiply", "power", "remainder", "subtract"),
    *("and", "or", "xor", "shift_left", "shift_right_arithmetic", "shift_right_logical"),
    *("compare", "complex", "select", "next_after", "polygamma", "zeta"),
):
    _add_broadcasting_form(_name)
