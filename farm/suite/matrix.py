"""A case's matrix: its combinations, and the placeholders that they fill."""

import itertools
import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from farm.support.documents import Keys
from farm.support.exits import suggest

MAX_COMBINATIONS = 100_000
MAX_EXPANDED_BYTES = 1 << 30

Params = dict[str, Any]
Grid = dict[str, list[Any]]
Complain = Callable[[Keys, str], None]

_PLACEHOLDER = re.compile(r"\$\$\{|\$\{([^}\n]*)\}")


class Watched(dict[str, Any]):
    """Parameters that note which of them have been filled in, and how much text that has made."""

    def __init__(self, params: Params, budget: "TextBudget") -> None:
        super().__init__(params)
        self.used: set[str] = set()
        self.budget = budget

    def __getitem__(self, name: str) -> Any:
        self.used.add(name)
        value = super().__getitem__(name)
        self.budget.spend(len(str(value)))
        return value


class TextBudget:
    """The amount of text that one suite may still expand to.

    It is spent as the text is made, so that too much is never made.
    """

    def __init__(self) -> None:
        self._left = MAX_EXPANDED_BYTES

    def spend(self, characters: int) -> None:
        self._left -= characters
        if self._left < 0:
            raise TooMuchText


class TooMuchText(Exception):
    """A suite expands past its limit of text or of cases."""


def spell(value: Any) -> str:
    """Format a parameter's value as ids show it."""
    if isinstance(value, str) and value.isprintable():
        return value
    return json.dumps(value, separators=(",", ":"), sort_keys=True)


def size(matrix: dict[str, list[Any]]) -> int:
    return math.prod(map(len, matrix.values()))


def placeholders(text: str) -> Counter[str]:
    """Count how often a text names each parameter."""
    return Counter(filter(None, _PLACEHOLDER.findall(text)))


def is_sound(matrix: Any, complain: Complain) -> bool:
    if not isinstance(matrix, dict):
        complain(["matrix"], "must be a mapping of names to lists")
        return False
    problems: list[tuple[Keys, str]] = []
    for name, values in matrix.items():
        if not re.fullmatch(r"[\w-]+", name):
            problems.append(([name], "a parameter's name is letters, digits, `_` and `-`"))
        elif not isinstance(values, list) or not values:
            problems.append(([name], "must be a list of values, and not an empty one"))
        elif len(set(map(spell, values))) < len(values):
            problems.append(([name], "repeats a value, so two jobs would have one id"))
    for keys, problem in problems:
        complain(["matrix", *keys], problem)
    return not problems


def combinations(matrix: dict[str, list[Any]]) -> Iterator[Params]:
    names = sorted(matrix)
    for values in itertools.product(*(matrix[name] for name in names)):
        yield dict(zip(names, values, strict=True))


def fill(value: Any, params: Params, keys: Keys, complain: Complain) -> Any:
    """Fill every string within `value`. One that is only a placeholder takes the value's type."""
    if isinstance(value, dict):
        return {key: fill(item, params, [*keys, key], complain) for key, item in value.items()}
    if isinstance(value, list):
        return [fill(item, params, [*keys, at], complain) for at, item in enumerate(value)]
    if not isinstance(value, str):
        return value
    alone = _PLACEHOLDER.fullmatch(value)
    if alone and alone[1] in params:
        return params[alone[1]]
    return fill_text(value, params, keys, complain)


def fill_text(
    text: str, params: Params, keys: Keys, complain: Complain, python: bool = False
) -> str:
    def replace(found: re.Match[str]) -> str:
        name = found[1]
        if name is None:
            return "${"
        if name not in params:
            advice = suggest(name, params) if params else "the case has no matrix"
            complain(keys, f"unknown placeholder `{found[0]}` (`$${{` escapes); {advice}")
            return found[0]
        value = params[name]
        if isinstance(value, str):
            return value
        return repr(value) if python else json.dumps(value)

    if "${" not in text:
        return text
    if isinstance(params, Watched):
        params.budget.spend(len(text))
    return _PLACEHOLDER.sub(replace, text)
