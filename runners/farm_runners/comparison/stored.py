"""A tensor in a file, which is read a chunk at a time so that its size does not matter."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from farm_runners import tensors
from farm_runners.tensors import Array

CHUNK = 1 << 18  # elements


class Stored:
    def __init__(self, path: Path, read_as: np.dtype[Any] | None = None) -> None:
        self.path = path
        self._read_as = read_as
        self.whole = self._mapped()

    def _mapped(self) -> Array:
        array = tensors.load(self.path, mapped=True)
        return array if self._read_as is None else array.view(self._read_as)

    def chunk(self, start: int) -> Array:
        # Map the file again for each later chunk, to release the pages already compared.
        mapped = self._mapped() if start else self.whole
        return np.array(mapped.reshape(-1)[start : start + CHUNK])

    def starts(self) -> range:
        return range(0, self.whole.size, CHUNK)

    def chunks(self) -> Iterator[Array]:
        return map(self.chunk, self.starts())
