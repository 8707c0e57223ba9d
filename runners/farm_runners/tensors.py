"""Tensors on disk: a folder of 0.npy, 1.npy and so on."""

import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm_runners.protocol.actions import INPUT_TYPES, INPUTS
from farm_runners.protocol.dtypes import DTYPE_NAMES, DTYPES, MLIR_SPELLINGS
from farm_runners.protocol.outcomes import Broken

Array = NDArray[Any]


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name == "bf16":
        # Which teaches NumPy the name. Late, since it takes a second, and a reproducer may lack it.
        import ml_dtypes  # noqa: F401
    return np.dtype(DTYPES[name][0])


def dtype_name(array: Array) -> str:
    if array.dtype.name not in DTYPE_NAMES:
        raise Broken(f"the farm does not handle tensors of {array.dtype.name}")
    return DTYPE_NAMES[array.dtype.name]


def describe(array: Array) -> str:
    return "x".join([*map(str, array.shape), dtype_name(array)])


def mlir_type(array: Array) -> str:
    name = dtype_name(array)
    return f"tensor<{'x'.join([*map(str, array.shape), MLIR_SPELLINGS.get(name, name)])}>"


def flatten(value: Any) -> list[Any]:
    """Depth first, dicts by sorted key."""
    if isinstance(value, Mapping):
        value = [value[key] for key in sorted(value)]
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in flatten(item)]
    return [] if value is None else [value]


def load(path: Path | str, mapped: bool = False) -> Array:
    array: Array = np.load(path, mmap_mode="r" if mapped else None)
    if isinstance(array, np.lib.npyio.NpzFile):
        raise ValueError("it is an .npz archive; save each array by itself, with numpy.save")
    if array.dtype.names and array.dtype.names[0] in DTYPES and len(array.dtype.names) == 1:
        return array.view(numpy_dtype(array.dtype.names[0]))
    # This is all that np.save writes for bf16, in users' files and in the first release's.
    return array.view(numpy_dtype("bf16")) if array.dtype.str[1:] == "V2" else array


def paths(folder: Path | str) -> list[Path]:
    return [Path(folder, f"{n}.npy") for n in range(len(list(Path(folder).glob("*.npy"))))]


def load_inputs(mapped: bool = False) -> Iterator[Array]:
    return (load(path, mapped) for path in paths(INPUTS))


def input_types() -> list[str]:
    if not Path(INPUT_TYPES).exists():  # as in a bundle of format 1
        return [mlir_type(array) for array in load_inputs(mapped=True)]
    return Path(INPUT_TYPES).read_text().splitlines()


def save_all(folder: Path | str, values: Iterable[Any]) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    Path(folder).mkdir(parents=True)
    for index, value in enumerate(values):
        array = np.asarray(value, order="C")
        native = array.astype(numpy_dtype(name := dtype_name(array)), casting="equiv", copy=False)
        if native.dtype.kind == "V":  # .npy has no word for it, so a record's one field names it
            native = native.view([(name, f"u{native.itemsize}")])
        np.save(Path(folder, f"{index}.npy"), native)


def save_reference(folder: str, values: list[Any]) -> None:
    if not values:
        raise Broken("the reference has no outputs, so there is nothing to compare")
    save_all(folder, values)
