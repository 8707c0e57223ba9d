"""A heap for code that checks no bounds. Each buffer is poisoned, and has a margin on each side."""

import ctypes
from collections.abc import Iterator

import numpy as np

from farm_runners.protocol import poison
from farm_runners.protocol.outcomes import Difference, Outcome, Stop
from farm_runners.tensors import Array

_MARGIN = 4096
ALIGNMENT = 64


class GuardedHeap:
    """An allocator that detects out-of-bounds writes and invalid frees."""

    def __init__(self) -> None:
        self._live: dict[int, tuple[str, Array]] = {}  # address: (name, block with its margins)
        self._faults: list[tuple[str, str]] = []  # (signature, where it happened)
        self._stray_bytes = 0
        self._functions = {
            "alloc": ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)(self._allocate),
            "free": ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self._free),
        }

    def symbols(self) -> Iterator[tuple[str, int | None]]:
        """Yield the name and address of what MLIR's lowering calls in place of malloc and free."""
        for name, function in self._functions.items():
            yield f"_mlir_memref_to_llvm_{name}", ctypes.cast(function, ctypes.c_void_p).value

    def copy(self, array: Array, name: str) -> Array:
        guarded = self._new(array.nbytes, name).view(array.dtype).reshape(array.shape)
        guarded[...] = array
        return guarded

    def check(self) -> None:
        """Raise a crash if any margin was written to, or any free was invalid."""
        for address in self._live:
            self._check_margins(address)
        if self._faults:
            signature, _ = self._faults[0]
            message = "\n".join(what + where for what, where in self._faults[:20])
            size = None
            if self._stray_bytes:
                size = Difference(amounts={"bytes written outside": self._stray_bytes})
            raise Stop(Outcome("crash", signature, message, difference=size))

    def _new(self, size: int, name: str) -> Array:
        block = np.full(size + 2 * _MARGIN + ALIGNMENT, poison.BYTE, np.uint8)
        padding = -block.ctypes.data % ALIGNMENT
        block = block[padding:][: size + 2 * _MARGIN]
        self._live[block.ctypes.data + _MARGIN] = name, block
        return block[_MARGIN:][:size]

    def _allocate(self, size: int) -> int:
        try:
            self._new(size, "an allocation")
        except (MemoryError, ValueError):  # an exception cannot unwind through the JIT's frames
            return 0
        return next(reversed(self._live))

    def _free(self, address: int | None) -> None:
        if not address:
            return
        if address in self._live:
            self._check_margins(address)
            _, block = self._live.pop(address)
            block.fill(poison.BYTE)
        else:
            self._faults.append(("a free of memory that is not allocated", ""))

    def _check_margins(self, address: int) -> None:
        name, block = self._live[address]
        size = block.size - 2 * _MARGIN
        for start in (-_MARGIN, size):
            margin = block[start + _MARGIN :][:_MARGIN]
            written = np.flatnonzero(margin != poison.BYTE)
            if written.size:
                offset = start + written[0]
                self._stray_bytes += written.size
                self._faults.append(
                    (f"a write outside {name}", f" at offset {offset} of {size} bytes")
                )
