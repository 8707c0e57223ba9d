"""The table of rules. A rule writes one operation, and whatever that needs for its operands."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from farm_runners.generation.stablehlo.builder import Rule

_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class WeightedRule:
    family: str  # the module that defines it
    write: Rule
    weight: float


WEIGHTED_RULES: list[WeightedRule] = []


def rule(weight: float, *names: str) -> Callable[[_Function], _Function]:
    """Register a rule. With `names`, it is one for each operation, and takes that as `name`."""

    def add(function: _Function) -> _Function:
        writers: list[Rule] = [partial(function, name=name) for name in names] or [function]
        for write in writers:
            WEIGHTED_RULES.append(WeightedRule(function.__module__, write, weight))
        return function

    return add
