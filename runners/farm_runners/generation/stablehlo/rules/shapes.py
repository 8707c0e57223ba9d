"""Rules for operations that make tensors or rearrange their elements."""

import math

from farm_runners.generation.dice import NUMBERS
from farm_runners.generation.stablehlo.builder import I32, Builder
from farm_runners.generation.stablehlo.rules.table import rule


@rule(1.2)
def iota(b: Builder) -> None:
    shape = b.operand(least_rank=1).shape
    axis, dtype = b.dice.randrange(len(shape)), b.dice.dtype(NUMBERS)
    if b.dice.chance(0.2):
        b.emit("dynamic_iota", b.sizes(shape), dtype=dtype, iota_dimension=axis)
    else:
        b.iota(shape, dtype, axis)


@rule(3)
def broadcast_in_dim(b: Builder) -> None:
    x = b.operand(most_rank=3)
    shape = [b.dice.size() for _ in range(x.rank + b.dice.randint(0, 2))]
    axes = b.dice.sample(range(len(shape)), x.rank)
    if b.dice.chance(0.7):
        axes.sort()
    for axis, size in zip(axes, x.shape, strict=True):
        if size != 1:
            shape[axis] = size
    if b.dice.chance(0.1):
        b.emit("dynamic_broadcast_in_dim", x, b.sizes(shape), broadcast_dimensions=axes)
    else:
        b.broadcast(x, shape, axes)


@rule(0.4)
def broadcast(b: Builder) -> None:
    b.emit("broadcast", b.operand(most_rank=3), broadcast_sizes=[b.dice.size()])


@rule(3)
def reshape(b: Builder) -> None:
    x = b.operand()
    shape = b.dice.sample(x.shape, x.rank)
    if x.rank > 1 and b.dice.chance(0.5):
        shape[:2] = [math.prod(shape[:2])]
    elif shape and shape[0] % 2 == 0 and not b.has_unknown(shape[:1]):
        shape[:1] = [shape[0] // 2, 2]
    else:
        shape.insert(b.dice.randint(0, x.rank), 1)
    if b.has_unknown(shape) or b.dice.chance(0.1):
        b.emit("dynamic_reshape", x, b.sizes(shape))
    else:
        b.emit("reshape", x, shape=shape)


@rule(3)
def transpose(b: Builder) -> None:
    x = b.operand(least_rank=2)
    b.emit("transpose", x, permutation=b.dice.permutation(x.rank))


@rule(2)
def reverse(b: Builder) -> None:
    x = b.operand(least_rank=1)
    b.emit("reverse", x, dimensions=b.dice.axes(x.rank, least=1))


@rule(3)
def concatenate(b: Builder) -> None:
    x = b.operand(least_rank=1)
    axis = b.dice.randrange(x.rank)
    pieces = [x]
    for _ in range(b.dice.randint(1, 3)):
        size = b.dice.choice([x.shape[axis], b.dice.size()])
        pieces.append(b.tensor((*x.shape[:axis], size, *x.shape[axis + 1 :]), x.dtype))
    b.dice.shuffle(pieces)
    b.emit("concatenate", *pieces, dimension=axis)


@rule(3.5)
def slice_(b: Builder) -> None:
    x = b.operand(least_rank=1)
    starts = [b.dice.choice([0, b.dice.randint(0, size // 2)]) for size in x.shape]
    limits = [b.dice.choice([size, b.dice.randint((size + 1) // 2, size)]) for size in x.shape]
    strides = b.dice.choices([1, 1, 1, 2, 3], k=x.rank)
    if b.has_unknown(x.shape) or b.dice.chance(0.1):
        b.emit(
            "real_dynamic_slice", x, *(b.constant(each, I32) for each in (starts, limits, strides))
        )
    else:
        b.emit("slice", x, start_indices=starts, limit_indices=limits, strides=strides)


@rule(4.5)
def pad(b: Builder) -> None:
    x = b.operand(least_rank=1)
    edges = b.dice.choice([[0, 0, 1, 2, 3], [-1, -1, 0, 0, 1, 2]])
    low, high = b.dice.choices(edges, k=x.rank), b.dice.choices(edges, k=x.rank)
    interior = b.dice.choices(b.dice.choice([[0], [0, 1, 2]]), k=x.rank)
    value = b.tensor((), x.dtype)
    if b.dice.chance(0.1):
        b.emit("dynamic_pad", x, value, *(b.constant(each, I32) for each in (low, high, interior)))
    else:
        b.emit(
            "pad", x, value, edge_padding_low=low, edge_padding_high=high, interior_padding=interior
        )


@rule(0.4)
def get_dimension_size(b: Builder) -> None:
    x = b.operand(least_rank=1)
    b.emit("get_dimension_size", x, dtype=I32, dimension=b.dice.randrange(x.rank))
