"""The random errors of the shaken runs. They are the same in every derivation."""

import random
from functools import cache

import numpy as np
import numpy.random

from farm_runners.rounding.ensemble import SHAKEN
from farm_runners.tensors import Array

_PERIOD = 8191  # a prime, so that no row of a tensor repeats the errors of the last
_GROUP = 4  # runs are dropped this many at a time


@cache
def _table() -> Array:
    """Return errors by sign, run and place. At each place, a group's root mean square is 1.

    So the spread of a result that was rounded once is exactly the size of that rounding.
    """
    shape = len(SHAKEN) // _GROUP, _GROUP, _PERIOD
    normal = np.random.default_rng(0).standard_normal(shape)
    rows = (normal / np.sqrt(np.square(normal).mean(1, keepdims=True))).reshape(-1, _PERIOD)
    twice = np.tile(rows, 2)
    return np.stack([twice, -twice])


def warm() -> None:
    _table()


class Noise:
    """Draws errors from a table, since fresh random numbers would cost more than the program."""

    def __init__(self) -> None:
        self._random = random.Random(0)

    def draw(self, size: Array, runs: int) -> list[Array]:
        """Return an error for each of some runs, with `size` as their root mean square."""
        start = self._random.randrange(_PERIOD)
        signs = self._random.getrandbits(runs)
        flat = size.reshape(-1)
        errors = []
        for run in range(runs):
            row = _table()[signs >> run & 1, run, start : start + _PERIOD]
            errors.append(_scaled(row, flat).reshape(size.shape))
        return errors


def _scaled(row: Array, flat: Array) -> Array:
    if flat.size <= _PERIOD:
        return np.asarray(flat * row[: flat.size])
    whole = flat.size - flat.size % _PERIOD
    errors = np.empty(flat.size)
    np.multiply(flat[:whole].reshape(-1, _PERIOD), row, out=errors[:whole].reshape(-1, _PERIOD))
    errors[whole:] = flat[whole:] * row[: flat.size - whole]
    return errors
