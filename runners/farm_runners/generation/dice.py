"""The random choices of one program, which lean towards what compilers get wrong."""

import math
import random

import ml_dtypes
import numpy as np

from farm_runners import tensors
from farm_runners.numbers import DType, join_complex
from farm_runners.tensors import Array

Shape = tuple[int, ...]

ANY = "biufc"  # NumPy's letters for the kinds of dtype
NUMBERS = "iufc"
ORDERED = "biuf"

# In a program with dynamic dimensions, every size from this one up is unknown to the compiler.
LEAST_UNKNOWN = 10

_DTYPE_WEIGHTS = {
    "f32": 60,
    "i32": 50,
    "i1": 45,
    "f16": 20,
    "bf16": 20,
    "f64": 15,
    "i8": 20,
    "i16": 10,
    "i64": 20,
    "ui8": 15,
    "ui16": 7,
    "ui32": 15,
    "ui64": 10,
    "complex64": 12,
    "complex128": 4,
    "i4": 4,
    "ui4": 3,
    "f4E2M1FN": 2,
    "f8E4M3FN": 3,
    "f8E5M2": 3,
    "f8E4M3FNUZ": 2,
    "f8E5M2FNUZ": 2,
}
_SMALL_SIZES = (1, 2, 2, 3, 3, 4, 5)
# Whole tiles and vectors, and sizes that leave a tail after them.
_TILE_SIZES = (7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 129, 257)
_MOST_ELEMENTS = 2048


class Dice(random.Random):
    """The source of one program's choices.

    Each program draws from a few dtypes and sizes of its own. Its operands then often fit one
    another, and a feature that a compiler refuses is absent from most programs.
    """

    def __init__(self, key: str, dtypes: list[str], is_dynamic: bool) -> None:
        super().__init__(key)
        self.is_dynamic = is_dynamic
        self._weights = {tensors.numpy_dtype(name): _DTYPE_WEIGHTS[name] for name in dtypes}
        self._dtypes = self._draw_dtypes(ANY, self.choice((1, 1, 2, 3)))
        self._sizes = self.choices(_SMALL_SIZES, k=3)
        if is_dynamic:
            self._sizes += self.choices((11, 13, 16, 17, 33), k=2)
        else:
            self._sizes += self.choices(_TILE_SIZES, k=self.choice((0, 1, 1, 2)))
        if self.chance(0.15):
            self._sizes.append(0)
        self._has_extremes = self.chance(0.25)

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def _draw_dtypes(self, kinds: str, count: int) -> list[DType]:
        fitting = [dtype for dtype in self._weights if tensors.kind(dtype) in kinds]
        return self.choices(fitting, [self._weights[dtype] for dtype in fitting], k=count)

    def dtype(self, kinds: str = ANY) -> DType:
        """Choose one of the program's own dtypes, or add one if none is of these kinds."""
        if not any(tensors.kind(dtype) in kinds for dtype in self._dtypes):
            self._dtypes += self._draw_dtypes(kinds, 1)
        return self.choice([dtype for dtype in self._dtypes if tensors.kind(dtype) in kinds])

    def any_dtype(self, kinds: str = ANY) -> DType:
        return self._draw_dtypes(kinds, 1)[0]

    def size(self) -> int:
        return self.choice(self._sizes)

    def shape(self, least_rank: int = 0, most_rank: int = 4) -> Shape:
        rank = min(max(self.choice((0, 1, 1, 1, 2, 2, 2, 2, 3, 3, 4)), least_rank), most_rank)
        shape = [self.size() for _ in range(rank)]
        while math.prod(shape) > _MOST_ELEMENTS:
            shape[self.randrange(rank)] = self.choice(_SMALL_SIZES)
        return tuple(shape)

    def axes(self, rank: int, least: int = 0) -> list[int]:
        """Choose some of the axes of this rank, in order."""
        return sorted(self.sample(range(rank), self.randint(least, rank)))

    def permutation(self, count: int) -> list[int]:
        return self.sample(range(count), count)

    def values(self, shape: Shape, dtype: DType, between: tuple[int, int] | None = None) -> Array:
        """Make a tensor of small numbers, which every dtype holds exactly."""
        low, high = between or (-4, 4)
        kind = tensors.kind(dtype)
        if kind == "b":
            low, high = 0, 1
        elif kind == "u":
            low = max(low, 0)
        choices: list[float] = list(range(low, high + 1))
        if kind == "f" and dtype.itemsize > 1 and self.chance(0.3):
            choices += [whole + 0.5 for whole in range(low, high)]
        if self._has_extremes and not between:
            choices += _extremes(dtype)
        count = math.prod(shape)
        if kind == "c":
            real, imaginary = (np.array(self.choices(choices, k=count)) for _ in range(2))
            return join_complex(real, imaginary).astype(dtype).reshape(shape)
        return np.array(self.choices(choices, k=count), dtype).reshape(shape)


def _extremes(dtype: DType) -> list[float]:
    kind = tensors.kind(dtype)
    if kind in "iu":
        limits = ml_dtypes.iinfo(dtype)
        return [limits.min, limits.max, limits.max // 2 + 1]
    if kind == "f" and dtype.itemsize > 1:
        return [math.nan, math.inf, -math.inf]
    return []
