"""An ONNX model as its nodes."""

import re
from typing import Any

import onnx
from onnx import helper
from onnx.reference import ReferenceEvaluator

from farm_runners.frameworks import onnx_models
from farm_runners.graphs.steps import Steps, Trace, Values
from farm_runners.protocol.graph import CUT, Graph, Operation
from farm_runners.protocol.invocations import Invocation, InvocationData


def _traced(
    program: str, entry: str, seed: int, calls: InvocationData, opset: int | None = None
) -> Trace:
    model = onnx_models.load(program, opset=opset)
    graph = model.graph
    inputs = [value.name for value in onnx_models.arguments(model)]
    operations = [Operation("weight", [], [x.name], is_helper=True) for x in graph.initializer]
    known = {*inputs, *(x.name for x in graph.initializer)}
    for number, node in enumerate(graph.node):
        facts = {fact.key: fact.value for fact in node.metadata_props}
        frames = re.findall(
            r'File "(.*?)", line (\d+)', facts.get("pkg.torch.onnx.stack_trace", "")
        )
        operations.append(
            Operation(
                node.op_type,
                [name for name in dict.fromkeys(_used(node)) if name in known],
                list(filter(None, node.output)),
                [*(":".join(frame) for frame in frames[-1:]), f"{program}, node {number}"],
                node.name,
                is_helper=node.op_type == "Constant",
            )
        )
        known.update(filter(None, node.output))
    code = [*graph.initializer, *graph.node]
    outputs = [value.name for value in graph.output]
    empty = helper.make_model(
        helper.make_graph([], "main", [], []),
        opset_imports=model.opset_import,
        functions=model.functions,
        ir_version=max(model.ir_version, 4),  # from which a weight need not be an input too
    )
    unknown = dict(zip(inputs, map(list, Invocation.all_from(calls)[-1].dynamic), strict=True))
    return Trace(Graph(inputs, operations, outputs, unknown), code, empty)


def _used(node: Any) -> list[str]:
    """Return the names that a node reads, including those that its subgraphs read."""
    inner = [each for attribute in node.attribute for each in attribute.g.node]
    return [*node.input, *(name for each in inner for name in _used(each))]


def _model(trace: Trace, operations: list[int], inputs: list[Any], outputs: list[Any]) -> Any:
    model = onnx.ModelProto()
    model.CopyFrom(trace.context)
    for at in operations:
        part = trace.code[at]
        if isinstance(part, onnx.TensorProto):
            model.graph.initializer.append(part)
        else:
            model.graph.node.append(part)
    model.graph.input.extend(inputs)
    model.graph.output.extend(outputs)
    return model


def _evaluate(trace: Trace, at: int, operands: dict[str, Any]) -> list[Any]:
    if isinstance(trace.code[at], onnx.TensorProto):
        return [onnx.numpy_helper.to_array(trace.code[at])]
    inputs = []
    for name, value in operands.items():
        if hasattr(value, "dtype"):
            inputs.append(_typed(name, value))
        else:
            inputs.append(helper.make_empty_tensor_value_info(name))
    outputs = map(helper.make_empty_tensor_value_info, trace.graph.operations[at].results)
    return list(ReferenceEvaluator(_model(trace, [at], inputs, list(outputs))).run(None, operands))


def _typed(name: str, value: Any) -> Any:
    kind = helper.np_dtype_to_tensor_dtype(value.dtype)
    return helper.make_tensor_value_info(name, kind, value.shape)


def _write(
    trace: Trace, operations: list[int], inputs: list[str], outputs: list[str], values: Values
) -> None:
    takes = [_typed(name, values[name]) for name in inputs]
    gives = [_typed(name, values[name]) for name in outputs]
    model = _model(trace, operations, takes, gives)
    is_large = not onnx_models.fits_in_one_file(model)
    onnx.save(model, f"{CUT}/program.onnx", save_as_external_data=is_large, location="weights.data")


_STEPS = Steps(_traced, _evaluate, _write)
trace, cut, measure = _STEPS.trace, _STEPS.cut, _STEPS.measure
