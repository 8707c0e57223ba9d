"""Outlines of ONNX models, and of the archives that `torch.export.save` writes."""

from typing import Any

from farm_runners.frontends.outlines import Argument, Outline
from farm_runners.protocol.dtypes import DTYPE_NAMES


def outline_of_onnx(file: str) -> Outline:
    import onnx

    graph = onnx.load(file, load_external_data=False).graph
    if not graph.output:  # protobuf reads many other files as an empty model
        raise ValueError("it has no graph with an output")
    constants = {initializer.name for initializer in graph.initializer}
    arguments: list[Argument] = []
    for value in graph.input:
        if value.name in constants:
            continue
        kind = value.type.tensor_type
        dtype = None
        if kind.elem_type and kind.HasField("shape"):
            dtype = DTYPE_NAMES.get(onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type).name)
        if dtype:
            arguments.append({"shape": list(map(_onnx_size, kind.shape.dim)), "dtype": dtype})
        else:
            arguments.append({"type": onnx.helper.printable_value_info(value)})
    return {"functions": {"main": arguments}}


def _onnx_size(dim: Any) -> int | None:
    return dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else None


def outline_of_archive(file: str) -> Outline:
    """Outline an exported program. Integers keep the range of its example, as they may index."""
    import torch
    from torch.export.graph_signature import ConstantArgument, InputKind
    from torch.utils import _pytree

    with open(file, "rb") as opened:
        exported = torch.export.load(opened)
    specs = exported.graph_signature.input_specs
    taken = [spec.arg for spec in specs if spec.kind == InputKind.USER_INPUT]
    examples = _pytree.tree_leaves(exported.example_inputs or ())
    traced = {node.name: node.meta.get("val") for node in exported.graph.nodes}
    arguments = []
    for at, argument in enumerate(taken):
        if not isinstance(argument, ConstantArgument):
            example = examples[at] if len(examples) == len(taken) else None
            arguments.append(_torch_argument(traced[argument.name], example))
    return {"functions": {"main": arguments}}


def _torch_argument(traced: Any, example: Any) -> Argument:
    dtype = DTYPE_NAMES.get(str(getattr(traced, "dtype", "")).removeprefix("torch."))
    if not dtype:
        return {"type": type(traced).__name__}
    dynamic = [dim for dim, size in enumerate(traced.shape) if not isinstance(size, int)]
    argument: Argument = {"dtype": dtype, "dynamic": dynamic}
    if example is None:
        return argument | {"shape": [n if isinstance(n, int) else None for n in traced.shape]}
    if "i" in dtype and dtype != "i1" and example.numel():
        argument["range"] = [example.min().item(), example.max().item()]
    return argument | {"shape": list(example.shape)}
