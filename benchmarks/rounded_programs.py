"""JAX programs whose results depend on rounding, each with a place where a fault can be planted.

The variable FAULT names the fault. Only the steps under test are given it, so the reference sees
the right program. Each function's docstring has its inputs' shapes, in terms of a size `n`.
"""

import os
from typing import Any

import jax
import jax.numpy as jnp

FAULT = os.environ.get("FAULT")
_FEWER_BITS = {"float64": (8, 23), "float32": (8, 10), "float16": (5, 5), "bfloat16": (8, 3)}


def plant(x: Any) -> Any:
    """Return a value as a compiler with the fault would compute it."""
    if FAULT == "tail":  # the last element of each row is not written
        return x.at[..., -1].set(0)
    if FAULT == "stale-row":  # the last row repeats the one before it
        return x.at[-1].set(x[-2])
    if FAULT == "swap":  # two neighbouring columns change places
        return x.at[..., :2].set(x[..., 1::-1])
    if FAULT == "sign":  # the first quarter of the rows have the wrong sign
        return x.at[: len(x) // 4].multiply(-1)
    if FAULT == "constant":  # a factor is wrong in the middle of its digits
        return x * (1 + float(jnp.finfo(x.dtype).eps) ** 0.5)
    if FAULT == "precision":  # it is held in a narrower format
        return jax.lax.reduce_precision(x, *_FEWER_BITS[x.dtype.name])
    return x


def _small(x: Any) -> Any:
    return x * (1 / 256 if x.dtype == jnp.float16 else 1e-7)


def long_sum(x: Any) -> Any:
    """(64 * n, 32)"""
    return plant((x * 9).sum(0))


def positive_sum(x: Any) -> Any:
    """(32, 16 * n)"""
    return plant(jnp.exp(x / 2).mean(1) * x[:, 0])


def running_sum(x: Any) -> Any:
    """(8, 2 * n)"""
    return plant(jnp.cumsum(x, 1))


def matmul(a: Any, b: Any) -> Any:
    """(16, 4 * n), (4 * n, 24)"""
    return plant(a @ b)


def small_matmul(a: Any, b: Any) -> Any:
    """(16, n), (n, 24)"""
    return plant(_small(a) @ b)


def convolution(image: Any, kernel: Any) -> Any:
    """(4, 4, n, 8), (6, 4, 3, 3)"""
    return jax.lax.conv(plant(image), kernel, (1, 1), "SAME")


def cancellation(x: Any) -> Any:
    """(16, n)"""
    return (plant(x) + 4) * 3 - 12


def variance(x: Any) -> Any:
    """(32, n)"""
    shifted = plant(x) + 1
    return (shifted * shifted).mean(1) - shifted.mean(1) ** 2, shifted.mean(0)


def polynomial(x: Any) -> Any:
    """(16, n)"""
    x = plant(x)
    return ((x / 4 - 1) * x + 3) * x - 2


def small_outputs(x: Any, y: Any) -> Any:
    """(16, n), (16, n)"""
    return _small(plant(x * y + x))


def activations(x: Any) -> Any:
    """(16, n)"""
    x = plant(x)
    return jax.nn.gelu(x) + jax.nn.silu(x) * jnp.tanh(x)


def softmax(x: Any) -> Any:
    """(8, 8 * n)"""
    return plant(jax.nn.softmax(x * 2))


def cross_entropy(logits: Any, targets: Any) -> Any:
    """(32, n), (32, n)"""
    losses = -jax.nn.log_softmax(plant(logits)) * jnp.abs(targets)
    return losses.sum(1), losses.mean(0)


def layer_norm(x: Any, gain: Any) -> Any:
    """(16, 2 * n), (2 * n,)"""
    centred = x - x.mean(1, keepdims=True)
    return plant(centred * jax.lax.rsqrt(centred.var(1, keepdims=True) + 1e-3)) * gain


def rms_norm(x: Any, gain: Any) -> Any:
    """(16, 2 * n), (2 * n,)"""
    return plant(x) / jnp.sqrt((x * x).mean(1, keepdims=True) + 1e-3) * gain


def attention(q: Any, k: Any, v: Any) -> Any:
    """(n, 16), (n, 16), (n, 16)"""
    is_visible = jnp.tri(len(q), dtype=bool)
    return jax.nn.softmax(jnp.where(is_visible, q @ k.T / 4, -1e4)) @ plant(v)


def _gradients(x: Any, y: Any, first: Any, second: Any, activation: Any) -> Any:
    def loss(weights: Any) -> Any:
        hidden = activation(x @ weights[0] / 4)
        return jnp.mean((hidden @ weights[1] / 4 - y) ** 2)

    return jax.value_and_grad(loss)((first, second))


def gradient(x: Any, y: Any, first: Any, second: Any) -> Any:
    """(n, 16), (n, 8), (16, 16), (16, 8)"""
    loss, (of_first, of_second) = _gradients(x, y, first, second, jax.nn.relu)
    return loss, of_first, plant(of_second)


def adam_step(x: Any, y: Any, first: Any, second: Any, moment: Any) -> Any:
    """(n, 16), (n, 8), (16, 16), (16, 8), (16, 16)"""
    loss, (slope, _) = _gradients(x, y, first, second, jnp.tanh)
    mean = plant(0.09 * moment + 0.1 * slope)
    square = 0.01 * moment**2 + 0.01 * slope**2
    return loss, first - 0.01 * (mean / (jnp.sqrt(square) + 1e-3) + 0.1 * first), mean


def recurrence(xs: Any, weights: Any) -> Any:
    """(n, 16), (16, 16)"""

    def step(state: Any, x: Any) -> Any:
        state = jnp.tanh(state @ weights / 8 + x)
        return state, state

    return jax.lax.scan(step, jnp.zeros_like(xs[0]), plant(xs))[1]


def leaky_loop(x: Any) -> Any:
    """(16, n)"""
    return jax.lax.fori_loop(0, 40, lambda _, y: y * 0.75 + plant(x), x)


def newton(x: Any) -> Any:
    """(16, n)"""
    square = x * x + 1
    return plant(jax.lax.fori_loop(0, 8, lambda _, y: (y + square / y) / 2, square))


PROGRAMS = (
    *(long_sum, positive_sum, running_sum, matmul, small_matmul, convolution, cancellation),
    *(variance, polynomial, small_outputs, activations, softmax, cross_entropy, layer_norm),
    *(rms_norm, attention, gradient, adam_step, recurrence, leaky_loop, newton),
)
