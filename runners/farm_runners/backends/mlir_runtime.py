"""The functions that MLIR's lowering expects of its runner's libraries, such as for printing."""

import ctypes
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from farm_runners import tensors
from farm_runners.numbers import round_to
from farm_runners.tensors import Array

_MARKS = {"printOpen": "( ", "printClose": " )", "printComma": ", ", "printNewline": "\n"}
_NUMBERS = {"I64": ctypes.c_int64, "U64": ctypes.c_uint64}
_NUMBERS_AS_G = {"F32": ctypes.c_float, "F64": ctypes.c_double}
_ELEMENTS = {
    **{name.upper(): name for name in ("i8", "i16", "i32", "i64", "f16", "bf16", "f32", "f64")},
    "Ind": "ui64",
    "C32": "complex64",
    "C64": "complex128",
}
_WORDS = ctypes.POINTER(ctypes.c_int64)


def viewed(descriptor: Sequence[int], dtype: np.dtype[Any]) -> Array:
    """Return the buffer that a memref's descriptor points to, without copying it."""
    _, address, offset, *rest = descriptor
    shape, strides = rest[: len(rest) // 2], rest[len(rest) // 2 :]
    if 0 in shape:
        return np.empty(shape, dtype)
    first = (ctypes.c_char * dtype.itemsize).from_address(address + offset * dtype.itemsize)
    raw = np.frombuffer(memoryview(first), f"V{dtype.itemsize}")
    steps = [stride * dtype.itemsize for stride in strides]
    return np.lib.stride_tricks.as_strided(raw, shape, steps).view(dtype)


class Runtime:
    """Those functions, as callbacks. They print as MLIR's own do, but into `printed`."""

    def __init__(self) -> None:
        self.printed: list[str] = []
        self._functions: dict[str, Any] = {}
        for name, mark in _MARKS.items():
            self._define(name, partial(self.printed.append, mark))
        for name, kind in (_NUMBERS | _NUMBERS_AS_G).items():
            self._define(f"print{name}", self._print_number, kind)
        for name in ("F16", "BF16"):
            self._define(f"print{name}", partial(self._print_bits, name.lower()), ctypes.c_uint16)
        self._define("printString", self._print_string, ctypes.c_char_p)
        for name, dtype in _ELEMENTS.items():
            print_memref = partial(self._print_memref, dtype)
            self._define(f"printMemref{name}", print_memref, ctypes.c_int64, _WORDS)
            by_address = partial(_with_unranked, print_memref)
            self._define(f"_mlir_ciface_printMemref{name}", by_address, _WORDS)
        self._define("memrefCopy", _copy, ctypes.c_int64, _WORDS, _WORDS)
        # LLVM calls these on a CPU that has no instruction for such a rounding.
        for source, kind in (("sf", ctypes.c_float), ("df", ctypes.c_double)):
            for target, dtype in (("bf", "bf16"), ("hf", "f16")):
                rounding = ctypes.CFUNCTYPE(ctypes.c_float, kind)(partial(_to_half, dtype))
                self._functions[f"__trunc{source}{target}2"] = rounding

    def symbols(self) -> Iterator[tuple[str, int | None]]:
        for name, function in self._functions.items():
            yield name, ctypes.cast(function, ctypes.c_void_p).value

    def _define(self, name: str, function: Callable[..., None], *takes: Any) -> None:
        self._functions[name] = ctypes.CFUNCTYPE(None, *takes)(function)

    def _print_number(self, number: float) -> None:
        self.printed.append(_spelt(number))

    def _print_bits(self, dtype: str, bits: int) -> None:
        self._print_number(float(np.array(bits, np.uint16).view(tensors.numpy_dtype(dtype))))

    def _print_string(self, text: bytes) -> None:
        self.printed.append(text.decode(errors="replace"))

    def _print_memref(self, dtype: str, rank: int, pointer: Any) -> None:
        descriptor = pointer[: 3 + 2 * rank]
        _, address, offset, *rest = descriptor
        self.printed.append(
            f"Unranked Memref base@ = {address:#x} rank = {rank} offset = {offset}"
            f" sizes = {rest[:rank]} strides = {rest[rank:]} data = \n"
            f"{_nested(np.atleast_1d(viewed(descriptor, tensors.numpy_dtype(dtype))))}\n"
        )


def _with_unranked(function: Callable[[int, Any], None], unranked: Any) -> None:
    """Call a function with the two words of an unranked memref: its rank, and its descriptor."""
    function(unranked[0], ctypes.cast(unranked[1], _WORDS))


def _copy(element_bytes: int, source: Any, target: Any) -> None:
    def view(unranked: Any) -> Array:
        descriptor = ctypes.cast(unranked[1], _WORDS)[: 3 + 2 * unranked[0]]
        return viewed(descriptor, np.dtype(f"V{element_bytes}"))

    view(target)[...] = view(source)


def _to_half(name: str, number: float) -> float:
    """Round to f16 or bf16, which a function returns in the low half of a float's register."""
    dtype = tensors.numpy_dtype(name)
    rounded = round_to(np.array(number), dtype).astype(dtype)
    return float(tensors.bits(rounded).astype(np.uint32).view(np.float32))


def _spelt(number: complex) -> str:
    if isinstance(number, complex):
        return f"({_spelt(number.real)},{_spelt(number.imag)})"
    if isinstance(number, int):
        return str(number)
    return "nan" if math.isnan(number) else f"{number:g}"


def _nested(array: Array) -> str:
    if array.ndim == 0:
        return _spelt(array.item())
    separator = ",  " if array.ndim == 1 else ", \n"
    return f"[{separator.join(_nested(np.asarray(row)) for row in array)}]"
