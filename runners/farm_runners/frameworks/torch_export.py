"""Exports a PyTorch program's calls as graphs that change nothing in place."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from functools import cache
from typing import Any

import torch
import torch.fx.experimental._config as shape_config
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from farm_runners.calls import dimensions
from farm_runners.frameworks import torch_autograd
from farm_runners.frameworks.torch_programs import Flat, Returning
from farm_runners.protocol.invocations import Invocation


def keeping_sizes_unknown(is_dynamic: bool) -> AbstractContextManager[None]:
    """Return a context in which torch.export can treat even a size of 0 or 1 as unknown."""
    patch: AbstractContextManager[None] = shape_config.patch(backed_size_oblivious=is_dynamic)
    return patch


def unknown_sizes(module: Flat, calls: Sequence[Invocation]) -> list[dict[int, Any]]:
    """Return torch.export's dynamic dimensions for each input of one function's calls."""
    by_input: list[dict[int, Any]] = [{} for _ in module.inputs()]
    named = cache(_named_dim)
    for (at, dim), unknown in dimensions.unknowns(calls).items():
        by_input[at][dim] = named(unknown) if unknown.is_stated else torch.export.Dim.DYNAMIC
    if any(by_input):  # A cotangent's sizes follow from the others.
        for at, cotangent in list(enumerate(module.inputs()))[len(by_input) - module.cotangents :]:
            by_input[at] = dict.fromkeys(range(cotangent.ndim), torch.export.Dim.AUTO)
    return by_input


def _named_dim(unknown: dimensions.Unknown) -> Any:
    step = unknown.multiple_of
    least = None if unknown.least is None else math.ceil(unknown.least / step)
    most = None if unknown.most is None else unknown.most // step
    dim = torch.export.Dim(unknown.name, min=least, max=most)
    return dim if step == 1 else step * dim


def export(
    module: Flat | Returning,
    inputs: Sequence[Any],
    dynamic: list[dict[int, Any]],
    others: Sequence[Flat] = (),
) -> Any:
    """Export a call. `others` are the further calls that the graph is to serve."""
    # torch-mlir finds only the buffers that a state dict has, and most real models have others.
    for part in module.modules():
        part._non_persistent_buffers_set.clear()
    shapes = None
    if any(dynamic):
        shapes = ((*dynamic, *({} for _ in inputs[len(dynamic) :])),)
    given = {"args": tuple(inputs), "dynamic_shapes": shapes}
    try:
        with torch_autograd.StoppingAtAutograd():
            return torch.export.export(module, **given, strict=False)
    except torch_autograd.Differentiates:
        flat = module.module if isinstance(module, Returning) else module
        torch_autograd.replace_by_graph(flat, others)
        return torch.export.export(module, **given, strict=False)
    except GuardOnDataDependentSymNode:
        # Only Dynamo can follow a tensor's value into Python's `int` or `float`.
        with suppress(Exception):
            return torch.export.export(module, **given, strict=True)
        raise


def export_alone(load: Callable[[], Flat]) -> Any:
    """Export a program that is called once, with what it changes in place as further outputs.

    What it changes is found by a trial run of a second copy.
    """
    module = load()
    inputs, dynamic = module.inputs(), unknown_sizes(module, [module.call])
    exported = export(module, inputs, dynamic)
    if module.training or _may_change_state(exported):
        trial = load()
        _, changed = trial.watched(trial.inputs())
        if changed:
            return export(Returning(module, list(changed)), inputs, dynamic)
    return exported


def _may_change_state(exported: Any) -> bool:
    graphs = (part.graph for part in exported.graph_module.modules() if hasattr(part, "graph"))
    schemas = (getattr(node.target, "_schema", None) for graph in graphs for node in graph.nodes)
    return bool(exported.graph_signature.buffers) or any(s and s.is_mutable for s in schemas)
