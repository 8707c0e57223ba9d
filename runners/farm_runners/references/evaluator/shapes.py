"""Operations that make tensors or rearrange their elements, with static or dynamic shapes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from farm_runners.numbers import carrier
from farm_runners.protocol.outcomes import Broken
from farm_runners.references.evaluator.machine import Site
from farm_runners.references.evaluator.program import CONSTANTS
from farm_runners.references.evaluator.rules import computes, exact
from farm_runners.tensors import Array


@exact(*CONSTANTS, elementwise=True)
def constant(site: Site) -> Any:
    return site["value"]


@computes("stablehlo.iota")
def iota(site: Site) -> Array:
    return dynamic_iota(site, np.array(site.shape))


@computes("stablehlo.dynamic_iota")
def dynamic_iota(site: Site, shape: Array) -> Array:
    axis = site["iota_dimension"]
    counts = np.arange(int(shape[axis])).astype(carrier(site.dtype))
    return np.broadcast_to(place_dimensions(counts, [axis], len(shape)), shape.tolist())


def place_dimensions(operand: Array, dimensions: Sequence[int], rank: int) -> Array:
    """Move an array's dimensions to these places, and put dimensions of size 1 in the others."""
    raised = operand.reshape(operand.shape + (1,) * (rank - operand.ndim))
    return np.moveaxis(raised, range(operand.ndim), dimensions)


@exact("stablehlo.broadcast_in_dim")
def broadcast_in_dim(site: Site, operand: Array) -> Array:
    return dynamic_broadcast_in_dim(site, operand, np.array(site.shape))


@exact("stablehlo.dynamic_broadcast_in_dim")
def dynamic_broadcast_in_dim(site: Site, operand: Array, shape: Array) -> Array:
    if operand.ndim:
        operand = place_dimensions(operand, site["broadcast_dimensions"], len(shape))
    return np.broadcast_to(operand, shape.tolist())


@exact("stablehlo.broadcast")
def broadcast(site: Site, operand: Array) -> Array:
    return np.broadcast_to(operand, (*site["broadcast_sizes"], *operand.shape))


@exact("stablehlo.reshape")
def reshape(site: Site, operand: Array) -> Array:
    return operand.reshape(site.shape)


@exact("stablehlo.dynamic_reshape")
def dynamic_reshape(site: Site, operand: Array, shape: Array) -> Array:
    if (shape < 0).any():  # NumPy would work out a size of -1
        raise Broken(f"`{site.node.name}` is given the shape {shape.tolist()}")
    return operand.reshape(shape.tolist())


@exact("stablehlo.transpose")
def transpose(site: Site, operand: Array) -> Array:
    return operand.transpose(site["permutation"])


@exact("stablehlo.reverse")
def reverse(site: Site, operand: Array) -> Array:
    return np.flip(operand, site["dimensions"])


@exact("stablehlo.concatenate")
def concatenate(site: Site, *inputs: Array) -> Array:
    return np.concatenate(inputs, site["dimension"])


@exact("stablehlo.slice")
def static_slice(site: Site, operand: Array) -> Array:
    return _sliced(site, operand, site["start_indices"], site["limit_indices"], site["strides"])


@exact("stablehlo.real_dynamic_slice")
def real_dynamic_slice(
    site: Site, operand: Array, starts: Array, limits: Array, strides: Array
) -> Array:
    return _sliced(site, operand, starts.tolist(), limits.tolist(), strides.tolist())


def _sliced(
    site: Site, operand: Array, starts: list[int], limits: list[int], strides: list[int]
) -> Array:
    for start, limit, size in zip(starts, limits, operand.shape, strict=True):
        if not 0 <= start <= limit <= size:
            raise site.refuse(f"it takes {start}:{limit} of a dimension of {size}")
    return operand[tuple(map(slice, starts, limits, strides))]


@exact("stablehlo.dynamic_slice")
def dynamic_slice(site: Site, operand: Array, *starts: Array) -> Array:
    return operand[_clamped_window(operand, starts, site["slice_sizes"])]


@exact("stablehlo.dynamic_update_slice")
def dynamic_update_slice(site: Site, operand: Array, update: Array, *starts: Array) -> Array:
    result = operand.copy()
    result[_clamped_window(operand, starts, update.shape)] = update
    return result


def _clamped_window(
    operand: Array, starts: Sequence[Array], sizes: Sequence[int]
) -> tuple[slice, ...]:
    window = []
    for start, size, whole in zip(starts, sizes, operand.shape, strict=True):
        first = min(max(int(start), 0), whole - size)
        window.append(slice(first, first + size))
    return tuple(window)


@exact("stablehlo.pad")
def pad(site: Site, operand: Array, value: Array) -> Array:
    low, high = site["edge_padding_low"], site["edge_padding_high"]
    return padded(operand, value, list(zip(low, high, strict=True)), site["interior_padding"])


@exact("stablehlo.dynamic_pad")
def dynamic_pad(
    site: Site, operand: Array, value: Array, low: Array, high: Array, interior: Array
) -> Array:
    return padded(operand, value, np.stack([low, high], 1).tolist(), interior.tolist())


def padded(
    operand: Array, value: Any, edges: Sequence[Sequence[int]], interior: Sequence[int]
) -> Array:
    """Pad each dimension at its two edges and between its elements. A negative edge cuts."""
    shape, placed, kept = [], [], []
    for size, (low, high), gap in zip(operand.shape, edges, interior, strict=True):
        spread = size + max(size - 1, 0) * gap
        before, after = max(low, 0), max(high, 0)
        shape.append(before + spread + after)
        placed.append(slice(before, before + spread, gap + 1))
        kept.append(slice(before - low, max(before + spread + high, 0)))
    result = np.full(shape, value, operand.dtype)
    result[tuple(placed)] = operand
    return np.asarray(result[tuple(kept)])


@computes("stablehlo.get_dimension_size")
def get_dimension_size(site: Site, operand: Array) -> Array:
    return np.array(operand.shape[site["dimension"]])


@exact("@shape_assertion")
def shape_assertion(site: Site, holds: Array, *sizes: Array) -> list[Array]:
    if not holds:
        message = site["error_message"]
        for at, size in enumerate(sizes):
            message = message.replace(f"{{{at}}}", str(size))
        raise Broken(f"the inputs fail a shape assertion of the program\n{message}")
    return []
