"""Exports a PyTorch program's calls as graphs that change nothing in place."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any

import torch
import torch.fx.experimental._config as shape_config
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from farm_runners.frameworks.torch_programs import Flat, Returning


def keeping_sizes_unknown(is_dynamic: bool) -> AbstractContextManager[None]:
    """Return a context in which torch.export can treat even a size of 0 or 1 as unknown."""
    patch: AbstractContextManager[None] = shape_config.patch(backed_size_oblivious=is_dynamic)
    return patch


def export(module: Any, inputs: Sequence[Any], dynamic: Sequence[Sequence[int]]) -> Any:
    # torch-mlir finds only the buffers that a state dict has, and most real models have others.
    for part in module.modules():
        part._non_persistent_buffers_set.clear()
    shapes = None
    if any(dynamic):
        by_input = [dict.fromkeys(dims, torch.export.Dim.DYNAMIC) for dims in dynamic]
        by_input += [{} for _ in range(len(inputs) - len(dynamic))]
        shapes = (tuple(by_input),)
    given = {"args": tuple(inputs), "dynamic_shapes": shapes}
    try:
        return torch.export.export(module, **given, strict=False)
    except GuardOnDataDependentSymNode:
        # Only Dynamo can follow a tensor's value into Python's `int` or `float`.
        with suppress(Exception):
            return torch.export.export(module, **given, strict=True)
        raise


def export_alone(load: Callable[[], Flat], dynamic: Sequence[Sequence[int]]) -> Any:
    """Export a program that is called once, with what it changes in place as further outputs.

    What it changes is found by a trial run of a second copy.
    """
    module = load()
    inputs = module.inputs()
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
