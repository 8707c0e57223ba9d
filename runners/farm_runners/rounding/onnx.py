"""Derives the bounds of an ONNX model. ONNX's own evaluator computes each node, in f64."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from onnx.reference import ReferenceEvaluator

from farm_runners import tensors
from farm_runners.frameworks import onnx_models
from farm_runners.numbers import carrier, widen
from farm_runners.protocol.accuracy import ALLOWANCES
from farm_runners.protocol.invocations import Invocation, InvocationData
from farm_runners.rounding import bounds, floats
from farm_runners.rounding.choices import Comparing, Ordering, Threshold
from farm_runners.rounding.ensemble import Ensemble, Underivable
from farm_runners.rounding.models import (
    EXACT,
    Accuracy,
    Elementary,
    ErrorModel,
    Opaque,
    Product,
    Rounding,
)
from farm_runners.rounding.shaker import Shaker
from farm_runners.rounding.sums import Summation
from farm_runners.tensors import Array

_EXACT = """
    Abs BitCast Clip Compress Concat Constant ConstantOfShape DepthToSpace Expand EyeLike Flatten
    Gather GatherElements GatherND GlobalMaxPool Identity IsInf IsNaN Max Min Neg OneHot Pad
    ReduceMax ReduceMin Relu Reshape ReverseSequence Shape Size Slice SpaceToDepth Split
    Squeeze Tile Transpose Trilu Unique Unsqueeze Where
"""
_MODELS: dict[str, ErrorModel] = {
    **dict.fromkeys(_EXACT.split(), EXACT),
    **{name.capitalize(): Elementary(name) for name in ALLOWANCES},
    **dict.fromkeys(("Add", "Sub", "Mul", "LeakyRelu", "PRelu"), Rounding()),
    **dict.fromkeys(("Div", "Reciprocal"), Elementary("divide")),
    "Sigmoid": Elementary("logistic"),
    **dict.fromkeys(("Floor", "Ceil", "Round", "Sign", "NonZero"), Threshold()),
    "Mod": Threshold(carries_error=True),
    **dict.fromkeys(("Less", "LessOrEqual", "Greater", "GreaterOrEqual"), Comparing()),
    "Equal": Comparing(is_equality=True),
    **dict.fromkeys(("ReduceSum", "CumSum"), Summation()),
    **dict.fromkeys(("MatMul", "Conv", "ConvTranspose", "Einsum"), Summation((0, 1))),
}
_ORDERINGS = ("ArgMax", "ArgMin", "TopK", "Hardmax")
_SETTINGS = {"Resize": (1, 2), "Upsample": (1,), "Range": (0, 1, 2)}  # these decide shapes
# ONNX defines these by simpler operations, each of which is then given its own error.
_EXPANDED = """
    Softmax LogSoftmax LayerNormalization GroupNormalization RMSNormalization Gelu Elu Celu Selu
    Mish Softplus Softsign HardSigmoid HardSwish Swish ReduceL1 ReduceL2 ReduceLogSum
    ReduceLogSumExp ReduceSumSquare MeanVarianceNormalization Attention RotaryEmbedding
    SoftmaxCrossEntropyLoss NegativeLogLikelihoodLoss
"""


@dataclass(frozen=True)
class _OnnxValue:
    """A tensor as the evaluator computes it in the model's own dtypes, and its runs in f64."""

    plain: Array
    runs: Ensemble

    @property
    def is_exact(self) -> bool:
        return not self.runs.runs and np.array_equal(widen(self.plain), self.runs.truth)


def derive(
    program: str,
    entry: str,
    seed: int,
    calls: InvocationData,
    accuracy: Accuracy,
    output: str,
    opset: int | None = None,
) -> None:
    def each_call() -> Iterator[tuple[str, bounds.Outputs]]:
        model = onnx_models.outline(program, opset=opset)
        graph = ReferenceEvaluator(onnx_models.with_weights(_expanded(model), program))
        for call in Invocation.all_from(calls):
            shaker, arrays = Shaker(accuracy), onnx_models.feeds(model, call.folder())
            values = _run(shaker, graph, {name: _given(shaker, x) for name, x in arrays.items()})
            yield call.folder(output), [(value.runs, value.plain.dtype) for value in values]

    bounds.save_all(output, each_call)


def _expanded(model: Any) -> Any:
    if model.functions:
        model = onnx.inliner.inline_local_functions(model)
    used = {node.op_type for node in model.graph.node} & set(_EXPANDED.split())
    if not used:
        return model
    names = [("", name) for name in _EXPANDED.split()]
    typed = onnx.shape_inference.infer_shapes(model)
    return onnx.inliner.inline_selected_functions(typed, names, inline_schema_functions=True)


def _given(shaker: Shaker, array: Any) -> _OnnxValue:
    if not isinstance(array, np.ndarray | np.generic):
        raise Underivable("it has a sequence or an optional value")
    return _OnnxValue(np.asarray(array), shaker.given(np.asarray(array)))


def _run(shaker: Shaker, graph: Any, outer: dict[str, _OnnxValue]) -> list[_OnnxValue]:
    values = {name: _given(shaker, array) for name, array in graph.rt_inits_.items()} | outer
    last_uses = {name: at for at, node in enumerate(graph.rt_nodes_) for name in node.input}
    has_subgraphs = any(node.need_context() for node in graph.rt_nodes_)
    for at, node in enumerate(graph.rt_nodes_):
        operands = [values[name] for name in node.input if name]
        if node.op_type == "If" and not operands[0].runs.runs:
            branch = node.then_branch if operands[0].runs.truth else node.else_branch
            results = _run(shaker, branch, values)
        elif node.need_context():
            raise Underivable(f"it has a `{node.op_type}`")
        else:
            results = _apply(shaker, node, operands)
        values.update(zip(node.output, results, strict=False))
        for name in set(node.input) - set(graph.output_names):
            if last_uses[name] == at and not has_subgraphs:
                values.pop(name, None)
    return [values[name] for name in graph.output_names]


def _apply(shaker: Shaker, node: Any, operands: list[_OnnxValue]) -> list[_OnnxValue]:
    def run(arrays: Sequence[Array]) -> list[Any]:
        remaining = iter(arrays)
        return list(node.run(*(next(remaining) if name else None for name in node.input)))

    plain = [_given(shaker, array) for array in run([operand.plain for operand in operands])]
    dtypes = [value.plain.dtype for value in plain]
    model = _model_of(node, [x.plain for x in operands], plain[0].plain)
    is_constant = model is EXACT or node.op_type.startswith("Random")
    if is_constant and all(operand.is_exact for operand in operands):
        return plain

    def function(arrays: list[Array]) -> list[Array]:
        if node.op_type in ("Cast", "CastLike") and _is_float(dtypes[0]):
            results = arrays[:1]  # the evaluator would round it
        elif node.op_type == "Erf":
            results = [np.vectorize(math.erf, otypes="d")(arrays[0])]  # its own is in f32
        else:
            results = run(arrays)
        return [np.asarray(x, carrier(dtype)) for x, dtype in zip(results, dtypes, strict=True)]

    results = shaker.apply(model, function, [operand.runs for operand in operands], dtypes)
    return [_OnnxValue(value.plain, runs) for value, runs in zip(plain, results, strict=True)]


def _model_of(node: Any, operands: list[Array], result: Array) -> ErrorModel:
    name = node.op_type
    if not any(_is_float(array.dtype) for array in (*operands, result)):
        return EXACT
    if name in ("Cast", "CastLike"):
        if not _is_float(result.dtype):
            return Threshold()
        is_widening = _is_float(operands[0].dtype) and floats.holds(result.dtype, operands[0].dtype)
        return EXACT if is_widening else Rounding()
    if name in _ORDERINGS:
        return Ordering(axes=(node.axis,))
    if name == "MaxPool":
        return Ordering() if len(node.output) > 1 else EXACT
    if name in ("ScatterElements", "ScatterND") and node.reduction in (None, "none", "max", "min"):
        return EXACT
    if name == "Gemm" and node.alpha == node.beta == 1:
        return Summation((0, 1))
    if name == "Einsum" and len(operands) != 2:
        return Summation(tuple(range(len(operands))))
    if name in _MODELS:
        return _MODELS[name]
    largest = max((array.size for array in operands), default=1)
    count = largest // max(result.size, 1)
    if name == "ReduceProd":
        return Product(count)
    # Whatever else it does, it may add up a row, or all that goes into one element of its result.
    rows = [size for array in operands for size in array.shape[-2:]]
    ulps = 2 + math.sqrt(max([count, *rows])) / 2
    return Opaque(ulps, name in ("Det", "DFT", "STFT"), _SETTINGS.get(name, ()))


def _is_float(dtype: np.dtype[Any]) -> bool:
    return tensors.kind(dtype) in "fc"
