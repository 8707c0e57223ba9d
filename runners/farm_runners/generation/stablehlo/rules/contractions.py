"""Rules for dots, convolutions, transforms, factorisations and batch normalisation."""

from typing import Any

import numpy as np
from jaxlib.mlir import ir

from farm_runners import tensors
from farm_runners.generation.dice import ANY, NUMBERS
from farm_runners.generation.exactness import require
from farm_runners.generation.stablehlo.builder import BOOL, I64, Builder, Operand, record
from farm_runners.generation.stablehlo.rules.elementwise import real_dtype
from farm_runners.generation.stablehlo.rules.table import rule
from farm_runners.numbers import DType, width


def _accumulator(b: Builder, x: Operand) -> DType:
    """Choose a product's dtype: its operands', or for narrow ones often the usual wider one."""
    wider = {"f": "f32", "i": "i32", "u": "ui32"}.get(tensors.kind(x.dtype))
    if wider and width(x.dtype) < 32 and b.dice.chance(0.5):
        return tensors.numpy_dtype(wider)
    return x.dtype


@rule(5)
def dot_general(b: Builder) -> None:
    lhs = b.operand(ANY if b.dice.chance(0.1) else NUMBERS, least_rank=1)
    axes = b.dice.permutation(lhs.rank)
    contracting = axes[: b.dice.choice([0, 1, 1, 1, 1, 2])]
    batching = axes[len(contracting) :][: b.dice.choice([0, 0, 1, 2])]
    sizes = [lhs.shape[axis] for axis in batching + contracting]
    sizes += [b.dice.size() for _ in range(b.dice.choice([0, 1, 1, 1, 2]))]
    places = b.dice.permutation(len(sizes))
    rhs = b.tensor([sizes[places.index(axis)] for axis in range(len(sizes))], lhs.dtype)
    numbers = record(
        "dot",
        lhs_batching_dimensions=batching,
        rhs_batching_dimensions=places[: len(batching)],
        lhs_contracting_dimensions=contracting,
        rhs_contracting_dimensions=places[len(batching) :][: len(contracting)],
    )
    b.emit("dot_general", lhs, rhs, dtype=_accumulator(b, lhs), dot_dimension_numbers=numbers)


@rule(1)
def dot(b: Builder) -> None:
    lhs = b.operand(NUMBERS, least_rank=1, most_rank=2)
    rhs = b.tensor((lhs.shape[-1], *b.dice.shape(most_rank=1)), lhs.dtype)
    b.emit("dot", lhs, rhs, dtype=_accumulator(b, lhs))


@rule(0.3)
def einsum(b: Builder) -> None:
    lhs = b.operand(NUMBERS, least_rank=2, most_rank=2)
    rhs = b.tensor((b.dice.size(), lhs.shape[1]), lhs.dtype)
    b.emit("einsum", lhs, rhs, einsum_config=b.dice.choice(['"ab,cb->ac"', '"ab,cb->ca"']))


@rule(4)
def convolution(b: Builder) -> None:
    image = b.operand(NUMBERS, least_rank=3)
    rank = image.rank - 2
    spatial = [str(axis) for axis in range(rank)]
    layouts = [["b", *spatial, "f"], ["b", "f", *spatial]]
    layout = b.dice.choice([*layouts, b.dice.sample(layouts[0], image.rank)])
    sizes = dict(zip(layout, image.shape, strict=True))

    groups: dict[str, Any] = {"feature_group_count": 1, "batch_group_count": 1}
    if sizes["f"] and b.dice.chance(0.25):
        groups["feature_group_count"] = 2 if sizes["f"] % 2 == 0 else sizes["f"]
    elif sizes["b"] % 2 == 0 and b.dice.chance(0.15):
        groups["batch_group_count"] = 2
    kernel = {axis: b.dice.randint(1, max(1, min(sizes[axis], 3))) for axis in spatial}
    kernel["i"] = sizes["f"] // groups["feature_group_count"]
    kernel["o"] = b.dice.randint(1, 3) * max(groups.values())
    kernel_layout = b.dice.choice([[*spatial, "i", "o"], ["o", "i", *spatial]])
    weights = b.tensor([kernel[axis] for axis in kernel_layout], image.dtype)

    inputs, kernels, outputs = map(", ".join, (layout, kernel_layout, b.dice.choice(layouts)))
    is_reversed = [b.dice.chance(0.08) for _ in spatial]
    attributes: dict[str, Any] = {
        "dtype": _accumulator(b, image),
        "dimension_numbers": f"#stablehlo.conv<[{inputs}]x[{kernels}]->[{outputs}]>",
        "window_strides": b.dice.choices([1, 1, 1, 2], k=rank),
        "lhs_dilation": b.dice.choices([1, 1, 1, 1, 2], k=rank),
        "rhs_dilation": b.dice.choices([1, 1, 1, 1, 2], k=rank),
        "window_reversal": ir.DenseBoolArrayAttr.get(is_reversed),
    }
    padding = np.reshape(b.dice.choices([-1, 0, 0, 0, 0, 1, 1, 2], k=2 * rank), (rank, 2))
    if b.dice.chance(0.1):
        b.emit("dynamic_conv", image, weights, b.constant(padding, I64), **attributes, **groups)
    else:
        b.emit("convolution", image, weights, padding=padding, **attributes, **groups)


@rule(0.3, "FFT", "IFFT", "RFFT", "IRFFT")
def fft(b: Builder, name: str) -> None:
    spectrum = b.dice.dtype("c")
    real = real_dtype(spectrum)
    shape = (*b.dice.shape(most_rank=2), b.dice.choice([2, 3, 4, 6, 8, 16]))
    lengths = list(shape[-b.dice.choice([1, 1, 2]) :])
    takes, gives = {"RFFT": (real, spectrum), "IRFFT": (spectrum, real)}.get(name, [spectrum] * 2)
    if name == "IRFFT":
        # Only the spectrum of a real signal has a defined inverse.
        signal = b.dice.values(shape, real, (-4, 4))
        require(signal.size, "it is empty")
        x = b.given(np.fft.rfftn(signal, lengths, range(-len(lengths), 0)).round().astype(takes))
    else:
        x = b.tensor(shape, takes)
    b.emit("fft", x, dtype=gives, fft_type=f"#stablehlo<fft_type {name}>", fft_length=lengths)


def _triangles(b: Builder) -> tuple[tuple[int, ...], int]:
    """Choose the shape of a batch of small square matrices, and their size."""
    size = b.dice.randint(1, 5)
    return (*b.dice.shape(most_rank=1), size, size), size


@rule(0.5)
def cholesky(b: Builder) -> None:
    shape, size = _triangles(b)
    factor = np.tril(b.dice.values(shape, I64, (-1, 1)), -1) + 2 * np.eye(size)
    is_lower = b.dice.chance(0.7)
    x = b.given((factor @ factor.mT).astype(b.dice.dtype("fc")))
    result = b.emit("cholesky", x, lower=is_lower)
    b.pool.pop()  # its other triangle is left to the implementation, so only `select` may see it
    mask = np.tri(size, dtype=BOOL) if is_lower else np.tri(size, dtype=BOOL).T
    b.emit("select", b.given(np.broadcast_to(mask, shape).copy()), result, x, dtype=x.dtype)


@rule(0.6)
def triangular_solve(b: Builder) -> None:
    shape, size = _triangles(b)
    dtype, is_left = b.dice.dtype("fc"), b.dice.chance(0.6)
    matrix = b.dice.values(shape, I64, (-1, 1)) + 3 * np.eye(size)
    sides = (size, b.dice.size()) if is_left else (b.dice.size(), size)
    transposing = b.dice.choice(["NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"])
    b.emit(
        "triangular_solve",
        b.given(matrix.astype(dtype)),
        b.tensor((*shape[:-2], *sides), dtype),
        left_side=is_left,
        lower=b.dice.chance(0.5),
        unit_diagonal=b.dice.chance(0.3),
        transpose_a=f"#stablehlo<transpose {transposing}>",
    )


@rule(0.4, "batch_norm_inference", "batch_norm_training", "batch_norm_grad")
def batch_norm(b: Builder, name: str) -> None:
    x = b.operand("f", least_rank=2)
    require(0 not in x.shape, "an empty batch has no mean")
    axis = b.dice.randrange(x.rank)
    scale, offset, mean = (b.tensor([x.shape[axis]], x.dtype) for _ in range(3))
    variance = b.like(mean, (1, 4))
    operands, results = {
        "batch_norm_inference": ([x, scale, offset, mean, variance], 1),
        "batch_norm_training": ([x, scale, offset], 3),
        "batch_norm_grad": ([x, scale, mean, variance, b.like(x)], 3),
    }[name]
    b.emit_all(name, operands, [x.dtype] * results, epsilon="0.25 : f32", feature_index=axis)
