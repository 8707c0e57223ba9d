"""ONNX models, through torch-mlir's importer."""

from pathlib import Path

import onnx
from onnx.reference import ReferenceEvaluator
from torch_mlir import ir
from torch_mlir.dialects import torch as torch_dialect
from torch_mlir.extras import onnx_importer
from torch_mlir.passmanager import PassManager

from farm_runners.calls import dimensions
from farm_runners.calls.nesting import leaves
from farm_runners.calls.outputs import save_reference
from farm_runners.frameworks import onnx_models
from farm_runners.protocol.invocations import Invocation, InvocationData
from farm_runners.protocol.outcomes import Broken, under_test

_TO_LINALG = (
    "builtin.module(torch-onnx-to-torch-backend-pipeline,"
    "torch-backend-to-linalg-on-tensors-backend-pipeline)"
)


def lower(
    program: str,
    entry: str,
    seed: int,
    calls: InvocationData,
    keeps_state: bool,
    form: str,
    output: str,
    opset: int | None = None,
) -> None:
    invocations = Invocation.all_from(calls)
    if form == "onnx":
        model = onnx_models.outline(program, invocations, opset)
        if not onnx_models.fits_in_one_file(onnx_models.with_weights(model, program)):
            raise Broken(
                "a model past 2 GB cannot be converted for a target that reads ONNX\n"
                "Convert its file, and leave out `opset`."
            )
        Path(output).write_bytes(model.SerializeToString())
        return
    context = ir.Context()
    torch_dialect.register_dialect(context)
    module = None
    for name, alike in dimensions.by_function(invocations).items():
        model = onnx_models.outline(program, alike, opset)
        model.graph.name = name
        typed = onnx.shape_inference.infer_shapes(model, data_prop=True)
        info = onnx_importer.ModelInfo(onnx_models.with_weights(typed, program))
        if module is None:
            module = info.create_module(context=context).operation
        onnx_importer.NodeImporter.define_function(info.main_graph, module).import_all()
    assert module is not None
    module.verify()
    if form == "linalg":
        with under_test():
            PassManager.parse(_TO_LINALG, context).run(module)
    Path(output).write_text(module.get_asm(assume_verified=True))


def eager(
    program: str,
    entry: str,
    seed: int,
    calls: InvocationData,
    judged: list[int | None],
    output: str,
    opset: int | None = None,
) -> None:
    model = onnx_models.load(program, opset)
    evaluator = ReferenceEvaluator(model)
    for call in Invocation.all_from(calls):
        if call.number not in judged:
            continue
        outputs = evaluator.run(None, onnx_models.feeds(model, call.folder()))
        parts = []
        for declared, result in zip(model.graph.output, outputs, strict=True):
            parts += leaves(result, f"`{declared.name}`")
        save_reference(call.folder(output), [x for _, x in parts], [name for name, _ in parts])
