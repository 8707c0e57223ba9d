"""A target: what it accepts, the device that it needs, and the steps that compile and execute."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from farm.targets.protocol.devices import CPU, DeviceKind
from farm.targets.protocol.frontend import Source
from farm.targets.protocol.host import Host
from farm.targets.protocol.software import Package, Runner, Tool
from farm_runners.protocol.actions import INPUTS, Call, Command, Step
from farm_runners.protocol.invocations import Invocation
from farm_runners.protocol.metrics import COSTS, Reading


@dataclass(frozen=True)
class Job:
    """All that a target is told of a case. Paths are relative to the folder that steps run in."""

    host: Host
    name: str  # the target's
    builder: str  # the target whose compiled module it executes; nearly always itself
    source: Source  # the program as the suite wrote it
    program: str  # in a form that the target accepts, and after the case's passes
    imported: str  # before those passes
    entry: str
    flags: tuple[str, ...]
    env: dict[str, str]
    has_device: bool
    parameters: dict[str, str] = field(default_factory=dict)  # files of weights, by their scopes
    invocations: tuple[Invocation, ...] = ()  # each call to make, with its function in `program`
    devices: int = 1  # how many the program is partitioned over
    threads: int | None = None  # how many to execute in, if the case says

    inputs = INPUTS

    @property
    def calls(self) -> tuple[str, ...]:
        """The functions of the calls that share a state, in their order."""
        return tuple(call.entry for call in self.invocations if call.number is not None)

    @property
    def module(self) -> str:
        """The folder for whatever the compiler makes."""
        return f"{self.builder}/built"

    @property
    def outputs(self) -> str:
        return f"{self.name}/actual"

    def compile(self, action: Call | Command, **fields: Any) -> Step:
        step = Step(
            f"{self.builder}/compile", "compile", action, (self.program,), (f"{self.module}/",)
        )
        return replace(step, **fields)

    def execute(self, action: Call | Command, **fields: Any) -> Step:
        reads = (f"{self.module}/", f"{self.inputs}/", self.imported, *self.parameters.values())
        step = Step(f"{self.name}/execute", "execute", action, reads, (f"{self.outputs}/",))
        return replace(step, **fields)

    def time(self, action: Call) -> Step:
        """Make the step that times a run. It writes nothing, so its memory is not poisoned."""
        return self.execute(action, name=f"{self.name}/time", writes=())


class Target:
    """A compiler, and the kind of device that its code runs on.

    A subclass sets `accepts`, and writes `build` or `run`. The rest have defaults.
    """

    accepts: tuple[str, ...] = ()  # forms of program, the best first. `mlir` is any dialect
    accepts_in_words = ""  # shown when a case gives it any other form
    device: DeviceKind = CPU
    runner: Runner | None = None  # the module that executes, if one does
    tools: tuple[Tool, ...] = ()
    like = ""  # `--also` adds it to the cases that have this target
    shares_build = False  # it executes what that target compiled
    shares_program = False  # it compiles that target's program for itself, with that one's flags
    takes_flags = False
    takes_parameters = False
    takes_calls = False  # it can make several calls on one loaded module
    has_state = True  # if it takes calls: what one changes, the next one sees
    takes_strides = False  # its inputs keep their strides, and the memory that they share
    reads_program = True  # or else it runs something that was built beforehand
    prints = False  # it writes what the program prints to `printed.txt` among its outputs
    runs_checks = False  # it runs the program's own `check.*` operations
    partitions = False  # it can partition a program over several devices
    family = ""  # the key of a case's `flags` that it shares with related targets
    module_file = "module"  # in the job's `module` folder. Its size and digest are recorded
    readings: tuple[Reading, ...] = ()  # metrics that are read from other files there
    own_metrics: tuple[str, ...] = ()  # metrics that it writes to `metrics.json` there

    @property
    def packages(self) -> tuple[Package, ...]:
        return self.runner.packages if self.runner else ()

    def build(self, job: Job) -> list[Step]:
        """Return the steps that need no device, which one host can perform for another."""
        return []

    def run(self, job: Job) -> list[Step]:
        """Return the steps for the host with the device.

        A step that executes is leased the device, or is left out if the host has none.
        """
        return []

    def timing(self, job: Job) -> Step | None:
        """Return the step that `farm bench` performs after `run`, for the seconds of one run."""
        return None

    def measures(self, metric: str) -> bool:
        others = (reading.metric for reading in self.readings)
        return metric in (*COSTS, "module_bytes", *others, *self.own_metrics)

    def can_use_threads(self, count: int) -> bool:
        """Whether it heeds `job.threads`, which its steps also find in OMP_NUM_THREADS."""
        return False

    def objection(self, flag: str) -> str | None:
        """Say why users may not give this flag, or return None if they may."""
        return None

    def problems(self, host: Host) -> list[str]:
        """List what `farm doctor` should warn of."""
        return []


def flag_name(flag: str) -> str:
    return flag.partition("=")[0].lstrip("-")


def overlay_flags(*layers: Iterable[str]) -> tuple[str, ...]:
    """Merge layers of flags. A flag replaces those of its name in the layers before."""
    merged: tuple[str, ...] = ()
    for layer in map(tuple, layers):
        names = {flag_name(flag) for flag in layer if flag.startswith("-")}
        kept = []
        for flag, next_word in zip(merged, [*merged[1:], "-"], strict=False):
            # A flag's value may be a word of its own, which only the two together could replace.
            stands_alone = flag.startswith("-") and next_word.startswith("-")
            if not (stands_alone and flag_name(flag) in names):
                kept.append(flag)
        merged = (*kept, *layer)
    return merged
