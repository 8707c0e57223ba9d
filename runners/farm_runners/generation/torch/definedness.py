"""Rejects a torch operation that right compilers could disagree on."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from farm_runners import tensors
from farm_runners.frameworks.torch_inputs import to_numpy
from farm_runners.generation import exactness
from farm_runners.generation.exactness import require
from farm_runners.numbers import DType, round_to, widen
from farm_runners.tensors import Array

Tensors = dict[str, torch.Tensor]

# Functions that are steep or undefined near zero.
_STEEP = {"sqrt", "rsqrt", "log", "log1p", "log2", "reciprocal", "div", "pow", "atan2"}
_APPROXIMATE = {
    *_STEEP,
    *("exp", "expm1", "exp2", "sin", "cos", "tanh", "sigmoid", "erf", "gelu", "silu", "softplus"),
    *("elu", "leaky_relu", "hardswish", "softmax", "log_softmax", "logsumexp", "layer_norm"),
    *("mean", "var", "avg_pool1d", "avg_pool2d", "adaptive_avg_pool2d", "lerp", "interpolate"),
}
_SUMS = {
    *("sum", "cumsum", "trace", "matmul", "addmm", "einsum", "linear", "conv1d", "conv2d"),
    *("conv_transpose1d", "conv_transpose2d", "scatter_add", "index_add", "index_put"),
}
_ARITHMETIC = {
    *("add", "add_", "sub", "mul", "mul_", "neg", "abs", "square", "addcmul", "outer", "pow"),
    *("remainder", "fmod", "floor_divide", "diff", "prod", "cumprod"),
}
# Those in which the last bit of a float operand can change the result by much.
_DECIDING = {
    *("eq", "ne", "lt", "le", "gt", "ge", "floor", "ceil", "round", "trunc", "sign", "to"),
    *("remainder", "fmod", "floor_divide", "argmax", "argmin", "argsort", "max", "min"),
    *("any", "all", "logical_and", "logical_or", "logical_xor", "logical_not", "count_nonzero"),
}
_ORDERING = {"argmax", "argmin", "argsort", "max", "min", "sort", "topk", "cummax", "sign"}


def check(
    called: Sequence[str],
    operands: Tensors,
    result: torch.Tensor,
    has_inexact_operand: bool,
    evaluate: Callable[[Tensors], torch.Tensor],
) -> bool:
    """Raise Undefined unless a statement has one right answer. Return whether it rounds."""
    names = set(called)
    require(result.numel() <= exactness.MOST_ELEMENTS, "a tensor is too large")
    dtype = to_numpy(result).dtype
    values = [widen(to_numpy(x)) for x in operands.values()]
    computes = bool(names & (_APPROXIMATE | _SUMS | _ARITHMETIC))
    if computes:
        require([(np.abs(x.astype(float)) <= 1024).all() for x in values], "an operand is large")
    if names & _ORDERING:
        require([not np.isnan(x).any() for x in values], "a NaN has no place in the order")
    if has_inexact_operand:
        require(not names & _DECIDING, "rounding would decide")
        require(not names & _STEEP or [(x >= 1 / 8).all() for x in values], "it is too steep")
    if "atan2" in names:
        require([x.all() for x in values], "the sign of a zero would show")
    if "to" in names and tensors.kind(dtype) in "iu":
        require([np.isfinite(x).all() for x in values], "no integer holds it")
        for x in values:
            exactness.require_no_overflow(np.trunc(x.astype(float) * 1.001), dtype)
    if tensors.kind(dtype) == "f":
        _require_exact_promotions(operands, dtype)
    if not computes or tensors.kind(dtype) == "b":
        return False

    true = to_numpy(evaluate(_in_f64(operands))).astype(float)
    require(np.isfinite(true), "a result is not finite")
    magnitudes = true
    if names & _SUMS:
        sizes = {n: x.abs() if x.is_floating_point() else x for n, x in _in_f64(operands).items()}
        magnitudes = to_numpy(evaluate(sizes)).astype(float)
    if tensors.kind(dtype) in "iu":
        exactness.require_no_overflow(true, dtype)
        exactness.require_no_overflow(magnitudes, dtype)
        require(np.abs(true) < 2**53, "an integer is too large to check")
        return False
    exactness.require_in_range(true, dtype)
    require(magnitudes <= 16 * 1024, "a partial sum is too large")
    if names & _SUMS:
        return not exactness.sums_exactly(values, magnitudes, dtype)
    return bool(names & _APPROXIMATE) or not exactness.is_unrounded(true, dtype)


def _require_exact_promotions(operands: Tensors, dtype: DType) -> None:
    """Reject an operand that would be rounded to the result's dtype, which a compiler may skip."""
    for operand in operands.values():
        array = to_numpy(operand)
        if array.dtype != dtype:
            held: Array = widen(array).astype(float)
            require(np.array_equal(round_to(held, dtype), held, equal_nan=True), "it is rounded")
            exactness.require_in_range(held, dtype)


def _in_f64(operands: Tensors) -> Tensors:
    """Convert the operands to f64, but for masks and for int64, which may be indices."""
    kept = (torch.bool, torch.int64)
    return {name: x if x.dtype in kept else x.double() for name, x in operands.items()}
