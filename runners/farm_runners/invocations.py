"""The calls that a job makes of its program. Most make one."""

from dataclasses import dataclass
from pathlib import Path

from farm_runners import tensors
from farm_runners.protocol.actions import INPUTS, of_call
from farm_runners.tensors import Array


@dataclass(frozen=True)
class Invocation:
    entry: str
    number: int | None = None  # in the case's `calls`, if it has them

    def folder(self, of_all: str = INPUTS) -> str:
        return of_call(of_all, self.number)

    def inputs(self, mapped: bool = False) -> list[Array]:
        return list(tensors.load_inputs(mapped, self.folder()))

    @property
    def layout(self) -> Path:
        """The file that holds the arguments around the tensors, if a function gave them."""
        return Path(self.folder(), "arguments.pickle")


def invocations(entry: str, calls: list[str] | None = None) -> list[Invocation]:
    return [Invocation(name, at) for at, name in enumerate(calls or ())] or [Invocation(entry)]
