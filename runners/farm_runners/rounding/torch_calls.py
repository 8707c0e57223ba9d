"""One call of an ATen operation, which can be made again in f64 on other values."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from farm_runners.numbers import DType, carrier
from farm_runners.rounding.models import Function
from farm_runners.tensors import Array

_NESTS = (list, tuple)


class AtenCall:
    def __init__(self, operation: Any, args: Any, keywords: Any, written: list[Any]) -> None:
        self._operation, self._args, self._keywords = operation, args, keywords
        self.written = written  # the operands that it changes in place
        self.leaves = _leaves([args, list(keywords.values())])
        self.results: list[Any] = []  # those, and then the new tensors that it makes
        self._new: list[int] = []  # the places of the latter, among the tensors that it returns

    def run(self) -> Any:
        result = self._operation(*self._args, **self._keywords)
        storages = [tensor.untyped_storage() for tensor in tensors_in(self.leaves)]
        made = tensors_in(result)
        for at, tensor in enumerate(made):
            if not any(tensor.untyped_storage() is storage for storage in storages):
                self._new.append(at)
        self.results = [*self.written, *(made[at] for at in self._new)]
        return result

    @contextmanager
    def in_f64(self, places: Sequence[int], dtypes: Sequence[DType]) -> Iterator[Function]:
        """Give the call as a function from the leaves at `places` to its results."""
        usual = list(map(_widened, self.leaves))
        changed = [next(at for at, x in enumerate(self.leaves) if x is y) for y in self.written]
        carriers = list(map(carrier, dtypes))

        def function(arrays: list[Array]) -> list[Array]:
            leaves = list(usual)
            for at, array in zip(places, arrays, strict=True):
                leaves[at] = _as_argument(self.leaves[at], array, at in changed)
            args, values = _filled([self._args, list(self._keywords.values())], iter(leaves))
            result = self._operation(*args, **dict(zip(self._keywords, values, strict=True)))
            made = tensors_in(result)
            results = [*(leaves[at] for at in changed), *(made[at] for at in self._new)]
            pairs = zip(results, carriers, strict=True)
            return [x.numpy(force=True).astype(held, copy=False) for x, held in pairs]

        default = torch.get_default_dtype()
        torch.set_default_dtype(torch.float64)  # for floats that are made from integers
        try:
            yield function
        finally:
            torch.set_default_dtype(default)


def tensors_in(value: Any) -> list[Any]:
    if isinstance(value, torch.Tensor):
        return [value]
    return [leaf for leaf in _leaves(value) if isinstance(leaf, torch.Tensor)]


def _leaves(value: Any) -> list[Any]:
    if not isinstance(value, _NESTS):
        return [value]
    return [leaf for item in value for leaf in _leaves(item)]


def _filled(shape: Any, leaves: Any) -> Any:
    """Return nested lists like `shape`, with the next of `leaves` for each of its own."""
    return [_filled(item, leaves) if isinstance(item, _NESTS) else next(leaves) for item in shape]


def _widened(leaf: Any) -> Any:
    if isinstance(leaf, torch.dtype) and leaf.is_complex:
        return torch.complex128
    if isinstance(leaf, torch.dtype) and leaf.is_floating_point:
        return torch.float64
    return leaf


def _as_argument(leaf: Any, array: Array, is_written: bool) -> Any:
    if not isinstance(leaf, torch.Tensor) and not array.ndim:
        return leaf if array == leaf else array.item()
    if is_written or not array.flags.writeable:
        array = array.copy()
    return torch.from_numpy(array)
