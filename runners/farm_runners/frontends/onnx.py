"""ONNX models, through torch-mlir's importer."""

from pathlib import Path
from typing import Any

import onnx
from onnx.reference import ReferenceEvaluator
from torch_mlir import ir
from torch_mlir.dialects import torch as torch_dialect
from torch_mlir.extras import onnx_importer

from farm_runners import tensors
from farm_runners.protocol.outcomes import Broken
from farm_runners.tensors import Array


def lower(
    program: str, entry: str, seed: int, dynamic: list[list[int]], form: str, output: str
) -> None:
    model = _load(program)
    model.graph.name = "main"
    for value, dims in zip(_arguments(model), dynamic, strict=True):
        for dim in dims:
            value.type.tensor_type.shape.dim[dim].dim_param = f"{value.name}_{dim}"
    context = ir.Context()
    torch_dialect.register_dialect(context)
    info = onnx_importer.ModelInfo(onnx.shape_inference.infer_shapes(model, data_prop=True))
    module = info.create_module(context=context).operation
    onnx_importer.NodeImporter.define_function(info.main_graph, module).import_all()
    module.verify()
    Path(output).write_text(module.get_asm(assume_verified=True))


def eager(program: str, entry: str, seed: int, output: str) -> None:
    model = _load(program)
    feeds = {
        value.name: x for value, x in zip(_arguments(model), tensors.load_inputs(), strict=True)
    }
    tensors.save_reference(output, tensors.flatten(ReferenceEvaluator(model).run(None, feeds)))


def _load(program: str) -> Any:
    try:
        return onnx.load(program)
    except Exception as error:
        raise Broken(f"the program is no ONNX model: {error}") from error


def _arguments(model: Any) -> list[Any]:
    constants = {initializer.name for initializer in model.graph.initializer}
    arguments = [value for value in model.graph.input if value.name not in constants]
    inputs = list(tensors.load_inputs(mapped=True))
    if len(arguments) != len(inputs):
        raise Broken(f"the model takes {len(arguments)} inputs, and the case has {len(inputs)}")
    for value, array in zip(arguments, inputs, strict=True):
        # The evaluator takes anything, so the runtime's refusal would be blamed on the compiler.
        if not _fits(value.type.tensor_type, array):
            wanted = onnx.helper.printable_value_info(value)
            raise Broken(f"the model takes {wanted}, not {tensors.describe(array)}")
    return arguments


def _fits(kind: Any, array: Array) -> bool:
    sizes = [dim.dim_value if dim.HasField("dim_value") else -1 for dim in kind.shape.dim]
    if not kind.HasField("shape"):
        sizes = [-1] * array.ndim
    return (
        kind.elem_type == onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        and len(sizes) == array.ndim
        and all(size < 0 or size == given for size, given in zip(sizes, array.shape, strict=True))
    )
