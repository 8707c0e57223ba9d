"""Rules for operations that take their positions from tensors, and for sorts."""

from dataclasses import dataclass

from farm_runners.generation.dice import ORDERED
from farm_runners.generation.exactness import require
from farm_runners.generation.stablehlo.builder import I32, I64, Builder, Operand, record
from farm_runners.generation.stablehlo.program import Value
from farm_runners.generation.stablehlo.rules import scalars
from farm_runners.generation.stablehlo.rules.table import rule
from farm_runners.numbers import DType, width


def _index_dtype(b: Builder) -> DType:
    dtype = b.dice.choice([I32, I32, I64, b.dice.any_dtype("iu")])
    return dtype if width(dtype) > 4 else I32


def _starts(b: Builder, x: Operand) -> list[Operand]:
    """Choose a start for each dimension. One that is out of bounds is clamped."""
    dtype = _index_dtype(b)
    return [b.tensor((), dtype, (-1, min(size + 1, 100))) for size in x.shape]


def _window(b: Builder, x: Operand) -> list[int]:
    return [b.dice.choice([size, b.dice.randint(min(size, 1), size)]) for size in x.shape]


@rule(2.5)
def dynamic_slice(b: Builder) -> None:
    x = b.operand(least_rank=1)
    b.emit("dynamic_slice", x, *_starts(b, x), slice_sizes=_window(b, x))


@rule(3)
def dynamic_update_slice(b: Builder) -> None:
    x = b.operand(least_rank=1)
    b.emit("dynamic_update_slice", x, b.tensor(_window(b, x), x.dtype), *_starts(b, x))


@dataclass(frozen=True)
class _Windows:
    """The windows of an operand that a gather reads, or that a scatter writes."""

    indices: Operand
    index_vector_dim: int
    indexed: list[int]  # the operand's dimensions that an index vector gives starts for
    dropped: list[int]  # those in which a window has size 1 and no dimension
    batching: list[int]  # the first dimension or none, of both the operand and the indices
    sizes: list[int]
    window_dims: list[int]  # of `shape`
    shape: list[int]  # of the gather's result, or of the scatter's updates


def _windows(b: Builder, x: Operand) -> _Windows:
    require(0 not in x.shape, "an empty operand has no element to index")
    batching = [0] if x.rank > 1 and b.dice.chance(0.15) else []
    others = range(len(batching), x.rank)
    indexed = b.dice.sample(others, b.dice.randint(1, min(len(others), 2)))
    if b.dice.chance(0.7):
        indexed.sort()
    dropped = sorted(axis for axis in indexed if b.dice.chance(0.7))
    sizes = _window(b, x) if b.dice.chance(0.3) else list(x.shape)
    for axis in indexed:
        sizes[axis] = b.dice.randint(1, min(x.shape[axis], 3))
    for axis in dropped + batching:
        sizes[axis] = 1
    batch = [*x.shape[: len(batching)], *b.dice.shape(most_rank=2 - len(batching))]

    last = min(100, *(x.shape[axis] - sizes[axis] for axis in indexed))
    between = (-1, last + 2) if b.dice.chance(0.2) else (0, last)
    vector_dim = len(batch) if batching or b.dice.chance(0.8) else 0
    index_shape = list(batch)
    if len(indexed) > 1 or vector_dim < len(batch) or b.dice.chance(0.7):
        index_shape.insert(vector_dim, len(indexed))
    indices = b.tensor(index_shape, _index_dtype(b), between)

    kept = [size for axis, size in enumerate(sizes) if axis not in dropped + batching]
    first = len(batch) if b.dice.chance(0.7) else b.dice.randint(0, len(batch))
    window_dims = list(range(first, first + len(kept)))
    shape = [*batch[:first], *kept, *batch[first:]]
    return _Windows(indices, vector_dim, indexed, dropped, batching, sizes, window_dims, shape)


@rule(3.5)
def gather(b: Builder) -> None:
    x = b.operand(least_rank=1)
    windows = _windows(b, x)
    numbers = record(
        "gather",
        offset_dims=windows.window_dims,
        collapsed_slice_dims=windows.dropped,
        operand_batching_dims=windows.batching,
        start_indices_batching_dims=windows.batching,
        start_index_map=windows.indexed,
        index_vector_dim=windows.index_vector_dim,
    )
    if b.has_unknown(windows.sizes) or b.dice.chance(0.1):
        sizes = b.sizes(windows.sizes)
        b.emit("dynamic_gather", x, windows.indices, sizes, dimension_numbers=numbers)
    else:
        b.emit("gather", x, windows.indices, dimension_numbers=numbers, slice_sizes=windows.sizes)


@rule(4)
def scatter(b: Builder) -> None:
    x = b.operand(least_rank=1)
    windows = _windows(b, x)
    numbers = record(
        "scatter",
        update_window_dims=windows.window_dims,
        inserted_window_dims=windows.dropped,
        input_batching_dims=windows.batching,
        scatter_indices_batching_dims=windows.batching,
        scatter_dims_to_operand_dims=windows.indexed,
        index_vector_dim=windows.index_vector_dim,
    )
    combine = scalars.combining(scalars.combiner(b.dice, x.dtype), x.dtype)
    if b.dice.chance(0.3):
        combine = scalars.body([x.dtype] * 2, lambda old, new: [new])
    b.emit(
        "scatter",
        x,
        windows.indices,
        b.tensor(windows.shape, x.dtype),
        regions=[combine],
        scatter_dimension_numbers=numbers,
        unique_indices=b.dice.chance(0.2),
    )


@rule(3)
def sort(b: Builder) -> None:
    keys = b.operand(ORDERED, least_rank=1)
    axis, direction = b.dice.randrange(keys.rank), b.dice.choice(["LT", "GT"])
    operands = [keys]
    if b.dice.chance(0.3):
        operands.append(b.iota(keys.shape, I32, axis))
    if b.dice.chance(0.3):
        operands.append(b.tensor(keys.shape, b.dice.dtype()))

    def is_before(lhs: Value, rhs: Value, *_: Value) -> list[Value]:
        return [scalars.compare(direction, lhs, rhs)]

    comparator = scalars.body([x.dtype for x in operands for _ in range(2)], is_before)
    dtypes = [x.dtype for x in operands]
    b.emit_all("sort", operands, dtypes, [comparator], dimension=axis, is_stable=b.dice.chance(0.8))


@rule(0.8)
def top_k(b: Builder) -> None:
    x = b.operand("iuf", least_rank=1, between=b.dice.choice([None, (1, 6)]))
    count = b.dice.randint(min(1, x.shape[-1]), min(x.shape[-1], 5))
    b.emit_all("chlo.top_k", [x], [x.dtype, I32], k=count)
