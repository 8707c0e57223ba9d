"""The error model of each of ATen's basic operations, and how to take the others apart."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch._decomp import decomposition_table

from farm_runners.protocol.accuracy import ALLOWANCES
from farm_runners.rounding.choices import Comparing, FlooredRemainder, Ordering, Threshold
from farm_runners.rounding.models import EXACT, Elementary, ErrorModel, Opaque, Product, Rounding
from farm_runners.rounding.sums import Summation

aten = torch.ops.aten
Arguments = dict[str, Any]  # of one call of an operation, by name

_EXACT = """
    abs amax amin cat clamp clamp_max clamp_min clone constant_pad_nd copysign diagonal_scatter
    embedding fill flip fmax fmin gather hardtanh index index_copy index_fill index_select
    masked_fill masked_scatter masked_select maximum minimum neg relu repeat roll select_scatter
    slice_scatter stack take tril triu where zero complex conj_physical nan_to_num nextafter
    reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d replication_pad2d
    replication_pad3d upsample_nearest1d upsample_nearest2d upsample_nearest3d im2col
    _upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d pixel_shuffle
    _unsafe_index select_backward slice_backward isnan isinf
"""
_MODELS: dict[str, ErrorModel] = {
    **dict.fromkeys(_EXACT.split(), EXACT),
    **{name: Elementary(name) for name in ALLOWANCES},
    **dict.fromkeys(("add", "sub", "rsub", "mul"), Rounding()),
    **dict.fromkeys(("div", "true_divide", "reciprocal"), Elementary("divide")),
    **dict.fromkeys(("log2", "log10"), Elementary("log")),
    "exp2": Elementary("exp"),
    "sigmoid": Elementary("logistic"),
    **dict.fromkeys(("floor", "ceil", "round", "trunc", "sign"), Threshold()),
    **dict.fromkeys(("any", "all", "logical_not", "signbit", "nonzero"), Threshold()),
    **dict.fromkeys(("fmod", "frac"), Threshold(carries_error=True)),
    "remainder": FlooredRemainder(),
    **dict.fromkeys(("lt", "le", "gt", "ge"), Comparing()),
    **dict.fromkeys(("eq", "ne"), Comparing(is_equality=True)),
    **dict.fromkeys(("max_pool2d_with_indices", "max_pool3d_with_indices"), Ordering()),
    **dict.fromkeys(("adaptive_max_pool2d", "adaptive_max_pool3d"), Ordering()),
}
_ORDERINGS = ("argmax", "argmin", "max", "min", "sort", "topk", "kthvalue", "cummax", "cummin")
# The place, among an operation's tensors, of those that are multiplied or added up.
_PRODUCTS = {"mm": (0, 1), "bmm": (0, 1), "mv": (0, 1), "dot": (0, 1), "addmm": (1, 2)}
_SCATTERS = {"scatter_add": 2, "index_add": 2, "embedding_dense_backward": 0}


def name_of(operation: Any) -> str:
    """Return an operation's name, which is the same in place and out of place."""
    return str(operation.overloadpacket.__name__).removesuffix("_")


def model_of(operation: Any, arguments: Arguments) -> ErrorModel | None:
    """Return the model of a basic operation, or None for one that is made of several."""
    name = name_of(operation)
    given = [value for value in arguments.values() if isinstance(value, torch.Tensor)]
    if operation.namespace != "aten" or not _has_plain_scales(arguments):
        return None
    if arguments.get("rounding_mode") or arguments.get("decimals") or name == "floor_divide":
        return None
    if name == "abs" and given[0].is_complex():
        return Elementary("hypot")
    if name == "pow" and _is_small_whole_number(arguments.get("exponent")):
        return Product(max(int(arguments["exponent"]) - 1, 1))
    if name in ("max", "min") and "dim" not in arguments:
        return EXACT
    if name in _ORDERINGS:
        return Ordering(axes=_axes(arguments, -1 if name in ("sort", "topk") else None))
    if name in ("index_put", "_index_put_impl", "_unsafe_index_put"):
        return Summation() if arguments.get("accumulate") else EXACT
    if name == "scatter" and "reduce" not in arguments:
        return EXACT
    if name in ("sum", "prod"):
        axes = _axes(arguments)
        count = math.prod(given[0].shape[axis] for axis in axes)
        return Summation(count=count, axes=axes) if name == "sum" else Product(count)
    if name == "cumsum":
        return Summation()
    if name == "cumprod":
        return Product(max(given[0].shape, default=1))
    if name in _SCATTERS:
        return Summation(factors=(_SCATTERS[name],))
    if name in _PRODUCTS:
        return _product(name, given, arguments)
    if name == "convolution":
        count = None if arguments["transposed"] else math.prod(given[1].shape[1:])
        return Summation((0, 1), count, accumulator=_accumulator(given[0]))
    return _MODELS.get(name)


def _product(name: str, given: list[Any], arguments: Arguments) -> Summation:
    left, right = _PRODUCTS[name]
    is_layer = name == "mm" or (name == "addmm" and given[0].ndim == 1)
    makes_a_tensor = "out" not in arguments
    return Summation(
        (left, right),
        count=given[left].shape[-1],
        accumulator=_accumulator(given[0]),
        rows_from=left if is_layer and makes_a_tensor else None,
    )


def opaque(operation: Any, arguments: Arguments) -> Opaque:
    """Return the model of an operation that is neither basic nor made of others."""
    given = [value for value in arguments.values() if isinstance(value, torch.Tensor)]
    rows = [size for tensor in given for size in tensor.shape[-2:]]
    is_smooth = any(word in name_of(operation) for word in ("linalg", "cholesky", "solve", "fft"))
    return Opaque(3 + math.sqrt(max(rows, default=0)) / 2, is_smooth)


def decomposition_of(operation: Any, arguments: Arguments) -> Callable[..., Any] | None:
    """Return a function that does an operation by simpler ones."""
    if operation.namespace == "prims":
        return operation.impl_aten if hasattr(operation, "impl_aten") else None
    if name_of(operation) in ("add", "sub") and "out" not in arguments:
        return lambda x, y, *_, **__: operation(x, y * arguments["alpha"])
    if name_of(operation) in ("div", "floor_divide") and not operation._schema.is_mutable:
        return _whole_quotient
    return _DECOMPOSITIONS.get(operation) or decomposition_table.get(operation)


def _has_plain_scales(arguments: Arguments) -> bool:
    return bool(arguments.get("alpha", 1) == 1 and arguments.get("beta", 1) == 1)


def _is_small_whole_number(value: Any) -> bool:
    return isinstance(value, int | float) and value in range(9)


def _axes(arguments: Arguments, default: int | None = None) -> tuple[int, ...]:
    rank = arguments["self"].dim()
    dim = arguments.get("dim", default)
    if not rank or dim is None or dim == []:
        return tuple(range(rank))
    return (dim,) if isinstance(dim, int) else tuple(dim)


def _accumulator(tensor: Any) -> np.dtype[Any] | None:
    """Torch adds the terms of a product of half precision in f32."""
    return np.dtype(np.float32) if tensor.is_floating_point() and tensor.itemsize < 4 else None


# Torch's own decompositions of these lead back to themselves, or take more steps than they need.


def _whole_quotient(x: Any, y: Any, *, rounding_mode: str = "floor") -> Any:
    if not torch.result_type(x, y).is_floating_point:
        return NotImplemented
    return (x / y).floor() if rounding_mode == "floor" else (x / y).trunc()


def _rounded_to_decimals(x: Any, *, decimals: int) -> Any:
    return (x * 10.0**decimals).round() / 10.0**decimals


def _mean(x: Any, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
    total = aten.sum.dim_IntList(x, dim, keepdim, dtype=dtype)
    return total / (x.numel() // max(total.numel(), 1))


def _var_mean(x: Any, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> Any:
    mean = _mean(x, dim, True)
    centred = (x - mean).abs() if x.is_complex() else x - mean
    total = aten.sum.dim_IntList(centred * centred, dim, keepdim)
    count = x.numel() // max(total.numel(), 1)
    return total / max(count - (1 if correction is None else correction), 0), mean.view(total.shape)


def _var(*args: Any, **keywords: Any) -> Any:
    return _var_mean(*args, **keywords)[0]


def _batch_norm(
    x: Any, weight: Any, bias: Any, mean: Any, var: Any, training: bool, momentum: float, eps: float
) -> Any:
    if training:
        general = decomposition_table[aten.native_batch_norm.default]
        return general(x, weight, bias, mean, var, training, momentum, eps)
    # Compilers fold the statistics into one scale and one shift, which rounds the most.
    scale = torch.rsqrt(var + eps)
    if weight is not None:
        scale = scale * weight
    shift = -mean * scale if bias is None else bias - mean * scale
    shape = (-1, *[1] * (x.dim() - 2))
    normalised = x * scale.view(shape) + shift.view(shape)
    return normalised.to(x.dtype), x.new_empty(0), x.new_empty(0)


def _attention(
    query: Any,
    key: Any,
    value: Any,
    dropout_p: float = 0,
    is_causal: bool = False,
    *,
    attn_mask: Any = None,
    scale: float | None = None,
) -> Any:
    """Attention a head at a time, so that only one head's scores are held in all the runs."""
    scale = query.shape[-1] ** -0.5 if scale is None else scale
    if attn_mask is not None:
        attn_mask = attn_mask.expand(*query.shape[:-1], key.shape[-2])
    future = torch.ones(query.shape[-2], key.shape[-2], dtype=torch.bool).triu(1)
    heads, sharing = query.shape[1], query.shape[1] // key.shape[1]
    is_large = query.shape[:-1].numel() * key.shape[-2] > 1 << 18
    if sharing > 1:
        key, value = key.repeat_interleave(sharing, 1), value.repeat_interleave(sharing, 1)
    outputs, logarithms = [], []
    for part in [slice(at, at + 1) for at in range(heads)] if is_large else [slice(None)]:
        scores = (query[:, part] * scale) @ key[:, part].mT
        if attn_mask is not None:
            scores = scores + attn_mask[:, part]
        if is_causal:
            scores = scores.masked_fill(future, -math.inf)
        # A row that is masked whole gives zeros.
        largest = scores.amax(-1, keepdim=True).clamp_min(torch.finfo(scores.dtype).min)
        weights = (scores - largest).exp()
        total = weights.sum(-1, keepdim=True, dtype=torch.promote_types(query.dtype, torch.float32))
        outputs.append((weights @ value[:, part] / total.clamp_min(0.5)).to(query.dtype))
        logarithms.append((largest + total.log()).squeeze(-1))
    # The kernel lays its output out by position and then by head, and its callers count on that.
    output = torch.cat([each.transpose(1, 2) for each in outputs], 2).transpose(1, 2)
    return output, torch.cat(logarithms, 1)


_DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    aten.round.decimals: _rounded_to_decimals,
    aten.mean.default: _mean,
    aten.mean.dim: _mean,
    aten.var.correction: _var,
    aten.var_mean.correction: _var_mean,
    aten.native_batch_norm.default: _batch_norm,
    aten._scaled_dot_product_flash_attention_for_cpu.default: _attention,
}
