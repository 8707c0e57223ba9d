"""A step, the unit of isolation, and the ways in which it can end."""

from dataclasses import dataclass, field
from typing import Any, Literal, get_args

Stage = Literal["reference", "import", "passes", "compile", "execute", "compare"]
Failure = Literal["mismatch", "error", "crash", "timeout", "oom"]
Status = Literal["pass", "compiled", Failure, "skipped", "broken"]

STAGES: tuple[Stage, ...] = get_args(Stage)
FAILURES: tuple[Failure, ...] = get_args(Failure)

# Steps run in their case's folder, where these hold tensors as 0.npy, 1.npy and so on.
INPUTS = "inputs"
EXPECTED = "expected"

# How a replayed step tells repro.sh so. Not 1, which is also how a broken Python exits.
FAULT_LASTS = 10


@dataclass(frozen=True, slots=True)
class Step:
    """One process's work: the runner function `call`, or else the executable `tool`."""

    name: str  # unique in its case; jobs that have a step of the same name share it
    stage: Stage
    tool: str
    call: str = ""  # MODULE:FUNCTION, within farm_runners if it starts with a dot
    args: dict[str, Any] = field(default_factory=dict)
    argv: tuple[str, ...] = ()
    output: str = ""
    source: str = ""  # the IR that alone decides the output, which may then be cached
    env: dict[str, str] = field(default_factory=dict)
    packages: tuple[str, ...] = ()
    template: str = "plain"
    preload: str = ""  # a module that the template imports first, once for all later steps
    device: str = ""  # the kind of device that it needs a lease on
    under_test: bool = True  # if not, any trouble but a mismatch is the farm's
    refusal: str | None = None  # a diagnostic that matches this is what the case expects

    @property
    def culprit(self) -> str:
        """The tool's name without its folder, which is no part of a fault."""
        return self.tool.rpartition("/")[2]


@dataclass(frozen=True, slots=True)
class Ending:
    """What was seen of a step's process, before anyone is blamed."""

    reply: dict[str, Any] | None = None
    returncode: int | None = None
    limit: Literal["timeout", "oom"] | None = None
    limit_text: str = ""


@dataclass(frozen=True, slots=True)
class Outcome:
    """`done` lets a job go on to its next step. Every other status ends it."""

    status: Literal["done", Status]
    signature: str = ""
    message: str = ""
    diagnostic: str = ""  # the tool's own words, without paths or echoed source
    signal: str | None = None
    value: Any = None

    @property
    def failed(self) -> bool:
        return self.status in FAILURES


class Stop(Exception):
    """Raised in a runner that knows exactly how its step ends."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.message)
        self.outcome = outcome


class Broken(Stop):
    """The step cannot give an answer, and the compiler is not to blame."""

    def __init__(self, message: str) -> None:
        super().__init__(Outcome("broken", message.splitlines()[0], message))


class Mismatch(Stop):
    def __init__(self, signature: str, message: str) -> None:
        super().__init__(Outcome("mismatch", signature, message))
