"""A program as a list of operations, which is all that `farm locate` knows of it."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any, Self

VALUES = "values"  # the folder of what the reference gives for each value
CUT = "cut"  # the folder in which a part of the program is written


@dataclass(frozen=True)
class Operation:
    """One operation of a program, with its operands and results by name."""

    name: str
    operands: list[str]
    results: list[str]
    places: list[str] = field(default_factory=list)  # FILE:LINE, the user's own first
    module: str = ""
    # A constant, or arithmetic on sizes. It goes with whichever operation uses it.
    is_helper: bool = False


@dataclass(frozen=True)
class Graph:
    """A program's operations, in the order in which they run."""

    inputs: list[str]
    operations: list[Operation]
    outputs: list[str]
    dynamic: dict[str, list[int]] = field(default_factory=dict)  # the unknown dimensions of values

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        return replace(cls(**data), operations=[Operation(**each) for each in data["operations"]])

    def files(self) -> dict[str, str]:
        """Map each value's name to the file that holds the reference's result for it."""
        names = [*self.inputs, *(name for each in self.operations for name in each.results)]
        return {name: f"{VALUES}/{at}.npy" for at, name in enumerate(names)}

    def cut(self, chosen: Collection[int], outputs: list[str]) -> tuple[list[int], list[str]]:
        """Return the chosen operations with their helpers, and the values they need as inputs."""
        needed = set(outputs)
        kept = []
        for at, operation in reversed(list(enumerate(self.operations))):
            if at in chosen or (operation.is_helper and needed.intersection(operation.results)):
                kept.append(at)
                needed = needed.difference(operation.results).union(operation.operands)
        return kept[::-1], [name for name in self.files() if name in needed]

    def escaping(self, chosen: Collection[int]) -> list[str]:
        """Return the results of the chosen operations that the rest of the program needs."""
        inside = set(chosen)
        used = set(self.outputs)
        for at, operation in enumerate(self.operations):
            if at not in inside:
                used.update(operation.operands)
        return [x for at in sorted(inside) for x in self.operations[at].results if x in used]


@dataclass(frozen=True)
class Error:
    """How far a compiled value is from the reference's, relative to the size of its elements."""

    total: float
    own: float = 0  # the part of the total that arose since the last measured values
    rounding: float = 0  # how much of `own` rounding could explain
    scale: float = 0  # the size of a typical element
