"""Names what is unusual in each operation of a StableHLO program."""

from collections import defaultdict

import numpy as np
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo as ops

from farm_runners import tensors
from farm_runners.generation.simplifying import dtype_traits, value_traits
from farm_runners.generation.stablehlo.definedness import short_name
from farm_runners.generation.stablehlo.program import (
    Op,
    StablehloProgram,
    dtype_of,
    is_tensor,
    unknown_axes,
)
from farm_runners.protocol.dtypes import DTYPE_NAMES
from farm_runners.tensors import Array

# Attributes that most programs leave neutral: each with that value, and its trait otherwise.
NEUTRAL = {
    "edge_padding_low": (0, "padding"),
    "edge_padding_high": (0, "padding"),
    "padding": (0, "padding"),
    "interior_padding": (0, "interior padding"),
    "strides": (1, "strides"),
    "window_strides": (1, "strides"),
    "base_dilations": (1, "base dilation"),
    "lhs_dilation": (1, "base dilation"),
    "window_dilations": (1, "window dilation"),
    "rhs_dilation": (1, "window dilation"),
    "window_reversal": (0, "reversal"),
    "unique_indices": (0, "unique indices"),
    "feature_group_count": (1, "feature groups"),
    "batch_group_count": (1, "batch groups"),
}
# The initial values of these are extreme as a matter of course.
_HAVE_INITIAL_VALUES = ("reduce", "reduce_window")


def numbers_in(attribute: ir.Attribute) -> Array:
    if isinstance(attribute, ir.BoolAttr | ir.IntegerAttr):
        return np.array(attribute.value)
    if isinstance(attribute, ir.DenseElementsAttr):
        return np.array(attribute)
    return np.array(list(attribute))


def is_scalar_constant(op: Op) -> bool:
    return short_name(op.name) == "constant" and not op.result.type.shape


def traits_of(program: StablehloProgram) -> list[str]:
    traits = set()
    for op in _operations(program):
        name = short_name(op.name)
        traits |= {name, *(f"{name}: {each}" for each in _unusual_in(program, op))}
    return sorted(traits)


def dtypes_of(program: StablehloProgram) -> dict[str, list[str]]:
    dtypes = defaultdict[str, set[str]](set)
    for op in program.all_operations():
        values = filter(is_tensor, [*op.operands, *op.results])
        dtypes[op.name] |= {DTYPE_NAMES[dtype_of(value).name] for value in values}
    return {name: sorted(each) for name, each in dtypes.items() if short_name(name) != "return"}


def _operations(program: StablehloProgram) -> list[Op]:
    every = program.all_operations()
    return [op for op in every if short_name(op.name) != "return" and not is_scalar_constant(op)]


def index_operands(op: Op) -> range:
    """Return the places of the operands that say where an operation reads or writes."""
    count = len(op.operands)
    return {
        "gather": range(1, 2),
        "scatter": range(count // 2, count // 2 + 1),
        "dynamic_slice": range(1, count),
        "dynamic_update_slice": range(2, count),
    }.get(short_name(op.name), range(0))


def is_out_of_bounds(program: StablehloProgram, op: Op) -> bool:
    """Whether some start index is negative, or leaves too little room for its window."""
    indices = [op.operands[at] for at in index_operands(op)]
    if not indices or not all(value in program.held for value in [*indices, *op.operands]):
        return False
    arrays = [program.held[value].array for value in op.operands]
    starts = np.array([program.held[value].array for value in indices], float)
    shape, name = arrays[0].shape, short_name(op.name)
    axes = list(range(len(shape)))
    if name == "scatter":
        numbers = ops.ScatterDimensionNumbers(op.attributes["scatter_dimension_numbers"])
        axes = numbers.scattered_dims_to_operand_dims
        window = np.ones(len(shape), int)  # a window that is only partly outside is undefined
    elif name == "dynamic_update_slice":
        window = np.array(arrays[1].shape)
    else:
        window = numbers_in(op.attributes["slice_sizes"])
    if name == "gather":
        numbers = ops.GatherDimensionNumbers(op.attributes["dimension_numbers"])
        axes = numbers.start_index_map
    if name in ("gather", "scatter"):
        vectors = starts[0] if numbers.index_vector_dim < starts[0].ndim else starts[0][..., None]
        starts = np.moveaxis(vectors, numbers.index_vector_dim, -1)
    return bool(((starts < 0) | (starts > (shape - window)[axes])).any())


def _unusual_in(program: StablehloProgram, op: Op) -> set[str]:
    traits = set()
    values = [value for value in (*op.operands, *op.results) if is_tensor(value)]
    for value in values:
        traits |= dtype_traits(dtype_of(value))
        if 0 in value.type.shape:
            traits.add("empty")
        if unknown_axes(value.type):
            traits.add("dynamic")
    operands = list(filter(is_tensor, op.operands))
    if short_name(op.name) in _HAVE_INITIAL_VALUES:
        operands = operands[: len(operands) // 2]
    for value in operands:
        if value in program.held and tensors.kind(dtype_of(value)) != "b":
            traits |= value_traits(program.held[value].array)
    if is_out_of_bounds(program, op):
        traits.add("out of bounds")
    for name, (neutral, trait) in NEUTRAL.items():
        if name in op.attributes:
            numbers = numbers_in(op.attributes[name])
            if (numbers > neutral).any():
                traits.add(trait)
            if (numbers < neutral).any():
                traits.add(f"negative {trait}")
    return traits
