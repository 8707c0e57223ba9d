"""The stages of a job, and the ways in which a step can end."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self, get_args

from farm_runners.protocol.closeness import Closeness
from farm_runners.protocol.mismatches import WrongOutput, WrongValues

Stage = Literal["reference", "import", "passes", "compile", "execute", "compare"]
Failure = Literal["mismatch", "error", "crash", "timeout", "oom"]
Status = Literal["pass", "compiled", Failure, "skipped", "broken"]

STAGES: tuple[Stage, ...] = get_args(Stage)
FAILURES: tuple[Failure, ...] = get_args(Failure)

# How a replayed step tells repro.sh that it failed as before. A broken Python also exits 1.
FAULT_LASTS = 10

RAISED_UNDER_TEST = "The compiler or its runtime raised this."


@dataclass(frozen=True, slots=True)
class Difference(WrongValues):
    """The size of a failure: its wrong values over all outputs, and whatever else it measures."""

    outputs: dict[str, WrongValues] = field(default_factory=dict)  # if several have wrong values
    gave: dict[str, str] = field(default_factory=dict)  # each wrong type, or count of outputs
    amounts: dict[str, float] = field(default_factory=dict)  # such as a metric over its budget

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        outputs = {name: WrongValues(**each) for name, each in data.get("outputs", {}).items()}
        return replace(cls(**data), outputs=outputs)


@dataclass(frozen=True, slots=True)
class Outcome:
    """How a step ended. `done` lets the job go on to its next step; any other status ends it."""

    status: Literal["done", Status]
    signature: str = ""
    message: str = ""
    diagnostic: str = ""  # the tool's own words, without paths or echoed source
    signal: str | None = None
    value: Any = None
    difference: Difference | None = None
    wrong_outputs: tuple[WrongOutput, ...] = ()
    weak: tuple[str, ...] = ()  # why a comparison says little
    closeness: Closeness | None = None

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        difference = None
        if data["difference"]:
            difference = Difference.from_json(data["difference"])
        wrong = tuple(map(WrongOutput.from_json, data["wrong_outputs"]))
        weak = tuple(data["weak"])
        outcome = replace(cls(**data), difference=difference, wrong_outputs=wrong, weak=weak)
        if data["closeness"]:
            return replace(outcome, closeness=Closeness.from_json(data["closeness"]))
        return outcome

    @property
    def failed(self) -> bool:
        return self.status in FAILURES


class Stop(Exception):
    """Raised by code that knows exactly how its step ends."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.message)
        self.outcome = outcome


class Broken(Stop):
    """The step cannot give an answer, and the compiler is not to blame."""

    def __init__(self, message: str) -> None:
        super().__init__(Outcome("broken", message.splitlines()[0], message))


class Skipped(Stop):
    """Something optional is absent. The message says how to install it."""

    def __init__(self, message: str) -> None:
        super().__init__(Outcome("skipped", message=message))


class Mismatch(Stop):
    """The step ran, and its result is not the expected one."""

    def __init__(self, signature: str, message: str, difference: Difference | None = None) -> None:
        super().__init__(Outcome("mismatch", signature, message, difference=difference))


@contextmanager
def under_test() -> Iterator[None]:
    """Mark any exception from the block as raised by the compiler or its runtime.

    An exception from native code would otherwise look like one of its Python caller's.
    """
    try:
        yield
    except Exception as error:
        error.add_note(RAISED_UNDER_TEST)
        raise
