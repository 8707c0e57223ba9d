"""PyTorch programs, through torch.export and torch-mlir."""

import re
from pathlib import Path
from typing import Any

import torch
import torch.fx.experimental._config as shape_config
from torch_mlir import fx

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


def warm() -> None:
    # The first export takes seconds. It stops before torch-mlir, whose threads no fork survives.
    sample = Flat(torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Softmax(-1)))
    torch.export.export(sample, (torch.ones(2, 2),)).run_decompositions(
        fx.get_decomposition_table()
    )


def lower(
    program: str, entry: str, seed: int, dynamic: list[list[int]], form: str, output: str
) -> None:
    shapes = None
    if any(dynamic):
        shapes = (tuple(dict.fromkeys(dims, torch.export.Dim.DYNAMIC) for dims in dynamic),)
    module, inputs = _module(program, entry, seed), tuple(map(_to_torch, tensors.load_inputs()))
    # torch.export would otherwise refuse to treat a size of 0 or 1 as unknown.
    with shape_config.patch(backed_size_oblivious=any(dynamic)):
        exported = torch.export.export(module, inputs, dynamic_shapes=shapes, strict=False)
        text = str(fx.export_and_import(exported, output_type=form))
    Path(output).write_text(_with_weights_inline(text) if form == "stablehlo" else text)


def eager(program: str, entry: str, seed: int, output: str) -> None:
    outputs = _module(program, entry, seed)(*map(_to_torch, tensors.load_inputs()))
    tensors.save_reference(output, [_to_numpy(value) for value in outputs])


def _with_weights_inline(text: str) -> str:
    """XLA does not read resources. Each is its alignment, in four bytes, and then the data."""
    module, _, resources = text.partition("\n{-#")
    data = dict(re.findall(r'^\s*(\S+): "0x[0-9A-F]{8}([0-9A-F]*)"', resources, re.MULTILINE))
    return re.sub(r"dense_resource<([^>]+)>", lambda use: f'dense<"0x{data[use[1]]}">', module)


def _module(program: str, entry: str, seed: int) -> Any:
    torch.manual_seed(seed)
    found = load_entry(program, entry, seed)
    return Flat(found() if isinstance(found, type) else found).eval()


def _to_torch(array: Array) -> Any:
    if tensors.dtype_name(array) == "bf16":
        return torch.from_numpy(array.view("int16")).view(torch.bfloat16)
    return torch.from_numpy(array)


def _to_numpy(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    if value.dtype == torch.bfloat16:
        return value.detach().view(torch.int16).numpy().view(tensors.numpy_dtype("bf16"))
    return value.numpy(force=True)
