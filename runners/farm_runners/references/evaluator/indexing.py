"""Gathers and scatters. Both first work out, for each element, its index in the operand."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from farm_runners.references.evaluator.combining import Combiner
from farm_runners.references.evaluator.machine import Site
from farm_runners.references.evaluator.rules import computes, exact
from farm_runners.references.evaluator.shapes import place_dimensions
from farm_runners.tensors import Array

_FAR = 2**62  # an index that is out of any bounds, and to which an offset can still be added


@dataclass(frozen=True)
class _Addressing:
    """The dimension numbers of either operation. A `window` is what a gather calls a slice."""

    window_dims: list[int]  # of a gather's result, or of a scatter's updates
    dropped_dims: list[int]  # of the operand, in which a window has size 1 and no dimension
    operand_batching_dims: list[int]
    index_batching_dims: list[int]
    index_map: list[int]
    index_vector_dim: int

    def windowed_dims(self, rank: int) -> list[int]:
        """List the operand's dimensions that windows keep."""
        others = self.dropped_dims + self.operand_batching_dims
        return [axis for axis in range(rank) if axis not in others]

    def start_vectors(self, indices: Array) -> Array:
        """Return the start indices as int64, with each vector along the last dimension."""
        if indices.dtype == np.uint64:
            indices = np.minimum(indices, _FAR)
        indices = np.clip(indices.astype(np.int64), -_FAR, _FAR)
        if self.index_vector_dim == indices.ndim:
            return indices[..., None]
        return np.moveaxis(indices, self.index_vector_dim, -1)

    def operand_indices(self, starts: Array, sizes: Sequence[int]) -> list[Array]:
        """Return each element's index along each dimension of the operand, for windows of `sizes`.

        The arrays are in the shape of the gather's result, or of the scatter's updates.
        """
        rank = starts.ndim - 1 + len(self.window_dims)
        batch_dims = [axis for axis in range(rank) if axis not in self.window_dims]
        indices = [np.zeros((), np.int64)] * len(sizes)
        for at, axis in enumerate(self.index_map):
            indices[axis] = place_dimensions(starts[..., at], batch_dims, rank)
        for axis, own in zip(self.operand_batching_dims, self.index_batching_dims, strict=True):
            at = own if own < self.index_vector_dim else own - 1
            indices[axis] = place_dimensions(np.arange(starts.shape[at]), [batch_dims[at]], rank)
        shape = list(place_dimensions(np.empty(starts.shape[:-1], bool), batch_dims, rank).shape)
        for axis, place in zip(self.windowed_dims(len(sizes)), self.window_dims, strict=True):
            indices[axis] = indices[axis] + place_dimensions(np.arange(sizes[axis]), [place], rank)
            shape[place] = sizes[axis]
        return [np.broadcast_to(index, shape) for index in indices]


@exact("stablehlo.gather")
def gather(site: Site, operand: Array, indices: Array) -> Array:
    return dynamic_gather(site, operand, indices, np.array(site["slice_sizes"], np.int64))


@exact("stablehlo.dynamic_gather")
def dynamic_gather(site: Site, operand: Array, indices: Array, slice_sizes: Array) -> Array:
    numbers = site["dimension_numbers"]
    addressing = _Addressing(
        numbers.offset_dims,
        numbers.collapsed_slice_dims,
        numbers.operand_batching_dims,
        numbers.start_indices_batching_dims,
        numbers.start_index_map,
        numbers.index_vector_dim,
    )
    sizes = slice_sizes.tolist()
    last = np.array([operand.shape[axis] - sizes[axis] for axis in addressing.index_map], np.int64)
    starts = np.clip(addressing.start_vectors(indices), 0, last)
    _check_sorted(site, addressing, starts)
    if not operand.ndim:
        return np.broadcast_to(operand, starts.shape[:-1])
    places = addressing.operand_indices(starts, sizes)
    if places[0].size and 0 in sizes:
        raise site.refuse("it takes elements from an empty slice")
    return np.asarray(operand[tuple(places)])


@computes("stablehlo.scatter")
def scatter(site: Site, *operands: Array) -> list[Array]:
    count = len(operands) // 2
    combine = Combiner(site, site.bodies[0])
    inputs, updates = combine.promote(operands[:count]), combine.promote(operands[count + 1 :])
    numbers = site["scatter_dimension_numbers"]
    addressing = _Addressing(
        numbers.update_window_dims,
        numbers.inserted_window_dims,
        numbers.input_batching_dims,
        numbers.scatter_indices_batching_dims,
        numbers.scattered_dims_to_operand_dims,
        numbers.index_vector_dim,
    )
    shape = inputs[0].shape
    sizes = [1] * len(shape)
    for axis, own in zip(addressing.windowed_dims(len(shape)), addressing.window_dims, strict=True):
        sizes[axis] = updates[0].shape[own]
    starts = addressing.start_vectors(operands[count])
    _check_sorted(site, addressing, starts)

    places = np.zeros(updates[0].shape, np.int64)
    is_inside = np.ones(updates[0].shape, bool)
    for index, size in zip(addressing.operand_indices(starts, sizes), shape, strict=True):
        is_inside &= (index >= 0) & (index < size)
        places = places * size + index
    places = np.asarray(places)[is_inside]
    if site.get("unique_indices") and np.unique(places).size < places.size:
        raise site.refuse("it is undefined, since it has `unique_indices` and they are not unique")
    results = [x.flatten() for x in inputs]
    combine.update(results, places, [x[is_inside] for x in updates])
    return [x.reshape(shape) for x in results]


def _check_sorted(site: Site, addressing: _Addressing, starts: Array) -> None:
    """Refuse start indices that are said to be sorted, and are not within one of their batches."""
    if not site.get("indices_are_sorted") or not starts.size:
        return
    vector_dim = addressing.index_vector_dim
    batching = [own if own < vector_dim else own - 1 for own in addressing.index_batching_dims]
    starts = np.moveaxis(starts, batching, range(len(batching)))
    starts = starts.reshape(*starts.shape[: len(batching)], -1, starts.shape[-1])
    steps = np.diff(starts[..., np.argsort(addressing.index_map)], axis=-2)
    first_changes = np.take_along_axis(steps, (steps != 0).argmax(-1, keepdims=True), -1)
    if (first_changes < 0).any():
        raise site.refuse("it is undefined, since it has `indices_are_sorted` and they are not")
