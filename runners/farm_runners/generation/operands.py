"""Chooses operands among the tensors that a program already has."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from farm_runners import tensors
from farm_runners.generation.dice import Dice, Shape
from farm_runners.numbers import DType
from farm_runners.tensors import Array

Between = tuple[int, int] | None  # the least and the greatest value that an operand may hold


@dataclass(frozen=True)
class Shaped:
    """A tensor of a program, with the shape that it has when the program runs."""

    shape: Shape
    dtype: DType

    @property
    def rank(self) -> int:
        return len(self.shape)


T = TypeVar("T", bound=Shaped)


@dataclass(kw_only=True)
class OperandChooser(ABC, Generic[T]):
    """Its methods return None when the caller is to make a new tensor."""

    dice: Dice
    pool: list[T] = field(default_factory=list)  # what the next rule may take as operands

    @abstractmethod
    def values_of(self, x: T) -> Array: ...

    def earlier(self, kinds: str, least_rank: int, most_rank: int, between: Between) -> T | None:
        """Choose any tensor of these kinds. The latest is favoured, so that chains form."""
        fitting = [
            x
            for x in self.pool
            if tensors.kind(x.dtype) in kinds
            and least_rank <= x.rank <= most_rank
            and self._lies(x, between)
        ]
        if not fitting or self.dice.chance(0.08):
            return None
        return fitting[-1] if self.dice.chance(0.7) else self.dice.choice(fitting)

    def earlier_of_type(self, shape: Shape, dtype: DType, between: Between) -> T | None:
        fitting = [
            x for x in self.pool if (x.shape, x.dtype) == (shape, dtype) and self._lies(x, between)
        ]
        if fitting and self.dice.chance(0.5):
            return self.dice.choice(fitting)
        return None

    def _lies(self, x: T, between: Between) -> bool:
        if not between:
            return True
        values = self.values_of(x)
        return bool(((values >= between[0]) & (values <= between[1])).all())
