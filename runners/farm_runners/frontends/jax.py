"""JAX programs, traced to StableHLO."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

import jax
import jax.export
import jax.numpy as jnp
import numpy as np
from jax._src.lax import lax as lax_internal

from farm_runners import tensors
from farm_runners.calls import arguments, dimensions, inputs, programs, traits
from farm_runners.calls.dimensions import Unknown
from farm_runners.calls.nesting import Named, leaves
from farm_runners.calls.outputs import save_reference
from farm_runners.calls.traits import Traits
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
        found = arguments.save(programs.function(namespace, name)(), name, call, _is_array)
        arguments.save_tensors(call, map(_words_if_keys, found), list(map(_traits_of, found)))

    inputs.write_inputs(calls, given, key, from_function)


def _is_array(value: Any) -> bool:
    return isinstance(value, jax.Array | np.ndarray | np.generic)


def _is_keys(value: Any) -> bool:
    return hasattr(value, "dtype") and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)


def _words_if_keys(value: Any) -> Any:
    return jax.random.key_data(value) if _is_keys(value) else value


def _traits_of(array: Any) -> Traits:
    if _is_keys(array):
        return Traits(key_impl=str(jax.random.key_impl(array)))
    return Traits(is_weak=getattr(array, "weak_type", False))


def _as_given(array: Any, each: Traits) -> Any:
    """Give an input back what its file cannot hold."""
    if each.key_impl:
        return jax.random.wrap_key_data(array, impl=each.key_impl)
    if each.is_weak:
        return lax_internal._convert_element_type(array, array.dtype, weak_type=True)
    return array


def lower(
    program: str,
    entry: str,
    seed: int,
    calls: InvocationData,
    keeps_state: bool,
    form: str,
    output: str,
    x64: bool | None = None,
    devices: int = 1,
) -> None:
    _configure(x64, devices)
    namespace = programs.load(program, seed)
    platform = "cuda" if form.endswith("cuda") else "cpu"
    texts = {
        name: _lowered(programs.function(namespace, alike[0].entry), alike, platform)
        for name, alike in dimensions.by_function(Invocation.all_from(calls)).items()
    }
    text = stablehlo.joined(texts) if keeps_state else texts["main"]
    stablehlo.refuse_callbacks(text)
    if devices > 1:
        used = mlir_text.devices(text)
        if used != devices:
            raise Broken(
                f"the case is for {devices} devices, and its program is sharded over {used}"
            )
    Path(output).write_text(text)


def _lowered(written: Callable[..., Any], calls: list[Invocation], platform: str) -> str:
    """Return a module whose `main` serves all these calls."""
    unknowns = dimensions.unknowns(calls)
    shapes = _input_shapes(calls[0], unknowns)
    _require_one_form(calls)
    function = _flat_jit(written, calls[0], shapes)
    if not unknowns:
        return str(function.trace(*shapes).lower(lowering_platforms=(platform,)).as_text())
    try:
        exported = jax.export.export(function, platforms=[platform])(*shapes)
    except NotImplementedError as error:
        if "callback" in str(error):
            raise Broken(stablehlo.CALLS_BACK) from error
        raise
    # It is printed again without its locations, which hold paths.
    return str(stablehlo.parse_text(exported.mlir_module()))


def _require_one_form(calls: list[Invocation]) -> None:
    """Refuse calls whose one input function gave each other constants or types."""
    forms = {
        (call.layout.read_bytes(), *map(tensors.describe, tensors.load_inputs(True, call.folder())))
        for call in calls
        if call.layout.exists()
    }
    if len(forms) > 1:
        raise Broken(
            "calls differ in their constants or types, and are one compiled function\n"
            "Give each its own function for its inputs."
        )


def _input_shapes(call: Invocation, unknowns: dict[tuple[int, int], Unknown]) -> list[Any]:
    """Return the shape and dtype of each input, with a symbol for each dynamic dimension."""
    constraints = []
    for unknown in dict.fromkeys(unknowns.values()):
        for relation, bound in ((">=", unknown.least), ("<=", unknown.most)):
            if bound is not None:
                constraints.append(f"{_expression(unknown)} {relation} {bound}")
    scope = jax.export.SymbolicScope(constraints) if unknowns else None
    shapes = []
    for at, array in enumerate(tensors.load_inputs(True, call.folder())):
        if jax.dtypes.canonicalize_dtype(array.dtype) != array.dtype:
            raise Broken(f"with `x64: false`, JAX would narrow input {at}, of {array.dtype}")
        shape = list(array.shape)
        for dim in range(array.ndim):
            if (at, dim) in unknowns:
                (shape[dim],) = jax.export.symbolic_shape(
                    _expression(unknowns[at, dim]), scope=scope
                )
        shapes.append(jax.ShapeDtypeStruct(shape, array.dtype))
    return shapes


def _expression(unknown: Unknown) -> str:
    may_be_zero = 0 in unknown.sizes or unknown.least == 0  # which a symbol may not
    return f"{unknown.multiple_of} * {unknown.name} - {unknown.multiple_of * may_be_zero}"


def traced(
    program: str, seed: int, calls: list[Invocation], x64: bool | None = None, devices: int = 1
) -> Iterator[Any]:
    """Yield each call as JAX lowers it for the CPU, and for the sizes of its inputs."""
    _configure(x64, devices)
    namespace = programs.load(program, seed)
    for call in calls:
        shapes = _input_shapes(call, {})
        written = programs.function(namespace, call.entry)
        yield _flat_jit(written, call, shapes).trace(*shapes).lower()


def eager(
    program: str,
    entry: str,
    seed: int,
    calls: InvocationData,
    judged: list[int | None],
    output: str,
    x64: bool | None = None,
    devices: int = 1,
) -> None:
    _configure(x64, devices)
    with jax.disable_jit():
        namespace = programs.load(program, seed)
        for call in Invocation.all_from(calls):
            if call.number not in judged:
                continue
            _input_shapes(call, {})  # which refuses what JAX would narrow
            given = list(map(jax.device_put, tensors.load_inputs(folder=call.folder())))
            named = _named_outputs(programs.function(namespace, call.entry), call, given)
            save_reference(call.folder(output), [x for _, x in named], [name for name, _ in named])


def _configure(x64: bool | None, devices: int) -> None:
    if devices > 1:
        jax.config.update("jax_num_cpu_devices", devices)
    if x64 is not None:
        jax.config.update("jax_enable_x64", x64)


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


def _flat_jit(function: Callable[..., Any], call: Invocation, shapes: list[Any]) -> Any:
    def main(*given: Any) -> _FlatOutputs:
        return _FlatOutputs(_named_outputs(function, call, given))

    return jax.jit(main, keep_unused=True, donate_argnums=_donated(function, call, shapes))


def _donated(function: Any, call: Invocation, shapes: list[Any]) -> tuple[int, ...]:
    """Return the indices of the inputs that the program's own `jit` donates.

    An inner `jit` donates nothing, so the outer one must do it instead.
    """
    if not hasattr(function, "trace"):
        return ()
    shapes = [
        shape if each == Traits() else jax.eval_shape(partial(_as_given, each=each), shape)
        for shape, each in zip(shapes, traits.load(call.folder()), strict=True)
    ]
    positional, keywords = arguments.around(shapes, call)
    infos = jax.tree.leaves(function.trace(*positional, **keywords).args_info)
    # The jit's own arguments leave the static ones out, and keep the order of the rest.
    given = [x for x in jax.tree.leaves((positional, keywords)) if any(x is y for y in shapes)]
    if not any(info.donated for info in infos):
        return ()
    if len(infos) != len(given):
        raise Broken("a function that donates must be given its constants as static arguments")
    donated = [x for x, info in zip(given, infos, strict=True) if info.donated]
    return tuple(at for at, shape in enumerate(shapes) if any(shape is x for x in donated))


def _named_outputs(function: Callable[..., Any], call: Invocation, given: Sequence[Any]) -> Named:
    def inside(value: Any) -> Named:
        found = jax.tree_util.tree_flatten_with_path(value)[0]
        # A static leaf, such as a layer's activation, is no output.
        values = [(path, x) for path, x in found if not callable(x) and not isinstance(x, str)]
        return [(jax.tree_util.keystr(path), _words_if_keys(leaf)) for path, leaf in values]

    as_given = list(map(_as_given, given, traits.load(call.folder())))
    positional, keywords = arguments.around(as_given, call)
    return leaves(function(*positional, **keywords), inside=inside)
