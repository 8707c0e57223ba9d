"""What reductions, windows and scatters share: a body that combines two elements into one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from farm_runners.numbers import are_same, carrier
from farm_runners.references.evaluator.machine import Site
from farm_runners.references.evaluator.program import IrBody
from farm_runners.tensors import Array

_ACCUMULATIONS: dict[str, np.ufunc] = {"stablehlo.add": np.add, "stablehlo.multiply": np.multiply}
_COMMUTATIVE = (
    *_ACCUMULATIONS,
    *("stablehlo.maximum", "stablehlo.minimum", "stablehlo.and", "stablehlo.or", "stablehlo.xor"),
)


@dataclass(frozen=True)
class Combiner:
    """Applies such a body to whole arrays. Each side is a list, with an array for each input.

    A plain sum or product is one operation: it is not rounded term by term.
    """

    site: Site
    body: IrBody

    def __call__(self, lhs: Sequence[Array], rhs: Sequence[Array]) -> list[Array]:
        accumulate = _ACCUMULATIONS.get(self.only_operation())
        if accumulate:
            return [np.asarray(accumulate(lhs[0], rhs[0]))]
        return self.site.map(self.body, [*lhs, *rhs])

    def promote(self, arrays: Sequence[Array]) -> list[Array]:
        """Convert arrays to the body's dtypes, which may be wider than their own."""
        kinds = self.body.result_types
        return [x.astype(carrier(k.dtype), copy=False) for x, k in zip(arrays, kinds, strict=True)]

    def with_initial(self, initial: Sequence[Array], totals: Sequence[Array]) -> list[Array]:
        """Combine initial values with totals."""
        return self.with_initial_again(initial, self(initial, totals))

    def with_initial_again(self, initial: Sequence[Array], once: list[Array]) -> list[Array]:
        """Allow for an implementation that uses the initial values more than once."""
        twice = self(initial, once)
        if are_same(once, twice):
            return once
        if self.site.choose("how often it uses an initial value that is not an identity"):
            return twice
        return once

    def update(self, targets: list[Array], places: Array, updates: list[Array]) -> None:
        """Combine each update into the element at its place. All the arrays are flat."""
        name = self.only_operation()
        if name in _ACCUMULATIONS:
            _ACCUMULATIONS[name].at(targets[0], places, updates[0])
            return
        order = np.argsort(places, kind="stable")
        if name not in _COMMUTATIVE and (np.diff(places[order]) == 0).any():
            # Besides the order as written, try the greatest update last and then the least.
            way = self.site.choose("the order of updates to one element")
            if way:
                order = np.lexsort([*updates, places])
            if way == 2:
                order = order[::-1]
        for turn in _turns(places[order]):
            chosen = order[turn]
            at = places[chosen]
            combined = self([target[at] for target in targets], [x[chosen] for x in updates])
            for target, values in zip(targets, combined, strict=True):
                target[at] = values

    def only_operation(self) -> str:
        """Name the operation, if the body only applies one to its two arguments."""
        if len(self.body.nodes) != 1:
            return ""
        (node,) = self.body.nodes
        if sorted(node.operands) != self.body.arguments or node.results != self.body.results:
            return ""
        return node.name


def _turns(places: Array) -> list[Array]:
    """Split the indices of grouped places into the first of each group, the second, and so on."""
    indices = np.arange(places.size)
    is_first = np.diff(places, prepend=-1) != 0
    ranks = indices - np.maximum.accumulate(np.where(is_first, indices, 0))
    return np.split(np.argsort(ranks, kind="stable"), np.cumsum(np.bincount(ranks))[:-1])
