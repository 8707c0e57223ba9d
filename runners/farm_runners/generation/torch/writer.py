"""What a rule for torch writes with: it finds operands that fit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from farm_runners import tensors
from farm_runners.frameworks.torch_inputs import to_numpy
from farm_runners.generation.dice import ORDERED, Dice, Shape
from farm_runners.generation.exactness import MOST_ELEMENTS, require
from farm_runners.generation.torch.program import TorchProgram
from farm_runners.numbers import DType, widen

INDEX = np.dtype(np.int64)
MASK = np.dtype(bool)


@dataclass(frozen=True)
class Name:
    """A tensor of the function. In a format string it is its name."""

    text: str
    shape: Shape
    dtype: DType

    def __str__(self) -> str:
        return self.text

    @property
    def rank(self) -> int:
        return len(self.shape)


@dataclass
class Writer:
    program: TorchProgram
    dice: Dice
    pool: list[Name] = field(default_factory=list)

    def named(self, text: str) -> Name:
        array = to_numpy(self.program.values[text].tensor)
        return Name(text, array.shape, array.dtype)

    def operand(
        self,
        kinds: str = ORDERED,
        least_rank: int = 0,
        most_rank: int = 4,
        between: tuple[int, int] | None = None,
    ) -> Name:
        """Choose any operand of these kinds. The latest is favoured, so that chains form."""
        fitting = [
            x
            for x in self.pool
            if tensors.kind(x.dtype) in kinds
            and least_rank <= x.rank <= most_rank
            and self._lies(x, between)
        ]
        if not fitting or self.dice.chance(0.08):
            return self.tensor(
                self.dice.shape(least_rank, most_rank), self.dice.dtype(kinds), between
            )
        return fitting[-1] if self.dice.chance(0.7) else self.dice.choice(fitting)

    def tensor(
        self, shape: Sequence[int], dtype: DType, between: tuple[int, int] | None = None
    ) -> Name:
        """Choose an operand of just this type: an earlier value, or a new input."""
        shape = tuple(shape)
        require(math.prod(shape) <= MOST_ELEMENTS, "a tensor is too large")
        fitting = [
            x for x in self.pool if (x.shape, x.dtype) == (shape, dtype) and self._lies(x, between)
        ]
        if fitting and self.dice.chance(0.5):
            return self.dice.choice(fitting)
        return self.named(self.program.add_input(self.dice.values(shape, dtype, between)))

    def like(self, x: Name, between: tuple[int, int] | None = None) -> Name:
        return self.tensor(x.shape, x.dtype, between)

    def partner(self, x: Name, kinds: str = "", between: tuple[int, int] | None = None) -> Name:
        """Choose an operand that broadcasts with `x`. With `kinds`, its dtype may be another."""
        shape = list(x.shape)
        if self.dice.chance(0.35):
            shape = [self.dice.choice([1, size]) for size in shape[self.dice.randint(0, x.rank) :]]
        dtype = self.dice.any_dtype(kinds) if kinds and self.dice.chance(0.25) else x.dtype
        return self.tensor(shape, dtype, between)

    def dim(self, x: Name) -> int:
        """Choose a dimension, counted from either end."""
        return self.dice.randrange(-x.rank, x.rank)

    def indices(self, shape: Sequence[int], size: int) -> Name:
        require(size > 0, "an empty dimension has no index")
        return self.tensor(shape, INDEX, (0, size - 1))

    def _lies(self, x: Name, between: tuple[int, int] | None) -> bool:
        if not between:
            return True
        values = widen(to_numpy(self.program.values[x.text].tensor))
        return bool(((values >= between[0]) & (values <= between[1])).all())
