"""Checks a suite's size limits from what is written, before any of its cases is expanded.

Expanding the largest suites takes minutes. Here a value is filled in only with the parameters that
it names, and text is counted without being made.
"""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from farm.suite import matrix
from farm.suite.attachments import MAX_PROGRAM_BYTES
from farm.suite.matrix import MAX_COMBINATIONS, Grid, Params, TextBudget, TooMuchText
from farm.suite.schema import MAX_CALLS
from farm.suite.tensors import is_past_the_limit
from farm.support.documents import Keys
from farm_runners.protocol.dtypes import PAST_THE_LIMIT

MAX_CASES = 500_000  # in one suite, after its matrices are crossed


class PastLimit(Exception):
    """A case exceeds a limit. `keys` says where in the case."""

    def __init__(self, keys: Keys, problem: str) -> None:
        super().__init__(problem)
        self.keys, self.problem = keys, problem


@dataclass(frozen=True)
class _Text:
    """The length of a text as it is written, and how often it names each parameter."""

    length: int
    uses: Counter[str]

    def filled_length(self, grid: Grid) -> int:
        """Add up its length over every combination."""
        count = matrix.size(grid)
        total = self.length * count
        for name in self.uses.keys() & grid.keys():
            lengths = sum(len(str(value)) for value in grid[name])
            total += self.uses[name] * lengths * count // len(grid[name])
        return total


class Tally:
    """A running count of one suite's size.

    Its methods raise PastLimit for one case, or TooMuchText for the whole suite.
    """

    def __init__(self, home: Path) -> None:
        self._home = home
        self._cases = 0
        self._budget = TextBudget()
        self._texts: dict[int, _Text] = {}  # by a value's id, since `defaults` give it to each case
        self._files: dict[str, _Text] = {}
        self._with_large_files: list[Params] = []

    def count(self, case: dict[str, Any]) -> None:
        """Add a case's combinations, and the text that the suite holds for them."""
        grid = case.get("matrix", {})
        count = matrix.size(grid)
        if count > MAX_COMBINATIONS:
            counted = f"{count:,}" if count < 10**18 else "its"
            problem = f"{counted} combinations are past the limit of {MAX_COMBINATIONS:,}"
            raise PastLimit(["matrix"], problem)
        self._cases += count
        if self._cases > MAX_CASES:
            raise TooMuchText
        for key in case.keys() - {"matrix"}:
            self._budget.spend(self._text_of(case[key]).filled_length(grid))

    def inspect(self, case: dict[str, Any]) -> list[Params]:
        """Check a case's calls, tensors and files.

        Return a combination for each file that is too large for a text. Whether it is read as one
        is for the case's front end to say.
        """
        self._with_large_files = []
        self._check_values(case, case.get("matrix", {}), [])
        return self._with_large_files

    def _text_of(self, value: Any) -> _Text:
        if id(value) not in self._texts:
            text = repr(value)
            self._texts[id(value)] = _Text(len(text), matrix.placeholders(text))
        return self._texts[id(value)]

    def _check_values(self, part: Any, grid: Grid, keys: Keys) -> None:
        """Check a case, or one of the calls or references within it."""
        for key, written in _items(part):
            here = [*keys, key]
            if key == "file":
                for name, own in _fillings(written, grid):
                    self._add_file(name, own)
            elif key in ("inputs", "outputs"):
                for tensors, own in _unwrapped(written, grid):
                    _check_tensors(tensors, own, here)
            elif key == "reference":
                for reference, own in _unwrapped(written, grid):
                    self._check_values(reference, own, here)
            elif key == "calls":
                for calls, own in _unwrapped(written, grid):
                    self._check_calls(calls, own, here)

    def _check_calls(self, calls: Any, grid: Grid, keys: Keys) -> None:
        if not isinstance(calls, list):
            return
        if len(calls) > MAX_CALLS:
            raise PastLimit(keys, f"{len(calls):,} calls are past the limit of {MAX_CALLS:,}")
        for at, call in enumerate(calls):
            self._check_values(call, grid, [*keys, at])

    def _add_file(self, name: Any, grid: Grid) -> None:
        """Count a program's or a reference's file, which is filled in for each combination."""
        if not isinstance(name, str) or not os.path.isfile(self._home / name):
            return
        if os.path.getsize(self._home / name) > MAX_PROGRAM_BYTES:
            self._with_large_files.append(next(matrix.combinations(grid)))
        elif grid:
            if name not in self._files:
                self._files[name] = _template_in(self._home / name)
            self._budget.spend(self._files[name].filled_length(grid))


def _template_in(path: Path) -> _Text:
    """Measure a file that has placeholders. Any other is shared by its cases, and counts as 0."""
    with suppress(OSError, ValueError):  # it is binary, or is reported when its case is resolved
        text = path.read_text("utf-8-sig")
        if "${" in text:
            return _Text(len(text), matrix.placeholders(text))
    return _Text(0, Counter())


def _check_tensors(tensors: Any, grid: Grid, keys: Keys) -> None:
    if not isinstance(tensors, list):
        return
    for at, written in enumerate(tensors):
        # Values have no bearing on a tensor's size, and may name many more parameters.
        if isinstance(written, dict):
            written = {key: written[key] for key in ("shape", "dtype") if key in written}
        elif isinstance(written, str) and "=" in written:
            written = written.partition("=")[0] + "=0"
        if any(is_past_the_limit(tensor) for tensor, _ in _fillings(written, grid)):
            raise PastLimit([*keys, at], PAST_THE_LIMIT)


def _fillings(value: Any, grid: Grid) -> Iterator[tuple[Any, Grid]]:
    """Yield each way to fill a value, with the part of the matrix that fills it that way."""
    named = {name: grid[name] for name in matrix.placeholders(repr(value)) if name in grid}
    for params in matrix.combinations(named):
        own = grid | {name: [chosen] for name, chosen in params.items()}
        yield matrix.fill(value, params, [], lambda *_: None), own


def _unwrapped(value: Any, grid: Grid) -> Iterator[tuple[Any, Grid]]:
    """Yield a list or a mapping as it is written, or each one that its placeholder stands for."""
    if isinstance(value, str):
        yield from _fillings(value, grid)
    else:
        yield value, grid


def _items(part: Any) -> list[tuple[str, Any]]:
    return list(part.items()) if isinstance(part, dict) else []
