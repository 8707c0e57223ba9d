"""Reductions over dimensions and over windows. Elements are combined in order, in a tree."""

import math
from collections.abc import Sequence

import numpy as np

from farm_runners.references.evaluator.combining import Combiner
from farm_runners.references.evaluator.machine import Site
from farm_runners.references.evaluator.rules import computes
from farm_runners.references.evaluator.shapes import padded
from farm_runners.tensors import Array


@computes("stablehlo.reduce")
def reduce(site: Site, *operands: Array) -> list[Array]:
    combine = Combiner(site, site.bodies[0])
    inputs, initial = _inputs_and_initial(combine, operands)
    axes = sorted(site["dimensions"])
    shape = inputs[0].shape
    kept = [size for axis, size in enumerate(shape) if axis not in axes]
    count = math.prod(shape[axis] for axis in axes)
    if not count:
        return [np.broadcast_to(value, kept) for value in initial]
    rows = [np.moveaxis(x, axes, range(len(axes))).reshape(count, *kept) for x in inputs]
    while count > 1:
        paired = count - count % 2
        halved = combine([x[0:paired:2] for x in rows], [x[1:paired:2] for x in rows])
        if count > paired:
            halved = [np.concatenate([h, x[paired:]]) for h, x in zip(halved, rows, strict=True)]
        rows, count = halved, len(halved[0])
    return combine.with_initial(initial, [x.reshape(kept) for x in rows])


@computes("stablehlo.reduce_window")
def reduce_window(site: Site, *operands: Array) -> list[Array]:
    rank = operands[0].ndim
    return _reduce_windows(
        Combiner(site, site.bodies[0]),
        operands,
        site["window_dimensions"],
        site.get("window_strides", [1] * rank),
        site.get("base_dilations", [1] * rank),
        site.get("window_dilations", [1] * rank),
        site.get("padding", [(0, 0)] * rank),
    )


@computes("@stablehlo.dynamic_reduce_window")
def dynamic_reduce_window(site: Site, *operands: Array) -> list[Array]:
    combine = Combiner(site, site.function(site["called_computations"][0]))
    return _reduce_windows(combine, operands[:-5], *(x.tolist() for x in operands[-5:]))


def _reduce_windows(
    combine: Combiner,
    operands: Sequence[Array],
    sizes: list[int],
    strides: list[int],
    base_dilations: list[int],
    window_dilations: list[int],
    padding: list[Sequence[int]],
) -> list[Array]:
    inputs, initial = _inputs_and_initial(combine, operands)
    gaps = [dilation - 1 for dilation in base_dilations]
    arrays = [padded(x, value, padding, gaps) for x, value in zip(inputs, initial, strict=True)]
    for axis in reversed(range(len(sizes))):  # the last first, to keep the elements in order
        rows = [np.moveaxis(x, axis, 0) for x in arrays]
        totals = _sliding(combine, rows, sizes[axis], window_dilations[axis])
        arrays = [np.moveaxis(x[:: strides[axis]], 0, axis) for x in totals]
    return combine.with_initial(initial, arrays)


def _sliding(combine: Combiner, rows: list[Array], size: int, dilation: int) -> list[Array]:
    """Reduce every window along the first axis, in about log2(size) steps.

    A window is put together from runs whose lengths are the powers of two in its size. JAX writes
    a cumulative sum as a window as long as its input, which would otherwise take quadratic time.
    """
    count = len(rows[0]) - (size - 1) * dilation
    if count <= 0:
        return [x[:0] for x in rows]
    totals: list[Array] = []
    runs, length, covered = rows, 1, 0
    while True:
        if size & length:
            part = [x[covered * dilation :][:count] for x in runs]
            totals = combine(totals, part) if totals else part
            covered += length
        if covered == size:
            return totals
        step = length * dilation
        runs = combine([x[:-step] for x in runs], [x[step:] for x in runs])
        length *= 2


@computes("stablehlo.select_and_scatter")
def select_and_scatter(site: Site, operand: Array, source: Array, initial: Array) -> list[Array]:
    rank = operand.ndim
    strides = site.get("window_strides", [1] * rank)
    padding = site.get("padding", [(0, 0)] * rank)
    # Each element's flat index, with -1 in the padding, which is never selected.
    places = padded(np.arange(operand.size).reshape(operand.shape), -1, padding, [0] * rank)
    values = operand.ravel()
    selected = np.full(source.size, -1)
    for offset in np.ndindex(*site.get("window_dimensions", [1] * rank)):
        candidate = strided(places, offset, strides, source.shape).ravel()
        contested = (selected >= 0) & (candidate >= 0)
        pair = [values[selected[contested]], values[candidate[contested]]]
        stays = candidate < 0
        stays[contested] = site.map(site.bodies[0], pair)[0]
        selected = np.where(stays, selected, candidate)
    if (selected < 0).any():
        raise site.refuse("a window that holds only padding is not specified")

    combine = Combiner(site, site.bodies[1])
    start = combine.promote([initial])
    result = np.full(operand.size, start[0])
    combine.update([result], selected, combine.promote([source.ravel()]))
    return combine.with_initial_again(start, [result.reshape(operand.shape)])


def strided(
    array: Array, starts: Sequence[int], strides: Sequence[int], counts: Sequence[int]
) -> Array:
    """Take `counts` elements along each of the first dimensions, `strides` apart."""
    window = []
    for start, stride, count in zip(starts, strides, counts, strict=True):
        window.append(slice(start, start + count * stride, stride))
    return np.asarray(array[tuple(window)])


def _inputs_and_initial(
    combine: Combiner, operands: Sequence[Array]
) -> tuple[list[Array], list[Array]]:
    half = len(operands) // 2
    return combine.promote(operands[:half]), combine.promote(operands[half:])
