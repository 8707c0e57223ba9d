"""Rules for reductions over dimensions and over windows."""

import math

import numpy as np

from farm_runners.generation.exactness import require
from farm_runners.generation.stablehlo.builder import I32, I64, Builder, Operand
from farm_runners.generation.stablehlo.program import Value
from farm_runners.generation.stablehlo.rules import scalars
from farm_runners.generation.stablehlo.rules.table import rule


def _initial(b: Builder, name: str, x: Operand) -> Operand:
    array = np.asarray(scalars.identity(name, x.dtype), x.dtype)
    return b.given(array) if b.dice.chance(0.15) else b.constant(array)


@rule(6)
def reduce(b: Builder) -> None:
    x = b.operand(least_rank=1)
    name = scalars.combiner(b.dice, x.dtype)
    axes = b.dice.axes(x.rank, least=0 if b.dice.chance(0.1) else 1)
    combine = scalars.combining(name, x.dtype)
    total = b.emit("reduce", x, _initial(b, name, x), regions=[combine], dimensions=axes)
    if b.dice.chance(0.3):  # as in a softmax or a normalisation, which compilers fuse
        kept = [axis for axis in range(x.rank) if axis not in axes]
        b.emit(scalars.combiner(b.dice, x.dtype), x, b.broadcast(total, x.shape, kept))


@rule(1.5)
def argmax(b: Builder) -> None:
    x = b.operand("iuf", least_rank=1)
    axis = b.dice.randrange(x.rank)
    name, direction = b.dice.choice([("maximum", "GT"), ("minimum", "LT")])

    def better(value: Value, index: Value, other: Value, other_index: Value) -> list[Value]:
        is_tied = scalars.compare("EQ", value, other)
        wins_tie = scalars.apply("and", is_tied, scalars.compare("LT", index, other_index))
        wins = scalars.apply("or", scalars.compare(direction, value, other), wins_tie)
        return [
            scalars.apply("select", wins, value, other),
            scalars.apply("select", wins, index, other_index),
        ]

    operands = [x, b.iota(x.shape, I32, axis), _initial(b, name, x), b.constant(0, I32)]
    combine = scalars.body([x.dtype, I32] * 2, better)
    b.emit_all("reduce", operands, [x.dtype, I32], [combine], dimensions=[axis])


@rule(3.5)
def reduce_window(b: Builder) -> None:
    x = b.operand(least_rank=1)
    name = scalars.combiner(b.dice, x.dtype)
    sizes, strides, base, dilations = ([1] * x.rank for _ in range(4))
    padding = np.zeros((x.rank, 2), I64)
    axes = b.dice.axes(x.rank, least=1)
    if b.dice.chance(0.25):  # a running total, as JAX writes `cumsum`
        sizes[axes[0]] = max(x.shape[axes[0]], 1)
        padding[axes[0], b.dice.randrange(2)] = sizes[axes[0]] - 1
        axes = []
    for axis in axes:
        sizes[axis] = b.dice.randint(1, max(1, min(x.shape[axis], 3)))
        strides[axis] = b.dice.choice([1, 1, 2, 3])
        base[axis], dilations[axis] = b.dice.choices([1, 1, 1, 1, 1, 2], k=2)
        padding[axis] = b.dice.choices([0, 0, 0, 1, 1, 2], k=2)
    b.emit(
        "reduce_window",
        x,
        _initial(b, name, x),
        regions=[scalars.combining(name, x.dtype)],
        window_dimensions=sizes,
        window_strides=strides,
        base_dilations=base,
        window_dilations=dilations,
        padding=padding,
    )


@rule(1)
def select_and_scatter(b: Builder) -> None:
    shape, dtype = b.dice.shape(least_rank=1), b.dice.dtype("iuf")
    require(0 < math.prod(shape) < 120, "its elements must all differ, in any dtype")
    distinct = np.array(b.dice.permutation(math.prod(shape))).reshape(shape) + 1
    sizes = [b.dice.randint(1, min(size, 3)) for size in shape]
    strides = b.dice.choices([1, 2], k=len(shape))
    padding = np.array([b.dice.choices([0, 0, size - 1], k=2) for size in sizes], I64)
    counts = (shape + padding.sum(1) - sizes) // strides + 1
    is_kept = scalars.body([dtype] * 2, lambda lhs, rhs: [scalars.compare("GE", lhs, rhs)])
    b.emit(
        "select_and_scatter",
        b.given(distinct.astype(dtype)),
        b.tensor(counts.tolist(), dtype),
        b.constant(0, dtype),
        regions=[is_kept, scalars.combining("add", dtype)],
        window_dimensions=sizes,
        window_strides=strides,
        padding=padding,
    )
