"""What keeps a generated program to one right answer, whichever language it is in.

A value is *exact* if every right compiler gives the same bits for it. An inexact one is judged by
its derived bound, and may never decide anything, such as a comparison or an index.
"""

import ml_dtypes
import numpy as np

from farm_runners.numbers import DType, round_to
from farm_runners.tensors import Array

MOST_ELEMENTS = 8192
# Products and sums of floats up to this stay finite in f16, and whole ones are exact in TF32.
_LARGEST_FLOAT = 1024


class Undefined(Exception):
    """An operation is invalid, or its result is undefined or left to the implementation."""


def require(condition: object, why: str) -> None:
    if not np.all(condition):  # type: ignore[call-overload]
        raise Undefined(why)


def parts(value: Array) -> Array:
    """Return the real numbers in an array: for a complex one, both parts of each element."""
    if value.dtype.kind == "c":
        return np.stack([value.real, value.imag])
    return value


def require_in_range(result: Array, dtype: DType) -> None:
    """Reject computed floats that might overflow, or be flushed to zero."""
    limits = ml_dtypes.finfo(dtype)
    sizes = np.abs(parts(result))
    sizes = sizes[np.isfinite(sizes) & (sizes != 0)]
    require(sizes <= min(float(limits.max), _LARGEST_FLOAT), "a float is too large")
    require(sizes >= float(limits.smallest_normal), "a float is subnormal")


def is_unrounded(result: Array, dtype: DType) -> bool:
    """Whether floats that were computed in f64 are exact in their own dtype."""
    # A rounding in f64 itself cannot be seen, so only numbers with a short fraction count.
    scaled = parts(result) * 256
    is_short = np.array_equal(scaled, np.trunc(scaled), equal_nan=True)
    return is_short and np.array_equal(round_to(result, dtype), result, equal_nan=True)


def sums_exactly(terms: list[Array], magnitudes: Array, dtype: DType) -> bool:
    """Whether a sum is exact in any order, given the sums of the magnitudes of its terms."""
    are_whole = all((parts(each) % 1 == 0).all() for each in terms)
    return are_whole and bool((magnitudes <= 2 ** (ml_dtypes.finfo(dtype).nmant + 1)).all())


def require_no_overflow(true_values: Array, dtype: DType) -> None:
    limits = ml_dtypes.iinfo(dtype)
    require(true_values >= limits.min, "an integer overflows")
    require(true_values <= limits.max, "an integer overflows")
