"""The table of operations: for each name, the function that evaluates it.

A function is given the operation's `Site` and its operands. It returns its result, or a list of
them. A custom call is named by its target, as in `@Sharding`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclass(frozen=True, slots=True)
class Semantics:
    function: Callable[..., Any]
    rounds: bool  # its results are new numbers, which the machine rounds to their dtypes
    is_elementwise: bool  # written for scalars, it can be given whole arrays


RULES: dict[str, Semantics] = {}


def computes(*names: str, elementwise: bool = False) -> Callable[[_Function], _Function]:
    """Register an operation whose results must be rounded."""
    return _register(names, True, elementwise)


def exact(*names: str, elementwise: bool = False) -> Callable[[_Function], _Function]:
    """Register an operation whose results need no rounding, such as one that moves elements."""
    return _register(names, False, elementwise)


def _register(
    names: tuple[str, ...], rounds: bool, is_elementwise: bool
) -> Callable[[_Function], _Function]:
    def add(function: _Function) -> _Function:
        for name in names:
            RULES[name] = Semantics(function, rounds, is_elementwise)
        return function

    return add
