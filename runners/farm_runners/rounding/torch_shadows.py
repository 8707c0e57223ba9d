"""Keeps the runs of torch's tensors beside their storage, so that views and writes need no care."""

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from farm_runners import tensors
from farm_runners.frameworks.torch_inputs import to_numpy
from farm_runners.numbers import DType, carrier
from farm_runners.protocol.dtypes import DTYPE_NAMES
from farm_runners.rounding.ensemble import Ensemble, Underivable
from farm_runners.rounding.shaker import Shaker
from farm_runners.tensors import Array


def dtype_of(tensor: Any) -> DType:
    name = str(tensor.dtype).removeprefix("torch.")
    if name not in DTYPE_NAMES:
        raise Underivable(f"it has a tensor of {name}")
    return tensors.numpy_dtype(DTYPE_NAMES[name])


class Shadows:
    """For each storage that holds a rounded value, a flat ensemble of all its elements.

    A tensor with no shadow has no error, and its own values are the true ones.
    """

    def __init__(self, shaker: Shaker) -> None:
        self._shaker = shaker
        self._shadows = weakref.WeakKeyDictionary[Any, tuple[Any, Ensemble]]()

    def has(self, tensor: Any) -> bool:
        return tensor.untyped_storage() in self._shadows

    def read(self, tensor: Any) -> Ensemble:
        if not self.has(tensor) or not tensor.numel():
            return self._shaker.given(to_numpy(tensor))
        flat = self._shadow_of(tensor)
        view_of, is_conjugate, is_negated = _viewer(tensor), tensor.is_conj(), tensor.is_neg()

        def seen(array: Array) -> Array:
            view = view_of(array)
            if is_conjugate:
                view = np.asarray(view.conj())
            return np.asarray(-view) if is_negated else view

        runs = {run: seen(array) for run, array in flat.runs.items() if self._shaker.is_live(run)}
        return Ensemble(seen(flat.truth), runs, flat.roundings)

    def write(self, tensor: Any, value: Ensemble) -> None:
        """Give a tensor its runs. The rest of its storage keeps those that it has."""
        if not tensor.numel():
            return
        if tensor.is_conj() or tensor.is_neg():
            raise Underivable("it writes to a conjugate view")
        storage = tensor.untyped_storage()
        if tensor.is_contiguous() and tensor.nbytes == storage.nbytes():
            runs = {run: _flat(array) for run, array in value.runs.items()}
            whole = Ensemble(_flat(value.truth), runs, value.roundings)
            self._shadows[storage] = tensor.dtype, whole
            return
        if not self.has(tensor):
            everything = torch.empty(0, dtype=tensor.dtype).set_(storage)
            held = to_numpy(everything).astype(carrier(dtype_of(tensor)))
            self._shadows[storage] = tensor.dtype, Ensemble(held)
        flat = self._shadow_of(tensor)
        live = filter(self._shaker.is_live, flat.runs | value.runs)
        runs = {run: flat.runs[run] if run in flat.runs else flat.truth.copy() for run in live}
        view_of = _viewer(tensor)
        for run, array in runs.items():
            view_of(array)[...] = value.of(run)
        view_of(flat.truth)[...] = value.truth
        whole = Ensemble(flat.truth, runs, max(flat.roundings, value.roundings))
        self._shadows[storage] = self._shadows[storage][0], whole

    def _shadow_of(self, tensor: Any) -> Ensemble:
        dtype, flat = self._shadows[tensor.untyped_storage()]
        if dtype.to_real() != tensor.dtype.to_real():
            raise Underivable("it reads the bits of a rounded value")
        return flat


def _flat(array: Array) -> Array:
    return np.ascontiguousarray(array).reshape(-1)


def _viewer(tensor: Any) -> Callable[[Array], Array]:
    """Return a function that views a flat array as the tensor views its storage."""
    held = carrier(dtype_of(tensor))
    shape = tuple(tensor.shape)
    strides = [stride * held.itemsize for stride in tensor.stride()]
    offset = tensor.storage_offset() * held.itemsize
    return lambda flat: np.ndarray(shape, held, flat, offset, strides)
