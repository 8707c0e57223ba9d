"""A suite's PyTorch program as a module, and its tensors as NumPy's."""

from typing import Any

import torch

from farm_runners import tensors
from farm_runners.programs import load_entry
from farm_runners.tensors import Array

torch.set_num_threads(1)  # safe to fork, and sums do not depend on the host's cores


class Flat(torch.nn.Module):  # type: ignore[misc]
    """A function or module, with its outputs in the farm's order."""

    def __init__(self, inner: Any) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, *inputs: Any) -> tuple[Any, ...]:
        return tuple(tensors.flatten(self.inner(*inputs)))


def load_module(program: str, entry: str, seed: int) -> Any:
    torch.manual_seed(seed)
    found = load_entry(program, entry, seed)
    return Flat(found() if isinstance(found, type) else found).eval()


def load_inputs() -> tuple[Any, ...]:
    return tuple(map(_to_torch, tensors.load_inputs()))


def _to_torch(array: Array) -> Any:
    if tensors.dtype_name(array) == "bf16":
        return torch.from_numpy(array.view("int16")).view(torch.bfloat16)
    return torch.from_numpy(array)


def to_numpy(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    if value.dtype == torch.bfloat16:
        return value.detach().cpu().view(torch.int16).numpy().view(tensors.numpy_dtype("bf16"))
    return value.numpy(force=True)
