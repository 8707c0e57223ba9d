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
        # Importing it registers the dtype with NumPy. The import is lazy because some releases
        # take a second, and a reproducer's environment may lack the package.
        import ml_dtypes  # noqa: F401
    return np.dtype(DTYPES[name][0])


def dtype_name(array: Array) -> str:
    if array.dtype.name not in DTYPE_NAMES:
        raise Broken(f"the farm does not handle tensors of {array.dtype.name}")
    return DTYPE_NAMES[array.dtype.name]


def kind(dtype: np.dtype[Any]) -> str:
    """Return NumPy's kind letter for a dtype, including those that NumPy sees as raw bytes."""
    if dtype.name == "int4":
        return "i"
    if dtype.name == "uint4":
        return "u"
    return "f" if dtype.kind == "V" else dtype.kind


def bits(array: Array) -> Array:
    """View an array as unsigned integers, for a library that does not know its dtype."""
    return array.view(f"u{array.itemsize}")


def packed(array: Array) -> Array:
    """Pack four-bit elements two to a byte, with the first in the low half."""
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
    element = MLIR_SPELLINGS.get(name, name)
    return f"tensor<{'x'.join([*map(str, array.shape), element])}>"


def load(path: Path | str, mapped: bool = False) -> Array:
    array: Array = np.load(path, mmap_mode="r" if mapped else None)
    if isinstance(array, np.lib.npyio.NpzFile):
        raise ValueError("it is an .npz archive; save each array by itself, with numpy.save")
    fields = array.dtype.names
    if fields and len(fields) == 1 and fields[0] in DTYPES:  # as `save` writes an extended dtype
        return array.view(numpy_dtype(fields[0]))
    if array.dtype.str[1:] == "V2":  # np.save writes bf16 as two raw bytes, as in users' own files
        return array.view(numpy_dtype("bf16"))
    return array


def paths(folder: Path | str) -> list[Path]:
    count = len(list(Path(folder).glob("*.npy")))
    return [Path(folder, f"{n}.npy") for n in range(count)]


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
    name = dtype_name(array)
    native = array.astype(numpy_dtype(name), casting="equiv", copy=False)
    if name in EXTENDED:
        # .npy cannot express this dtype, so it is stored as the name of a record's only field.
        native = native.view([(name, f"u{native.itemsize}")])
    np.save(path, native)
