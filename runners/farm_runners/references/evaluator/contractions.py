"""Sums of products: dots, convolutions, Fourier transforms and batch normalisation."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from farm_runners.numbers import carrier
from farm_runners.references.evaluator.machine import Site
from farm_runners.references.evaluator.reductions import strided
from farm_runners.references.evaluator.rules import computes
from farm_runners.references.evaluator.shapes import padded, place_dimensions
from farm_runners.tensors import Array


def _promoted(site: Site, operand: Array) -> Array:
    """Convert an operand to the kind of number in which the result is accumulated."""
    target = carrier(site.dtype)
    if not np.can_cast(operand.dtype, target, "same_kind") and operand.dtype.kind in "fc":
        raise site.refuse(f"it is not specified how {site.operand_dtype} sums to {site.dtype}")
    return operand.astype(target, copy=False)


@computes("stablehlo.dot_general")
def dot_general(site: Site, lhs: Array, rhs: Array) -> Array:
    if site.get("algorithm") is not None:
        return site.fall_back([lhs, rhs])[0]
    numbers = site["dot_dimension_numbers"]
    left, batch, lhs_free = _as_matrices(
        _promoted(site, lhs), numbers.lhs_batching_dimensions, numbers.lhs_contracting_dimensions
    )
    right, _, rhs_free = _as_matrices(
        _promoted(site, rhs), numbers.rhs_batching_dimensions, numbers.rhs_contracting_dimensions
    )
    return np.asarray(left @ right.mT).reshape([*batch, *lhs_free, *rhs_free])


def _as_matrices(
    operand: Array, batching: list[int], contracting: list[int]
) -> tuple[Array, list[int], list[int]]:
    """Arrange an operand as [batch, free, contracted], and give the sizes within the first two."""
    free = [axis for axis in range(operand.ndim) if axis not in batching + contracting]
    groups = [[operand.shape[axis] for axis in axes] for axes in (batching, free, contracting)]
    arranged = operand.transpose(batching + free + contracting)
    return arranged.reshape([math.prod(sizes) for sizes in groups]), groups[0], groups[1]


@computes("stablehlo.dot")
def dot(site: Site, lhs: Array, rhs: Array) -> Any:
    return _promoted(site, lhs) @ _promoted(site, rhs)


@computes("stablehlo.einsum")
def einsum(site: Site, lhs: Array, rhs: Array) -> Any:
    return np.einsum(site["einsum_config"], _promoted(site, lhs), _promoted(site, rhs))


@computes("stablehlo.convolution")
def convolution(site: Site, lhs: Array, rhs: Array) -> Array:
    return _convolve(site, lhs, rhs, site.get("padding", [(0, 0)] * (lhs.ndim - 2)))


@computes("stablehlo.dynamic_conv")
def dynamic_conv(site: Site, lhs: Array, rhs: Array, padding: Array) -> Array:
    return _convolve(site, lhs, rhs, padding.tolist())


def _convolve(site: Site, lhs: Array, rhs: Array, padding: Sequence[Sequence[int]]) -> Array:
    dims = site["dimension_numbers"]
    rank = lhs.ndim - 2
    strides = site.get("window_strides", [1] * rank)
    dilations = site.get("rhs_dilation", [1] * rank)
    gaps = [dilation - 1 for dilation in site.get("lhs_dilation", [1] * rank)]

    # The image is [spatial..., batch, feature], and the kernel is [spatial..., input, output].
    image = _promoted(site, lhs).transpose(
        *dims.input_spatial_dimensions, dims.input_batch_dimension, dims.input_feature_dimension
    )
    image = padded(image, 0, [*padding, (0, 0), (0, 0)], [*gaps, 0, 0])
    kernel = _promoted(site, rhs).transpose(
        *dims.kernel_spatial_dimensions,
        dims.kernel_input_feature_dimension,
        dims.kernel_output_feature_dimension,
    )
    kernel = np.flip(kernel, tuple(np.flatnonzero(site.get("window_reversal", []))))

    images = np.split(image, site["feature_group_count"], -1)
    if site["batch_group_count"] > 1:
        images = np.split(image, site["batch_group_count"], -2)
    kernels = np.split(kernel, len(images), -1)
    grouped = _correlate(np.stack(images, -3), np.stack(kernels, -3), strides, dilations)
    result = np.concatenate(list(grouped), -1)
    places = [
        *dims.output_spatial_dimensions,
        dims.output_batch_dimension,
        dims.output_feature_dimension,
    ]
    return place_dimensions(result, places, result.ndim)


def _correlate(image: Array, kernel: Array, strides: list[int], dilations: list[int]) -> Array:
    """Slide [spatial..., group, input, output] over [spatial..., group, batch, input].

    The result is [group, spatial..., batch, output].
    """
    *extents, groups, batch, inputs = image.shape
    *window, _, _, outputs = kernel.shape
    counts = []
    for extent, size, stride, dilation in zip(extents, window, strides, dilations, strict=True):
        span = max((size - 1) * dilation + 1, 0)
        counts.append((extent - span) // stride + 1 if extent >= max(span, 1) else 0)
    rows = math.prod(counts) * batch
    total = np.zeros((groups, rows, outputs), image.dtype)
    for offset in np.ndindex(*window):
        starts = [at * dilation for at, dilation in zip(offset, dilations, strict=True)]
        taps = np.moveaxis(strided(image, starts, strides, counts), -3, 0)
        total += taps.reshape(groups, rows, inputs) @ kernel[offset]
    return total.reshape(groups, *counts, batch, outputs)


@computes("stablehlo.fft")
def fft(site: Site, operand: Array) -> Array:
    lengths = site["fft_length"]
    if not operand.size:
        return np.zeros(site.shape)
    transforms: dict[str, Any] = {
        "FFT": np.fft.fftn,
        "IFFT": np.fft.ifftn,
        "RFFT": np.fft.rfftn,
        "IRFFT": np.fft.irfftn,
    }
    return np.asarray(transforms[site["fft_type"]](operand, lengths, range(-len(lengths), 0)))


def _per_feature(site: Site, operand: Array, *vectors: Array) -> list[Array]:
    return [place_dimensions(x, [site["feature_index"]], operand.ndim) for x in vectors]


def _other_axes(site: Site, operand: Array) -> tuple[int, ...]:
    return tuple(axis for axis in range(operand.ndim) if axis != site["feature_index"])


@computes("stablehlo.batch_norm_inference")
def batch_norm_inference(site: Site, operand: Array, *vectors: Array) -> Any:
    scale, offset, mean, variance = _per_feature(site, operand, *vectors)
    return scale * (operand - mean) / np.sqrt(variance + site["epsilon"]) + offset


@computes("stablehlo.batch_norm_training")
def batch_norm_training(site: Site, operand: Array, scale: Array, offset: Array) -> list[Array]:
    axes = _other_axes(site, operand)
    mean, variance = operand.mean(axes), operand.var(axes)
    return [batch_norm_inference(site, operand, scale, offset, mean, variance), mean, variance]


@computes("stablehlo.batch_norm_grad")
def batch_norm_grad(
    site: Site, operand: Array, scale: Array, mean: Array, variance: Array, gradient: Array
) -> list[Array]:
    axes = _other_axes(site, operand)
    scale, mean, variance = _per_feature(site, operand, scale, mean, variance)
    deviation = np.sqrt(variance + site["epsilon"])
    normalised = (operand - mean) / deviation
    through_mean = gradient.mean(axes, keepdims=True)
    through_variance = normalised * (gradient * normalised).mean(axes, keepdims=True)
    of_operand = scale / deviation * (gradient - through_mean - through_variance)
    return [of_operand, (gradient * normalised).sum(axes), gradient.sum(axes)]
