"""PyTorch programs, through torch.export and torch-mlir."""

import re
from pathlib import Path
from typing import Any

import torch
import torch.fx.experimental._config as shape_config
from torch_mlir import fx

from farm_runners import tensors, warmup
from farm_runners.torch_programs import (
    Flat,
    Returning,
    call_watched,
    load_inputs,
    load_module,
    to_numpy,
)

_OUTPUT_TYPES = {"linalg": "linalg-on-tensors"}


def warm() -> None:
    # The first export takes seconds. It stops before torch-mlir, whose threads no fork survives.
    sample = Flat(torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Softmax(-1)))
    torch.export.export(sample, (torch.ones(2, 2),)).run_decompositions(
        fx.get_decomposition_table()
    )
    warmup.load("torch_mlir.dialects.builtin")


def lower(
    program: str,
    entry: str,
    seed: int,
    dynamic: list[list[int]],
    form: str,
    output: str,
    training: bool = False,
) -> None:
    shapes = None
    if any(dynamic):
        shapes = (tuple(dict.fromkeys(dims, torch.export.Dim.DYNAMIC) for dims in dynamic),)
    module, inputs = load_module(program, entry, seed, training), load_inputs()
    # torch.export would otherwise refuse to treat a size of 0 or 1 as unknown.
    with shape_config.patch(backed_size_oblivious=any(dynamic)):
        exported = torch.export.export(module, inputs, dynamic_shapes=shapes, strict=False)
        if training or _may_change_state(exported):
            trial = load_module(program, entry, seed, training)
            if changed := list(call_watched(trial, trial, load_inputs())[1]):
                module = Returning(module, changed)
                exported = torch.export.export(module, inputs, dynamic_shapes=shapes, strict=False)
        text = str(fx.export_and_import(exported, output_type=_OUTPUT_TYPES.get(form, form)))
    Path(output).write_text(_with_weights_inline(text) if form == "stablehlo" else text)


def eager(program: str, entry: str, seed: int, output: str, training: bool = False) -> None:
    module = load_module(program, entry, seed, training)
    outputs, changed = call_watched(module, module, load_inputs())
    tensors.save_reference(output, [to_numpy(value) for value in (*outputs, *changed.values())])


def _may_change_state(exported: Any) -> bool:
    graphs = (part.graph for part in exported.graph_module.modules() if hasattr(part, "graph"))
    schemas = (getattr(node.target, "_schema", None) for graph in graphs for node in graph.nodes)
    return bool(exported.graph_signature.buffers) or any(s and s.is_mutable for s in schemas)


def _with_weights_inline(text: str) -> str:
    """XLA does not read resources. Each is its alignment, in four bytes, and then the data."""
    module, _, resources = text.partition("\n{-#")
    data = dict(re.findall(r'^\s*(\S+): "0x[0-9A-F]{8}([0-9A-F]*)"', resources, re.MULTILINE))
    return re.sub(r"dense_resource<([^>]+)>", lambda use: f'dense<"0x{data[use[1]]}">', module)
