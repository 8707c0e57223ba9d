"""JAX programs, traced to StableHLO."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.export
import jax.numpy as jnp

from farm_runners import stablehlo, tensors, warmup
from farm_runners.programs import load_entry
from farm_runners.protocol.outcomes import Broken


def warm() -> None:
    def sample(x: Any) -> Any:
        return jax.lax.fori_loop(0, 2, lambda _, y: jnp.tanh(y @ y) + y.sum(), x)[1:]

    jax.eval_shape(sample, jax.ShapeDtypeStruct((2, 2), "float32"))
    stablehlo.parse(os.devnull)  # JAX imports its dialects' modules on first use
    warmup.load("jaxlib.mlir.dialects.builtin", "jax.experimental.multihost_utils")


def lower(
    program: str,
    entry: str,
    seed: int,
    dynamic: list[list[int]],
    form: str,
    output: str,
    x64: bool | None = None,
    devices: int = 1,
) -> None:
    _configure(x64, devices)
    written = load_entry(program, entry, seed)
    scope, platform = jax.export.SymbolicScope(), "cuda" if form.endswith("cuda") else "cpu"

    def unknown(size: int) -> Any:
        # Dimensions of one size share a symbol, or `x + y` could not be traced. A symbol is >= 1.
        return jax.export.symbolic_shape(f"d{size}" if size else "d0 - 1", scope=scope)[0]

    arguments = [
        jax.ShapeDtypeStruct(
            [unknown(n) if at in dims else n for at, n in enumerate(x.shape)], x.dtype
        )
        for x, dims in zip(tensors.load_inputs(mapped=True), dynamic, strict=True)
    ]
    function = jax.jit(
        _flat(written), keep_unused=True, donate_argnums=_donated(written, arguments)
    )
    if any(dynamic):
        Path(output).write_text(
            jax.export.export(function, platforms=[platform])(*arguments).mlir_module()
        )
        text = str(stablehlo.parse(output))  # printed again without the locations, which hold paths
    else:
        text = function.trace(*arguments).lower(lowering_platforms=(platform,)).as_text()
    if devices > 1 and (used := stablehlo.partitions(text)) != devices:
        raise Broken(f"the case is for {devices} devices, and its program is sharded over {used}")
    Path(output).write_text(text)


def eager(
    program: str, entry: str, seed: int, output: str, x64: bool | None = None, devices: int = 1
) -> None:
    _configure(x64, devices)
    with jax.disable_jit():
        outputs = _flat(load_entry(program, entry, seed))(
            *map(jax.device_put, tensors.load_inputs())
        )
    tensors.save_reference(output, outputs)


def _configure(x64: bool | None, devices: int) -> None:
    if devices > 1:
        jax.config.update("jax_num_cpu_devices", devices)
    if x64 is not None:
        jax.config.update("jax_enable_x64", x64)
        for at, x in enumerate(tensors.load_inputs(mapped=True)):
            if jax.dtypes.canonicalize_dtype(x.dtype) != x.dtype:
                raise Broken(f"with `x64: false`, JAX would narrow input {at}, of {x.dtype}")


def _donated(function: Any, arguments: list[Any]) -> tuple[int, ...]:
    """What the program's own `jit` donates, which it would not do inside another."""
    if not hasattr(function, "trace"):
        return ()
    return tuple(function.trace(*arguments).donate_argnums)


def _flat(function: Callable[..., Any]) -> Callable[..., list[Any]]:
    def main(*inputs: Any) -> list[Any]:
        return list(jax.tree.leaves(tensors.flatten(function(*inputs))))

    return main
