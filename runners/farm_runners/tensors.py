"""Tensors on disk: a folder of 0.npy, 1.npy and so on."""

import math
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm_runners.protocol.actions import INPUT_TYPES, INPUTS
from farm_runners.protocol.dtypes import DTYPE_NAMES, DTYPES, EXTENDED, MLIR_SPELLINGS
from farm_runners.protocol.outcomes import Broken

Array = NDArray[Any]


def warm() -> None:
    with tempfile.TemporaryDirectory() as folder:
        save_all(folder, [np.zeros(1)])
        describe(*load_inputs(True, folder))


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name in EXTENDED:
        # Which teaches NumPy the name. Late, since it takes a second, and a reproducer may lack it.
        import ml_dtypes  # noqa: F401
    return np.dtype(DTYPES[name][0])


def dtype_name(array: Array) -> str:
    if array.dtype.name not in DTYPE_NAMES:
        raise Broken(f"the farm does not handle tensors of {array.dtype.name}")
    return DTYPE_NAMES[array.dtype.name]


def kind(dtype: np.dtype[Any]) -> str:
    """NumPy's letter for it, also for a dtype that NumPy takes for untyped bytes."""
    return {"int4": "i", "uint4": "u"}.get(dtype.name, "f" if dtype.kind == "V" else dtype.kind)


def bits(array: Array) -> Array:
    """For a library that does not know the dtype."""
    return array.view(f"u{array.itemsize}")


def packed(array: Array) -> Array:
    """Four-bit elements, two to a byte, the first in the low half."""
    halves = np.append(bits(array).ravel() & 15, np.zeros(array.size % 2, np.uint8))
    pairs: Array = halves[::2] | halves[1::2] << 4
    return pairs


def unpacked(raw: Array, dtype: np.dtype[Any], shape: Sequence[int]) -> Array:
    halves = np.stack([raw & 15, raw >> 4], axis=1).ravel()
    return halves[: math.prod(shape)].view(dtype).reshape(shape)


def describe(array: Array) -> str:
    return "x".join([*map(str, array.shape), dtype_name(array)])


def mlir_type(array: Array) -> str:
    name = dtype_name(array)
    return f"tensor<{'x'.join([*map(str, array.shape), MLIR_SPELLINGS.get(name, name)])}>"


def load(path: Path | str, mapped: bool = False) -> Array:
    array: Array = np.load(path, mmap_mode="r" if mapped else None)
    if isinstance(array, np.lib.npyio.NpzFile):
        raise ValueError("it is an .npz archive; save each array by itself, with numpy.save")
    if array.dtype.names and array.dtype.names[0] in DTYPES and len(array.dtype.names) == 1:
        return array.view(numpy_dtype(array.dtype.names[0]))
    # This is all that np.save writes for bf16, so users' own files have it.
    return array.view(numpy_dtype("bf16")) if array.dtype.str[1:] == "V2" else array


def paths(folder: Path | str) -> list[Path]:
    return [Path(folder, f"{n}.npy") for n in range(len(list(Path(folder).glob("*.npy"))))]


def load_inputs(mapped: bool = False, folder: str = INPUTS) -> Iterator[Array]:
    return (load(path, mapped) for path in paths(folder))


def input_types() -> list[str]:
    return Path(INPUT_TYPES).read_text().splitlines()


def save_all(folder: Path | str, values: Iterable[Any]) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    Path(folder).mkdir(parents=True)
    for index, value in enumerate(values):
        save(Path(folder, f"{index}.npy"), value)


def save(path: Path | str, value: Any) -> None:
    array = np.asarray(value, order="C")
    native = array.astype(numpy_dtype(name := dtype_name(array)), casting="equiv", copy=False)
    if name in EXTENDED:  # .npy has no word for it, so a record's one field names it
        native = native.view([(name, f"u{native.itemsize}")])
    np.save(path, native)
