"""ONNX models, through torch-mlir's importer."""

from pathlib import Path

import onnx
from onnx.reference import ReferenceEvaluator
from torch_mlir import ir
from torch_mlir.dialects import torch as torch_dialect
from torch_mlir.extras import onnx_importer
from torch_mlir.passmanager import PassManager

from farm_runners.calls.nesting import leaves
from farm_runners.calls.outputs import save_reference
from farm_runners.frameworks import onnx_models
from farm_runners.protocol.outcomes import under_test

_TO_LINALG = (
    "builtin.module(torch-onnx-to-torch-backend-pipeline,"
    "torch-backend-to-linalg-on-tensors-backend-pipeline)"
)


def lower(
    program: str,
    entry: str,
    seed: int,
    dynamic: list[list[int]],
    form: str,
    output: str,
    opset: int | None = None,
) -> None:
    model = onnx_models.load(program, dynamic, opset)
    if form == "onnx":
        Path(output).write_bytes(model.SerializeToString())
        return
    model.graph.name = "main"
    context = ir.Context()
    torch_dialect.register_dialect(context)
    info = onnx_importer.ModelInfo(onnx.shape_inference.infer_shapes(model, data_prop=True))
    module = info.create_module(context=context).operation
    onnx_importer.NodeImporter.define_function(info.main_graph, module).import_all()
    module.verify()
    if form == "linalg":
        with under_test():
            PassManager.parse(_TO_LINALG, context).run(module)
    Path(output).write_text(module.get_asm(assume_verified=True))


def eager(program: str, entry: str, seed: int, output: str, opset: int | None = None) -> None:
    model = onnx_models.load(program, opset=opset)
    outputs = ReferenceEvaluator(model).run(None, onnx_models.feeds(model))
    named = zip(model.graph.output, outputs, strict=True)
    parts = []
    for declared, result in named:
        parts += leaves(result, f"`{declared.name}`")
    save_reference(output, [x for _, x in parts], [name for name, _ in parts])
