"""The simplifications that both languages share, and the traits that remain when they fail.

Each unusual thing in a program has an edit that takes it away. So what is left in a shrunk program
is what its fault needs, and two faults can be told apart by that.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from farm_runners import tensors
from farm_runners.numbers import DType, widen, width
from farm_runners.protocol.specimens import Input
from farm_runners.tensors import Array

_TAME = 100  # an integer beyond this is large


@dataclass(frozen=True)
class Edit:
    """A change that makes a program simpler. One that fails is not tried again under its name."""

    name: str
    apply: Callable[[], None]
    may_add_traits: bool = False


def dtype_traits(dtype: DType) -> set[str]:
    """Name what sets a dtype apart from f32 and i32."""
    kind, bits = tensors.kind(dtype), width(dtype)
    if kind == "b":
        return {"boolean"}
    if kind == "c":
        return {"complex", "f64"} if bits == 128 else {"complex"}
    if kind == "f":
        return {{4: "f4", 8: "f8", 16: "half precision", 32: "", 64: "f64"}[bits]} - {""}
    traits = {{4: "4-bit", 8: "narrow", 16: "narrow", 32: "", 64: "64-bit"}[bits]} - {""}
    return traits | {"unsigned"} if kind == "u" else traits


def value_traits(array: Array) -> set[str]:
    if not array.size:
        return {"empty"}
    if tensors.kind(array.dtype) == "f" and not np.isfinite(array).all():
        return {"non-finite"}
    if tensors.kind(array.dtype) in "iu" and (np.abs(array.astype(float)) > _TAME).any():
        return {"large"}
    return set()


def dtype_changes(dtypes: Iterable[DType]) -> Iterator[tuple[DType, DType]]:
    """Pair each dtype with those that have fewer traits, the plainest first."""
    for dtype in dict.fromkeys(dtypes):
        kind = tensors.kind(dtype)
        plainer = ["f32"] if kind in "fc" else ["i32", "f32"]
        if kind == "u":
            plainer += ["ui32", f"i{width(dtype)}"]
        elif kind == "c":
            plainer.append("complex64")
        for name in plainer:
            if dtype_traits(tensors.numpy_dtype(name)) < dtype_traits(dtype):
                yield dtype, tensors.numpy_dtype(name)


def size_changes(shapes: Iterable[Sequence[int]]) -> Iterator[dict[int, int]]:
    """Yield mappings from sizes to simpler ones.

    Nothing is shrunk to 0 or 1, since those sizes bring faults of their own.
    """
    sizes = sorted({size for shape in shapes for size in shape}, reverse=True)
    large = [size for size in sizes if size > 2]
    if 0 in sizes:
        yield {0: 2}
    if len(large) > 1:
        yield dict.fromkeys(large, 2)
    for size in large:
        for smaller in dict.fromkeys((2, 4, size // 2 + 1)):
            if smaller < size:
                yield {size: smaller}


def resized(array: Array, sizes: dict[int, int]) -> Array:
    """Cut an array to new sizes. An empty one that grows is filled with ones."""
    shape = [sizes.get(size, size) for size in map(int, array.shape)]
    if not array.size:
        return np.ones(shape, array.dtype)
    return np.asarray(array[tuple(map(slice, shape))])


def converted(array: Array, dtype: DType) -> Array:
    """Convert an array to a plainer dtype, keeping the values that both hold."""
    values = widen(array)
    if values.dtype.kind == "c" and dtype.kind != "c":
        values = values.real
    if values.dtype.kind in "iu":
        values = np.clip(values.astype(float), -(2**23), 2**23)
    return np.asarray(values).astype(dtype)


def tamed(array: Array) -> Array:
    """Return an array with 1 in place of each value that is large or not finite."""
    if not value_traits(array) - {"empty"}:
        return array
    is_tame = np.abs(array.astype(float)) <= _TAME
    return np.where(is_tame, array, np.ones((), array.dtype))


def described(array: Array, dynamic: Sequence[int] = ()) -> Input:
    """Describe an array as a suite would, with every value written out."""
    words = [_spelled(value) for value in array.ravel()]
    if len(set(words)) <= 1:
        words = words[:1] or ["0"]
    spec = {"shape": array.shape, "dtype": tensors.dtype_name(array), "values": words}
    return spec | {"dynamic": list(dynamic)} if dynamic else spec


def _spelled(value: np.generic) -> str:
    if isinstance(value, np.bool_):
        return str(int(value))
    return str(value).strip("()").removesuffix(".0")
