"""A tensor in a file, which is read a chunk at a time so that its size does not matter."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from farm_runners import tensors
from farm_runners.tensors import Array

CHUNK = 1 << 18  # elements


class Stored:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.whole = tensors.load(path, mapped=True)

    def chunk(self, start: int) -> Array:
        # Map the file again for each later chunk, to release the pages already compared.
        mapped = tensors.load(self.path, mapped=True) if start else self.whole
        return np.array(mapped.reshape(-1)[start : start + CHUNK])

    def starts(self) -> range:
        return range(0, self.whole.size, CHUNK)

    def chunks(self) -> Iterator[Array]:
        return map(self.chunk, self.starts())
