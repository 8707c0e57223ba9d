"""Carries torch's tensors to files and back, with their strides and the memory that they share."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import torch

from farm_runners import tensors
from farm_runners.calls import traits
from farm_runners.calls.traits import Traits
from farm_runners.protocol.dtypes import DTYPE_NAMES, EXTENDED, FOUR_BIT
from farm_runners.protocol.outcomes import Broken
from farm_runners.tensors import Array

_ALIGNMENT = 64  # of torch's own allocations


def traits_of(given: Sequence[Any]) -> list[Traits]:
    sharers: dict[int, list[Any]] = {}
    for at, tensor in enumerate(given):
        _require_plain(tensor, at)
        sharers.setdefault(id(tensor.untyped_storage()), []).append(tensor)
    found = []
    for tensor in given:
        storage = id(tensor.untyped_storage())
        # What lies before the first of them is dropped, but for their alignment.
        start = min(each.storage_offset() * each.itemsize for each in sharers[storage])
        offset = tensor.storage_offset() - (start - start % _ALIGNMENT) // tensor.itemsize
        dense = torch.empty(tensor.shape, device="meta").stride()
        if len(sharers[storage]) == 1 and (tensor.stride(), offset) == (dense, 0):
            found.append(Traits(requires_grad=tensor.requires_grad))
        else:
            number = list(sharers).index(storage)
            found.append(Traits(number, tensor.stride(), offset, tensor.requires_grad))
    return found


def _require_plain(tensor: Any, at: int) -> None:
    kinds = {
        f"a {type(tensor).__name__}": type(tensor) not in (torch.Tensor, torch.nn.Parameter),
        "nested": tensor.is_nested,
        "sparse": tensor.layout != torch.strided,
        "quantised": tensor.is_quantized,
        "a lazy conjugate or negation": tensor.is_conj() or tensor.is_neg(),
    }
    for kind, is_so in kinds.items():
        if is_so:
            raise Broken(
                f"input {at} is {kind}, which cannot be passed at run time\n"
                "Make it in the program, from plain tensors."
            )


def load(folder: str, device: str = "cpu") -> tuple[Any, ...]:
    """Return the inputs in a folder as they were given."""
    arrays, described = list(tensors.load_inputs(folder=folder)), traits.load(folder)
    memory = {n: to_torch(raw).to(device) for n, raw in traits.storages(arrays, described).items()}

    @cache
    def base(storage: int, dtype: Any) -> Any:  # one for all its views, as compilers look for that
        return memory[storage].view(dtype)

    inputs = []
    for array, each in zip(arrays, described, strict=True):
        tensor = to_torch(array)
        if each.storage is None:
            tensor = tensor.to(device)
        else:
            whole = base(each.storage, tensor.dtype)
            tensor = whole.as_strided(array.shape, each.strides, each.offset)
        inputs.append(tensor.requires_grad_(each.requires_grad))
    return tuple(inputs)


def bytes_of(tensor: Any) -> Any:
    flat = tensor.detach().contiguous().reshape(-1)
    # A tensor of one element or none counts as contiguous with any stride, which `view` refuses.
    return flat.as_strided(flat.shape, (1,)).view(torch.uint8)


def to_torch(array: Array) -> Any:
    name = tensors.dtype_name(array)
    if name in FOUR_BIT:
        raise Broken(f"torch has no tensors of {name}")
    if name in EXTENDED:
        return torch.from_numpy(tensors.bits(array)).view(getattr(torch, array.dtype.name))
    return torch.from_numpy(array)


def to_numpy(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    name = DTYPE_NAMES.get(str(value.dtype).removeprefix("torch."), "")
    if name in EXTENDED:
        raw = bytes_of(value.cpu()).numpy()
        return raw.view(tensors.numpy_dtype(name)).reshape(value.shape)
    return value.numpy(force=True)
