"""Regions that work on scalars: the bodies of reductions, scatters, maps and sorts."""

from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import numpy as np
from jaxlib.mlir import ir

from farm_runners import tensors
from farm_runners.generation.dice import Dice
from farm_runners.generation.stablehlo.builder import RegionWriter, attribute
from farm_runners.generation.stablehlo.program import Value, dtype_of, tensor_type
from farm_runners.numbers import DType

# By the kind of dtype, the operations that combine elements in any order.
_COMBINERS = {
    "b": ("and", "or", "xor", "add", "multiply", "maximum", "minimum"),
    "i": ("add", "add", "multiply", "maximum", "minimum", "and", "or", "xor"),
    "u": ("add", "add", "multiply", "maximum", "minimum", "and", "or", "xor"),
    "f": ("add", "add", "multiply", "maximum", "minimum"),
    "c": ("add", "multiply"),
}
_COMPARE_TYPES = {"b": "UNSIGNED", "u": "UNSIGNED", "i": "SIGNED", "f": "FLOAT", "c": "FLOAT"}


def body(dtypes: Sequence[DType], write: Callable[..., list[Value]]) -> RegionWriter:
    """Make a region that takes scalars of these dtypes, and returns what `write` gives for them."""

    def write_region(region: Any) -> None:
        block = region.blocks.append(*(tensor_type((), dtype) for dtype in dtypes))
        with ir.InsertionPoint(block):
            ir.Operation.create("stablehlo.return", operands=write(*block.arguments))

    return write_region


def apply(name: str, *operands: Value, **attributes: Any) -> Value:
    converted = {key: attribute(value) for key, value in attributes.items()}
    name = f"stablehlo.{name}"
    return ir.Operation.create(name, None, list(operands), converted, infer_type=True).result


def compare(direction: str, lhs: Value, rhs: Value) -> Value:
    return apply("compare", lhs, rhs, **comparing(direction, dtype_of(lhs)))


def comparing(direction: str, dtype: DType) -> dict[str, Any]:
    """Return the attributes of a comparison."""
    return {
        "comparison_direction": f"#stablehlo<comparison_direction {direction}>",
        "compare_type": compare_type(dtype),
    }


def compare_type(dtype: DType) -> str:
    return f"#stablehlo<comparison_type {_COMPARE_TYPES[tensors.kind(dtype)]}>"


def combiner(dice: Dice, dtype: DType) -> str:
    return dice.choice(_COMBINERS[tensors.kind(dtype)])


def combining(name: str, dtype: DType) -> RegionWriter:
    return body([dtype, dtype], lambda lhs, rhs: [apply(name, lhs, rhs)])


def identity(name: str, dtype: DType) -> Any:
    """Return the value that a combiner leaves every other unchanged by."""
    kind = tensors.kind(dtype)
    if name == "multiply":
        return 1
    if name not in ("and", "maximum", "minimum"):
        return 0
    if kind == "b":
        return name != "maximum"
    if kind == "i" and name == "and":
        return -1
    if kind == "f" and dtype.itemsize > 1:
        return -np.inf if name == "maximum" else np.inf
    limits: Any = ml_dtypes.finfo(dtype) if kind == "f" else ml_dtypes.iinfo(dtype)
    return limits.min if name == "maximum" else limits.max
