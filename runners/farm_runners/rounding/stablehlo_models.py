"""The error model of each operation of StableHLO and CHLO."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from farm_runners import tensors
from farm_runners.protocol.accuracy import ALLOWANCES
from farm_runners.references.evaluator.program import Functions, IrBody, IrNode
from farm_runners.references.evaluator.rules import RULES
from farm_runners.references.evaluator.shapes import place_dimensions
from farm_runners.rounding import floats
from farm_runners.rounding.choices import Comparing, Ordering, Threshold
from farm_runners.rounding.ensemble import Underivable
from farm_runners.rounding.models import (
    EXACT,
    Computation,
    Elementary,
    ErrorModel,
    Opaque,
    Product,
    Rounding,
)
from farm_runners.rounding.sums import Summation
from farm_runners.tensors import Array

# Names are without their dialect. An operation that is not here is exact if the evaluator does not
# round it, and opaque if it does.
_MODELS: dict[str, ErrorModel] = {
    **{name: Elementary(name) for name in ALLOWANCES},
    "exponential": Elementary("exp"),
    "exponential_minus_one": Elementary("expm1"),
    "log_plus_one": Elementary("log1p"),
    "sine": Elementary("sin"),
    "cosine": Elementary("cos"),
    "power": Elementary("pow"),
    "erf_inv": Elementary("erfinv"),
    "bessel_i1e": Elementary("bessel"),
    **dict.fromkeys(("add", "subtract", "multiply", "square"), Rounding()),
    **dict.fromkeys(("iota", "dynamic_iota", "constant_like"), Rounding()),
    **dict.fromkeys(("negate", "abs"), EXACT),
    **dict.fromkeys(("floor", "ceil", "round_nearest_even", "round_nearest_afz"), Threshold()),
    **dict.fromkeys(("sign", "bitcast_convert"), Threshold()),
    **dict.fromkeys(("remainder", "reduce_precision"), Threshold(carries_error=True)),
    **dict.fromkeys(("top_k", "topk", "dynamic_top_k"), Ordering(axes=(-1,))),
    "ApproxTopK": Ordering(),
}
_OF_COMPLEX = {"abs": Elementary("hypot"), "sign": Elementary("divide")}
_PRODUCTS = ("dot", "dot_general", "einsum", "convolution", "dynamic_conv")
_COMBINING = ("reduce", "reduce_window", "dynamic_reduce_window", "scatter")


def model_of(node: IrNode, operands: Sequence[Array], functions: Functions) -> ErrorModel:
    name = _short(node.name)
    if name == "manual_computation":
        raise Underivable("it has a `shard_map`")
    if not any(_is_float(kind.dtype) for kind in (*node.operand_types, *node.result_types)):
        return EXACT
    if name in _OF_COMPLEX and operands[0].dtype.kind == "c":
        return _OF_COMPLEX[name]
    if name in _MODELS:
        return _MODELS[name]
    if name == "compare":
        return Comparing(is_equality=node.attribute("comparison_direction") in ("EQ", "NE"))
    if name == "convert":
        return _of_conversion(node)
    if name == "sort":
        dimension = node.attribute("dimension")
        return Ordering(axes=(-1 if dimension is None else dimension,))
    if name in _PRODUCTS:
        return Summation((0, 1), _terms_of_product(name, node, operands))
    if name == "select_and_scatter":
        return _PoolingGradient()
    if name in _COMBINING:
        called = node.attribute("called_computations")
        body = functions.body(called[0]) if called else node.bodies[0]
        return _of_combining(name, node, body, operands)
    if name.startswith("batch_norm") and name != "batch_norm_inference":
        ulps = 2 + math.sqrt(operands[0].size / max(operands[1].size, 1))
        if name == "batch_norm_grad":
            return Opaque(ulps)
        axis, epsilon = node.attribute("feature_index"), node.attribute("epsilon")
        return _BatchStatistics(ulps, axis=axis, epsilon=epsilon)
    if node.name in RULES and not RULES[node.name].rounds and name != "map":
        return EXACT
    # A factorisation or a transform has sums as long as a row.
    rows = [size for operand in operands for size in operand.shape[-2:]]
    return Opaque(2 + math.sqrt(max(rows, default=0)) / 2)


class _PoolingGradient(Ordering):
    """`select_and_scatter`, which orders its first operand and adds up a few of its second."""

    rounds = True
    roundings = 2
    error = Summation(factors=(1,), keys=(0,)).error


@dataclass(frozen=True, kw_only=True)
class _BatchStatistics(Opaque):
    """`batch_norm_training`. Compilers take its variance as the mean square less the squared mean.

    The error of that is relative to the squared mean, however small the variance is.
    """

    axis: int
    epsilon: float

    def error(self, computation: Computation, at: int) -> Array:
        error = super().error(computation, at)
        normalised, mean, variance = computation.truths
        of_variance = self._relative(computation) * mean**2
        if at == 2:
            return np.asarray(error + of_variance)
        if at == 0:
            offset, share = (
                place_dimensions(each, [self.axis], normalised.ndim)
                for each in (computation.operands[2].truth, of_variance / (variance + self.epsilon))
            )
            return np.asarray(error + np.abs(normalised - offset) * share / 2)
        return error


def _short(name: str) -> str:
    short = name.removeprefix("@").rpartition(".")[2]
    if name.startswith("chlo."):
        return short.removeprefix("broadcast_")
    return short


def _is_float(dtype: np.dtype[np.generic]) -> bool:
    return tensors.kind(dtype) in "fc"


def _of_conversion(node: IrNode) -> ErrorModel:
    source, target = node.operand_types[0].dtype, node.result_types[0].dtype
    if not _is_float(target):
        return Threshold()
    if _is_float(source) and floats.holds(target, source):
        return EXACT
    return Rounding()


def _terms_of_product(name: str, node: IrNode, operands: Sequence[Array]) -> int | None:
    if name == "dot":
        return int(operands[0].shape[-1])
    if name == "dot_general":
        contracted = node.attribute("dot_dimension_numbers").lhs_contracting_dimensions
        return math.prod(operands[0].shape[axis] for axis in contracted)
    if name == "einsum":
        return None
    outputs = operands[1].shape[node.attribute("dimension_numbers").kernel_output_feature_dimension]
    return operands[1].size // max(int(outputs), 1)


def _of_combining(name: str, node: IrNode, body: IrBody, operands: Sequence[Array]) -> ErrorModel:
    """Choose a model by what the body of a reduction, a window or a scatter does."""
    inner = {
        _short(each.name)
        for each in body.nodes
        if any(_is_float(kind.dtype) for kind in each.operand_types)
    }
    axes = None
    count = operands[0].size
    if name == "reduce":
        axes = tuple(node.attribute("dimensions"))
        count = math.prod(operands[0].shape[axis] for axis in axes)
    elif name == "reduce_window":
        count = math.prod(node.attribute("window_dimensions"))
    elif name == "scatter":
        count = 4  # few updates meet in one element, and a sum counts its own
    if inner <= {"maximum", "minimum"}:
        return EXACT
    if inner <= {"compare", "select", "maximum", "minimum"}:
        return Ordering(axes=axes)
    if inner == {"add"} and len(body.nodes) == 1:
        if name == "scatter":
            return Summation(factors=(2,))
        return Summation(count=count if name == "reduce" else None, axes=axes)
    if inner == {"multiply"}:
        return Product(count)
    return Opaque(2 + math.sqrt(count * len(body.nodes)))
