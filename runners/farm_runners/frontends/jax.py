"""JAX programs, traced to StableHLO."""

from collections.abc import Callable, Sequence
from itertools import chain, repeat
from pathlib import Path
from typing import Any, Self

import jax
import jax.export
import jax.numpy as jnp
import numpy as np

from farm_runners import tensors
from farm_runners.calls import arguments, inputs, programs
from farm_runners.calls.nesting import Named, leaves
from farm_runners.calls.outputs import save_reference
from farm_runners.frameworks import stablehlo
from farm_runners.process import warmup
from farm_runners.protocol import mlir_text
from farm_runners.protocol.invocations import Invocation, InvocationData
from farm_runners.protocol.outcomes import Broken


def warm() -> None:
    def sample(x: Any) -> Any:
        return jax.lax.fori_loop(0, 2, lambda _, y: jnp.tanh(y @ y) + y.sum(), x)[1:]

    jax.eval_shape(sample, jax.ShapeDtypeStruct((2, 2), "float32"))
    stablehlo.warm()
    warmup.load("jaxlib.mlir.dialects.builtin", "jax.experimental.multihost_utils")


def write_inputs(
    program: str,
    seed: int,
    calls: InvocationData,
    given: list[Any],
    key: str,
    x64: bool | None = None,
    devices: int = 1,
) -> None:
    _configure(x64, devices)
    namespace = programs.load(program, seed)
    programs.reseed(inputs.seed_for(key))

    def from_function(name: str, call: Invocation) -> None:
        made = programs.function(namespace, name)()
        arguments.save(made, name, call, (jax.Array, np.ndarray), jnp.asarray)

    inputs.write_inputs(calls, given, key, from_function)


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
    written = programs.load_entry(program, entry, seed)
    platform = "cuda" if form.endswith("cuda") else "cpu"
    shapes = _input_shapes(dynamic)
    function = _flat_jit(written, shapes)
    if any(dynamic):
        export = jax.export.export(function, platforms=[platform])
        Path(output).write_text(export(*shapes).mlir_module())
        text = str(stablehlo.parse(output))  # printed again without the locations, which hold paths
    else:
        text = function.trace(*shapes).lower(lowering_platforms=(platform,)).as_text()
    if devices > 1:
        used = mlir_text.devices(text)
        if used != devices:
            raise Broken(
                f"the case is for {devices} devices, and its program is sharded over {used}"
            )
    Path(output).write_text(text)


def _input_shapes(dynamic: list[list[int]]) -> list[Any]:
    """Return the shape and dtype of each input, with a symbol for each dynamic dimension."""
    scope = jax.export.SymbolicScope() if any(dynamic) else None

    def unknown(size: int) -> Any:
        # Dimensions of one size share a symbol, or `x + y` could not be traced. A symbol is >= 1.
        symbol = f"d{size}" if size else "d0 - 1"
        return jax.export.symbolic_shape(symbol, scope=scope)[0]

    shapes = []
    arrays = tensors.load_inputs(mapped=True)
    for array, dims in zip(arrays, chain(dynamic, repeat([])), strict=False):
        shape = list(array.shape)
        for at, size in enumerate(array.shape):
            if at in dims:
                shape[at] = unknown(size)
        shapes.append(jax.ShapeDtypeStruct(shape, array.dtype))
    return shapes


def traced(program: str, entry: str, seed: int, x64: bool | None = None, devices: int = 1) -> Any:
    """Return the program as JAX lowers it for the CPU, and for the sizes of its inputs."""
    _configure(x64, devices)
    shapes = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in tensors.load_inputs(mapped=True)]
    return _flat_jit(programs.load_entry(program, entry, seed), shapes).trace(*shapes).lower()


def eager(
    program: str, entry: str, seed: int, output: str, x64: bool | None = None, devices: int = 1
) -> None:
    _configure(x64, devices)
    with jax.disable_jit():
        written = programs.load_entry(program, entry, seed)
        named = _named_outputs(written, list(map(jax.device_put, tensors.load_inputs())))
    save_reference(output, [x for _, x in named], [name for name, _ in named])


def _configure(x64: bool | None, devices: int) -> None:
    if devices > 1:
        jax.config.update("jax_num_cpu_devices", devices)
    if x64 is not None:
        jax.config.update("jax_enable_x64", x64)
        for at, x in enumerate(tensors.load_inputs(mapped=True)):
            if jax.dtypes.canonicalize_dtype(x.dtype) != x.dtype:
                raise Broken(f"with `x64: false`, JAX would narrow input {at}, of {x.dtype}")


@jax.tree_util.register_pytree_with_keys_class
class _FlatOutputs:
    """A program's outputs in the farm's order. JAX writes their names into the IR."""

    def __init__(self, named: Named) -> None:
        self._named = named

    def tree_flatten_with_keys(self) -> tuple[Named, tuple[str, ...]]:
        paths = [(name.removeprefix("result"), leaf) for name, leaf in self._named]
        return paths, tuple(name for name, _ in self._named)

    @classmethod
    def tree_unflatten(cls, names: Sequence[str], values: Sequence[Any]) -> Self:
        return cls(list(zip(names, values, strict=True)))


def _flat_jit(function: Callable[..., Any], shapes: list[Any]) -> Any:
    def main(*given: Any) -> _FlatOutputs:
        return _FlatOutputs(_named_outputs(function, given))

    return jax.jit(main, keep_unused=True, donate_argnums=_donated(function, shapes))


def _donated(function: Any, shapes: list[Any]) -> tuple[int, ...]:
    """Return the indices of the inputs that the program's own `jit` donates.

    An inner `jit` donates nothing, so the outer one must do it instead.
    """
    if not hasattr(function, "trace"):
        return ()
    positional, keywords = arguments.around(shapes, Invocation(""))
    infos = jax.tree.leaves(function.trace(*positional, **keywords).args_info)
    # The jit's own arguments leave the static ones out, and keep the order of the rest.
    given = [x for x in jax.tree.leaves((positional, keywords)) if any(x is y for y in shapes)]
    if not any(info.donated for info in infos):
        return ()
    if len(infos) != len(given):
        raise Broken("a function that donates must be given its constants as static arguments")
    donated = [x for x, info in zip(given, infos, strict=True) if info.donated]
    return tuple(at for at, shape in enumerate(shapes) if any(shape is x for x in donated))


def _named_outputs(function: Callable[..., Any], given: Sequence[Any]) -> Named:
    def inside(value: Any) -> Named:
        found = jax.tree_util.tree_flatten_with_path(value)[0]
        return [(jax.tree_util.keystr(path), leaf) for path, leaf in found]

    positional, keywords = arguments.around(given, Invocation(""))
    return leaves(function(*positional, **keywords), inside=inside)
