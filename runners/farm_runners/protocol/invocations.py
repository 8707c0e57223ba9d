"""One call of a program, as steps are told of it. Every job makes at least one."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from farm_runners.protocol.actions import INPUTS

# Invocations as a step's arguments have them, since those cross the process boundary as JSON.
InvocationData = list[dict[str, Any]]


@dataclass(frozen=True)
class Invocation:
    """One call of a function of the program."""

    entry: str  # the function to call
    # Its place among calls that share a state. Without one, it has its job's folders to itself.
    number: int | None = None
    dynamic: tuple[tuple[int, ...], ...] = ()  # for each input, the dimensions that are unknown
    imported_as: str = "main"  # the function's name in the IR that a front end writes
    # The ranges stated for unknown dimensions, each as input, dimension, min, max and multiple_of.
    ranges: tuple[tuple[Any, ...], ...] = ()

    @classmethod
    def all_from(cls, data: InvocationData) -> list[Self]:
        calls = [cls(**call) for call in data]
        return [
            replace(
                call, dynamic=tuple(map(tuple, call.dynamic)), ranges=tuple(map(tuple, call.ranges))
            )
            for call in calls
        ]

    def folder(self, of_all: str = INPUTS) -> str:
        """Return this call's folder of tensors, within the folder for all the job's calls."""
        if self.number is None:
            return of_all
        return f"{of_all}/call-{self.number}"

    @property
    def layout(self) -> Path:
        """The file that holds the arguments around the tensors, if a function gave them."""
        return Path(self.folder(), "arguments.pickle")


def as_data(calls: Iterable[Invocation]) -> InvocationData:
    return [dict(vars(call)) for call in calls]
