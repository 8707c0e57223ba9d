"""Sorting by any comparator, and the greatest elements."""

from collections.abc import Iterator, Sequence

import numpy as np

from farm_runners.numbers import total_order
from farm_runners.references.evaluator.machine import Site
from farm_runners.references.evaluator.rules import exact
from farm_runners.tensors import Array


@exact("stablehlo.sort")
def sort(site: Site, *inputs: Array) -> list[Array]:
    axis = site.get("dimension", -1)
    rows = [np.moveaxis(x, axis, -1) for x in inputs]
    order = _sorted_order(site, rows, ties_reversed=False)
    has_ties = _check_order(site, rows, order)
    is_open = has_ties and not site.get("is_stable")
    if is_open and site.choose("the order of equal elements", is_permutation=True):
        order = _sorted_order(site, rows, ties_reversed=True)
    return [np.moveaxis(np.take_along_axis(x, order, -1), -1, axis) for x in rows]


def _is_less(site: Site, rows: Sequence[Array], lhs: Array, rhs: Array) -> Array:
    """Apply the comparator to the elements at two arrays of indices."""
    arguments = []
    for x in rows:
        arguments += [np.take_along_axis(x, lhs, -1), np.take_along_axis(x, rhs, -1)]
    return site.map(site.bodies[0], arguments)[0]


def _sorted_order(site: Site, rows: Sequence[Array], ties_reversed: bool) -> Array:
    """Return the indices that sort each row. A sorting network compares many pairs at once."""
    shape = rows[0].shape
    order = np.broadcast_to(np.arange(shape[-1]), shape).copy()
    for low, high in _bitonic_network(shape[-1]):
        earlier = np.minimum(order[..., low], order[..., high])
        later = np.maximum(order[..., low], order[..., high])
        if ties_reversed:
            earlier, later = later, earlier
        overtakes = _is_less(site, rows, later, earlier)
        order[..., low] = np.where(overtakes, later, earlier)
        order[..., high] = np.where(overtakes, earlier, later)
    return order


def _bitonic_network(size: int) -> Iterator[tuple[Array, Array]]:
    """Yield each stage's pairs of places. The lesser of a pair always goes to the first."""
    places = np.arange(size)
    for level in range(max(size - 1, 0).bit_length()):
        mirror = 2 ** (level + 1) - 1
        for mask in (mirror, *(2**bit for bit in reversed(range(level)))):
            partners = places ^ mask
            is_low = (places < partners) & (partners < size)
            yield places[is_low], partners[is_low]


def _check_order(site: Site, rows: Sequence[Array], order: Array) -> bool:
    """Refuse a comparator that is seen not to order the elements. Returns whether any are tied."""
    before, after = order[..., :-1], order[..., 1:]
    rises, falls = _is_less(site, rows, before, after), _is_less(site, rows, after, before)
    is_tied = rises == falls
    # Ties must be transitive. Under a plain `<` they are not, since a NaN ties with everything.
    run_starts = np.maximum.accumulate(np.where(is_tied, 0, np.arange(1, order.shape[-1])), -1)
    first = np.take_along_axis(order, run_starts, -1)
    is_untied = _is_less(site, rows, first, after) != _is_less(site, rows, after, first)
    if (falls & ~rises).any() or (is_tied & is_untied).any():
        raise site.refuse("its comparator does not put these elements in any one order")
    return bool(is_tied.any())


@exact("chlo.top_k")
def top_k(site: Site, operand: Array) -> list[Array]:
    return dynamic_top_k(site, operand, np.array(site["k"]))


@exact("@mhlo.topk")
def exported_top_k(site: Site, operand: Array) -> list[Array]:
    return dynamic_top_k(site, operand, np.array(site["mhlo.attributes"]["k"]))


@exact("@stablehlo.dynamic_top_k")
def dynamic_top_k(site: Site, operand: Array, k: Array) -> list[Array]:
    """Return the greatest elements of each row and their indices. Of equals, the first is first."""
    keys = total_order(operand) if operand.dtype.kind == "f" else operand
    indices = np.argsort(~keys, axis=-1, kind="stable")[..., : int(k)]
    return [np.take_along_axis(operand, indices, -1), indices.astype(np.int32)]
