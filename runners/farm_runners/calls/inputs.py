"""Makes the tensors that a suite describes."""

import hashlib
import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import numpy.random

from farm_runners import tensors
from farm_runners.calls import traits
from farm_runners.calls.traits import Traits
from farm_runners.protocol.actions import INPUT_TYPES
from farm_runners.protocol.dtypes import (
    EXTENDED,
    FOUR_BIT,
    MAX_RANK,
    MAX_TENSOR_BYTES,
    PAST_THE_LIMIT,
)
from farm_runners.protocol.invocations import Invocation, InvocationData
from farm_runners.protocol.outcomes import Broken
from farm_runners.tensors import Array

_CHUNK = 1 << 20
_NPY_MAGIC = b"\x93NUMPY"


def write(specs: list[dict[str, Any]], key: str, output: str) -> None:
    """Write a tensor for each spec. Random values depend only on `key` and its position."""
    described = [_traits_of(spec, at) for at, spec in enumerate(specs)]
    # Where strides make elements overlap, laying them out leaves them one value.
    arrays = (
        traits.laid_out([make(spec, f"{key}/{at}")], [described[at]])[0]
        for at, spec in enumerate(specs)
    )
    tensors.save_all(output, arrays)
    traits.save(output, described)


def _traits_of(spec: dict[str, Any], at: int) -> Traits:
    if "layout" in spec:
        _, channels, *space = spec["shape"]
        inner = [channels * math.prod(space[dim + 1 :]) for dim in range(len(space))]
        return Traits(at, [channels * math.prod(space), 1, *inner])
    return Traits(at, spec["strides"]) if "strides" in spec else Traits()


def add_cotangents(call: Invocation, like: list[Array], key: str) -> None:
    """Add to a call's inputs a random cotangent for each of these outputs."""
    described = traits.load(call.folder())
    for at, output in enumerate(like, len(described)):
        spec = {"shape": output.shape, "dtype": tensors.dtype_name(output)}
        tensors.save(f"{call.folder()}/{at}.npy", make(spec, f"{call.folder(key)}/{at}"))
    traits.save(call.folder(), described + [Traits(is_cotangent=True)] * len(like))


def write_inputs(
    calls: InvocationData,
    given: list[list[dict[str, Any]] | str],
    key: str,
    from_function: Callable[[str, Invocation], None] | None = None,
) -> None:
    """Write the inputs of every call, and the file that lists their types.

    Each call is `given` descriptions of tensors, or the name of a function that makes them.
    Only a front end can call such a function, by `from_function`.
    """
    for call, inputs in zip(Invocation.all_from(calls), given, strict=True):
        if isinstance(inputs, str):
            assert from_function
            from_function(inputs, call)
        else:
            write(inputs, call.folder(key), call.folder())
    write_types()


def write_types() -> None:
    types = map(tensors.mlir_type, tensors.load_inputs(mapped=True))
    Path(INPUT_TYPES).write_text("".join(f"{kind}\n" for kind in types))


def seed_for(key: str) -> int:
    """Derive the seed for an input function from `key`.

    With the run's own seed, the inputs would repeat the first of the weights.
    """
    return int.from_bytes(hashlib.sha256(key.encode()).digest()[:4], "little")


def make(spec: dict[str, Any], key: str) -> Array:
    """Make the tensor that a spec describes. `key` seeds its random values."""
    if "file" in spec:
        return _read(spec)
    shape = spec["shape"]
    dtype = tensors.numpy_dtype(spec["dtype"])
    if "values" in spec:
        parse = _number_type(dtype)
        values = np.array([parse(value) for value in spec["values"]], dtype)
        return np.full(shape, values[0], dtype) if values.size == 1 else values.reshape(shape)
    draw = _counter(spec["start"], dtype) if "start" in spec else _random(spec, dtype, key)
    flat = np.empty(math.prod(shape), dtype)
    for at in range(0, flat.size, _CHUNK):
        flat[at : at + _CHUNK] = draw(at, min(_CHUNK, flat.size - at))
    return flat.reshape(shape)


def _number_type(dtype: np.dtype[Any]) -> Callable[[Any], complex]:
    if tensors.kind(dtype) in "biu":
        return int
    if dtype.kind == "c":
        return complex
    return float


def _is_raw(spec: dict[str, Any]) -> bool:
    """Whether a tensor's file has only its elements' bytes, as `iree-run-module` reads them."""
    if "shape" not in spec or "dtype" not in spec or spec["file"].lower().endswith(".npy"):
        return False
    with open(spec["file"], "rb") as file:
        return file.read(len(_NPY_MAGIC)) != _NPY_MAGIC


def _read_raw(file: str, shape: list[int], name: str) -> Array:
    count, dtype = math.prod(shape), tensors.numpy_dtype(name)
    size = (count + 1) // 2 if name in FOUR_BIT else count * dtype.itemsize
    actual = Path(file).stat().st_size
    if actual != size:
        kind = "x".join([*map(str, shape), name])
        raise Broken(f"{file} has {actual:,} bytes, and a {kind} has {size:,}")
    raw = np.fromfile(file, np.uint8)
    if name in FOUR_BIT:
        return tensors.unpacked(raw, dtype, shape)
    return (raw.astype(bool) if name == "i1" else raw.view(dtype)).reshape(shape)


def _read(spec: dict[str, Any]) -> Array:
    if _is_raw(spec):
        return _read_raw(spec["file"], spec["shape"], spec["dtype"])
    try:
        array = tensors.load(spec["file"], mapped=True)
    except (ValueError, EOFError) as error:
        raise Broken(f"{spec['file']} is not a .npy file of numbers: {error}") from error
    if array.dtype.name == "void8":  # np.save writes a one-byte extended dtype as a raw byte
        if spec.get("dtype") not in EXTENDED:
            raise Broken(f"{spec['file']} does not say its dtype: give `shape` and `dtype` too")
        array = array.view(tensors.numpy_dtype(spec["dtype"]))
    if array.nbytes > MAX_TENSOR_BYTES or array.ndim > MAX_RANK:
        raise Broken(f"{spec['file']} {PAST_THE_LIMIT}")
    declared = (tuple(spec.get("shape", array.shape)), spec.get("dtype", tensors.dtype_name(array)))
    if declared != (array.shape, tensors.dtype_name(array)):
        raise Broken(f"{spec['file']} holds a {tensors.describe(array)}, unlike what the case says")
    if any(dim >= array.ndim for dim in spec.get("dynamic", ())):
        raise Broken(f"{spec['file']} has rank {array.ndim}, too low for its `dynamic`")
    return array


def _counter(start: float, dtype: np.dtype[Any]) -> Callable[[int, int], Array]:
    wide: Any = {"u": np.uint64, "i": np.int64}.get(tensors.kind(dtype), np.float64)
    return lambda at, count: np.arange(at, at + count, dtype=wide) + wide(start)


def _random(spec: dict[str, Any], dtype: np.dtype[Any], key: str) -> Callable[[int, int], Array]:
    seed = int.from_bytes(hashlib.sha256(key.encode()).digest(), "little")
    generator = np.random.Generator(np.random.PCG64(seed))
    kind = tensors.kind(dtype)
    default = {"b": (0, 1), "i": (-100, 100), "u": (0, 100)}.get(kind, (-1, 1))
    default = {"int4": (-8, 7), "uint4": (0, 15)}.get(dtype.name, default)
    low, high = spec.get("range", default)
    if kind in "biu":
        wide = np.uint64 if kind == "u" else np.int64
        return lambda _, count: generator.integers(low, high, count, wide, endpoint=True)
    draw: Callable[[int], Any] = partial(generator.uniform, low, high)
    if spec.get("normal"):
        draw = generator.standard_normal
    if dtype.kind == "c":
        return lambda _, count: draw(2 * count).view(np.complex128)
    return lambda _, count: draw(count)
