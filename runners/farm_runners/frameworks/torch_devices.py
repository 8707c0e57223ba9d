"""Puts a torch program that was written for the CPU on another device."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch


@contextmanager
def everything_on(device: str) -> Iterator[None]:
    """Move every tensor of this process to a device, and make new ones there, for a block.

    A program is loaded on the CPU, where its seed gives it the same weights as its reference's. It
    may keep tensors anywhere: in globals, closures, plain attributes or its helpers. `Module.to`
    would miss all of those. They are put back, since a worker's next step shares the helpers.
    """
    if device == "cpu":
        yield
        return
    gc.collect()
    kinds = (torch.Tensor, torch.nn.Parameter)
    held = [each for each in gc.get_objects() if type(each) in kinds and each.is_cpu]
    storages: dict[int, Any] = {}
    pairs = [(tensor, _copy_to(device, tensor, storages)) for tensor in held]
    _swap(pairs)
    try:
        with torch.device(device):
            yield
    finally:
        _swap(pairs)


def _copy_to(device: str, tensor: Any, storages: dict[int, Any]) -> Any:
    """Copy a tensor. The copies of tensors that share a storage share one too, from `storages`."""
    if tensor.layout != torch.strided or tensor.is_quantized or tensor.is_conj() or tensor.is_neg():
        return tensor.detach().to(device).requires_grad_(tensor.requires_grad)
    storage = tensor.untyped_storage()
    if storage.data_ptr() not in storages:
        whole = torch.empty(0, dtype=torch.uint8).set_(storage)
        storages[storage.data_ptr()] = whole.to(device).untyped_storage()
    copy = torch.empty(0, dtype=tensor.dtype, device=device)
    copy.set_(storages[storage.data_ptr()], tensor.storage_offset(), tensor.shape, tensor.stride())
    return copy.requires_grad_(tensor.requires_grad)


def _swap(pairs: list[tuple[Any, Any]]) -> None:
    for tensor, other in pairs:
        # `torch.utils.swap_tensors` refuses the base of a view, and whatever Dynamo has seen.
        torch._C._swap_tensor_impl(tensor, other)
