"""Sixty distinct small programs: a third each in JAX, torch and StableHLO."""

from itertools import product
from typing import Any

_UNARY = ("tanh", "exp", "abs", "sin")
_PYTHON = (
    "{m}.{f}(x) * y + x",
    "{m}.{f}(x @ y.T)",
    "{m}.{f}(x - y).sum(1)",
    "{m}.where(x > y, {m}.{f}(x), y)",
    "{m}.{f}(x)[1:] - y[:-1]",
)
_STABLEHLO = ("add", "multiply", "subtract", "maximum", "minimum")
_STABLEHLO_UNARY = ("tanh", "exponential", "abs", "sine")


def cases() -> list[dict[str, Any]]:
    """Return the corpus as a suite's cases.

    Each is compared with its front end's default reference, under a derived bound.
    """
    found = []
    for number, (form, unary) in enumerate(product(range(5), range(4))):
        shape = [4 + number, 8]
        tensor = f"tensor<{shape[0]}x8xf32>"
        sources = {}
        for frontend, prelude, module in [
            ("jax", "import jax.numpy as jnp", "jnp"),
            ("torch", "import torch", "torch"),
        ]:
            expression = _PYTHON[form].format(m=module, f=_UNARY[unary])
            sources[frontend] = f"{prelude}\ndef main(x, y):\n    return {expression}"
        sources["stablehlo"] = (
            f"func.func @main(%x: {tensor}, %y: {tensor}) -> {tensor} {{\n"
            f"  %a = stablehlo.{_STABLEHLO_UNARY[unary]} %x : {tensor}\n"
            f"  %b = stablehlo.{_STABLEHLO[form]} %a, %y : {tensor}\n"
            f"  return %b : {tensor}\n}}\n"
        )
        for frontend, source in sources.items():
            targets = ["xla-cpu", "iree-cpu"] if frontend == "jax" else ["iree-cpu"]
            found.append(
                {
                    "name": f"{frontend}_{number}",
                    "frontend": frontend,
                    "source": source,
                    "inputs": [{"shape": shape, "dtype": "f32"}] * 2,
                    "targets": targets,
                }
            )
    return found
