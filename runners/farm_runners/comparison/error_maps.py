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

_MOST_ROWS = 32
_MOST_COLUMNS = 64
_SHADES = np.array(list("1234"))  # each for errors ten times as large as those of the last


class ErrorMap:
    """A grid of the largest error in each region of an output."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._shape = shape
        rows = max(math.prod(shape[:-1]), 1)
        columns = max(math.prod(shape[-1:]), 1)
        self._size = rows, columns
        self._worst = np.full((min(rows, _MOST_ROWS), min(columns, _MOST_COLUMNS)), -1.0)

    def add(self, flat_indices: Array, errors: Array) -> None:
        rows, columns = self._size
        height, width = self._worst.shape
        row, column = np.divmod(flat_indices, columns)
        cells = row * height // rows, column * width // columns
        np.maximum.at(self._worst, cells, errors.astype(np.float64))

    def save(self, output: Path, name: str, elements: int) -> None:
        """Write the map beside the output's file.

        A cell is `.` if it is right, `!` for a NaN or infinity, and otherwise a shade.
        """
        largest = self._worst[np.isfinite(self._worst)].max(initial=0)
        with np.errstate(all="ignore"):
            decades = np.nan_to_num(np.log10(largest / self._worst), nan=0).clip(0, 3).astype(int)
        cells = np.where(np.isinf(self._worst), "!", _SHADES[3 - decades])
        rows = ["".join(row) for row in np.where(self._worst < 0, ".", cells)]
        picture = {"name": name, "shape": self._shape, "wrong": elements, "largest": largest}
        with suppress(OSError):  # the verdict does not depend on it
            file = output.with_suffix(ERROR_MAP)
            file.unlink(missing_ok=True)
            file.write_text(json.dumps(picture | {"rows": rows}))
