"""What a rule for torch writes with: it finds operands that fit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from farm_runners.frameworks.torch_inputs import to_numpy
from farm_runners.generation.dice import ORDERED
from farm_runners.generation.exactness import MOST_ELEMENTS, require
from farm_runners.generation.operands import Between, OperandChooser, Shaped
from farm_runners.generation.torch.program import TorchProgram
from farm_runners.numbers import DType, widen
from farm_runners.tensors import Array

INDEX = np.dtype(np.int64)
MASK = np.dtype(bool)


@dataclass(frozen=True)
class Name(Shaped):
    """A tensor of the function. In a format string it is its name."""

    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(kw_only=True)
class Writer(OperandChooser[Name]):
    program: TorchProgram

    def values_of(self, x: Name) -> Array:
        return widen(to_numpy(self.program.values[x.text].tensor))

    def named(self, text: str) -> Name:
        array = to_numpy(self.program.values[text].tensor)
        return Name(array.shape, array.dtype, text)

    def operand(
        self, kinds: str = ORDERED, least_rank: int = 0, most_rank: int = 4, between: Between = None
    ) -> Name:
        """Choose an earlier value of these kinds, or a new input."""
        if earlier := self.earlier(kinds, least_rank, most_rank, between):
            return earlier
        return self.tensor(self.dice.shape(least_rank, most_rank), self.dice.dtype(kinds), between)

    def tensor(self, shape: Sequence[int], dtype: DType, between: Between = None) -> Name:
        """Choose an operand of just this type: an earlier value, or a new input."""
        shape = tuple(shape)
        require(math.prod(shape) <= MOST_ELEMENTS, "a tensor is too large")
        if earlier := self.earlier_of_type(shape, dtype, between):
            return earlier
        return self.named(self.program.add_input(self.dice.values(shape, dtype, between)))

    def like(self, x: Name, between: Between = None) -> Name:
        return self.tensor(x.shape, x.dtype, between)

    def partner(self, x: Name, kinds: str = "", between: Between = None) -> Name:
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
