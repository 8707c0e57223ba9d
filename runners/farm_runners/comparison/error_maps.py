"""Where an output is wrong, as a grid that is small whatever the output's size.

Columns are the last dimension, and rows are all the others. A cell has the worst of its elements.
"""

import json
import math
from contextlib import suppress
from pathlib import Path

import numpy as np

from farm_runners.protocol.actions import ERROR_MAP
from farm_runners.tensors import Array

_MOST_ROWS, _MOST_COLUMNS = 32, 64
_SHADES = np.array(list("1234"))  # each for errors ten times as large as those of the last


class ErrorMap:
    def __init__(self, shape: tuple[int, ...]) -> None:
        self._shape = shape
        rows, columns = self._size = max(math.prod(shape[:-1]), 1), max(math.prod(shape[-1:]), 1)
        self._worst = np.full((min(rows, _MOST_ROWS), min(columns, _MOST_COLUMNS)), -1.0)

    def add(self, flat_indices: Array, errors: Array) -> None:
        (rows, columns), (height, width) = self._size, self._worst.shape
        row, column = np.divmod(flat_indices, columns)
        cells = row * height // rows, column * width // columns
        np.maximum.at(self._worst, cells, errors.astype(np.float64))

    def save(self, output: Path, name: str, elements: int) -> None:
        """Beside the output. A cell is `.` if right, `!` for a NaN or infinity, or else a shade."""
        largest = self._worst[np.isfinite(self._worst)].max(initial=0)
        with np.errstate(all="ignore"):
            decades = np.nan_to_num(np.log10(largest / self._worst), nan=0).clip(0, 3).astype(int)
        cells = np.where(np.isinf(self._worst), "!", _SHADES[3 - decades])
        rows = ["".join(row) for row in np.where(self._worst < 0, ".", cells)]
        picture = {"name": name, "shape": self._shape, "wrong": elements, "largest": largest}
        with suppress(OSError):  # the verdict does not depend on it
            (file := output.with_suffix(ERROR_MAP)).unlink(missing_ok=True)
            file.write_text(json.dumps(picture | {"rows": rows}))
