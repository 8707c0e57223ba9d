"""Targets and front ends that a config or a suite makes of commands."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from farm.targets.protocol.devices import CPU, DeviceKind
from farm.targets.protocol.frontend import Frontend, Source
from farm.targets.protocol.software import Tool
from farm.targets.protocol.target import Job, Target
from farm_runners.protocol.actions import INPUTS, Command, Step
from farm_runners.protocol.invocations import Invocation
from farm_runners.protocol.outcomes import Broken

# A name in braces. Doubled braces are literal, and so is a shell's `${name}`.
PLACEHOLDER = re.compile(r"\{(\{[a-z]+\})\}|(?<!\$)\{([a-z]+)\}")


class CommandTarget(Target):
    """A target that compiles with one command, runs with another, or does both."""

    takes_flags = takes_calls = True
    has_state = False  # each call is a process of its own

    def __init__(
        self,
        accepts: tuple[str, ...],
        compile: tuple[str, ...],
        run: tuple[str, ...],
        device: DeviceKind,
        compiler_files: tuple[str, ...] | None,
    ) -> None:
        self.accepts = accepts
        self.device = device
        self.tools = tuple(Tool(words[0]) for words in (compile, run) if words)
        self.reads_program = "{program}" in " ".join(compile + run)
        self._compile = compile
        self._run = run
        self._compiler_files = compiler_files

    def build(self, job: Job) -> list[Step]:
        if not self._compile:
            return []
        module = f"{job.module}/module"
        entries = {call.entry for call in job.invocations}
        if len(entries) > 1 and "{entry}" in " ".join(self._compile):
            raise Broken(f"`{job.name}` compiles one entry, and the calls need {len(entries)}")
        tool, *argv = self._filled(
            self._compile, job, module, replace(job.invocations[0], number=None)
        )
        parts = self._compiler_files
        command = Command(tool, tuple(argv), parts or (), hermetic=parts is not None)
        reads: tuple[str, ...] = (job.program,)
        if "{inputs}" in " ".join(self._compile):
            reads += (f"{INPUTS}/",)
        return [job.compile(command, reads=reads, writes=(f"{job.module}/", module))]

    def run(self, job: Job) -> list[Step]:
        if not self._run:
            return []
        module = f"{job.module}/module" if self._compile else job.program
        reads: tuple[str, ...] = (job.program, f"{INPUTS}/")
        if self._compile:
            reads = (f"{job.module}/", *reads)
        steps = []
        for call in job.invocations:
            tool, *argv = self._filled(self._run, job, module, call)
            writes = (f"{call.folder(job.outputs)}/",)
            step = job.execute(Command(tool, tuple(argv)), reads=reads, writes=writes)
            if call.number is not None:
                step = replace(step, name=f"{step.name}-call-{call.number}")
            steps.append(step)
        return steps

    def can_use_threads(self, count: int) -> bool:
        return self.device is CPU

    def measures(self, metric: str) -> bool:
        return bool(self._compile)  # the command may write any metric to `metrics.json`

    def _filled(self, words: tuple[str, ...], job: Job, module: str, call: Invocation) -> list[str]:
        """Fill in a command's placeholders.

        Flags go where `{flags}` stands, or else at the end of the first command.
        """
        first_command = self._compile or self._run
        if "{flags}" not in self._compile + self._run and words is first_command:
            words = (*words, "{flags}")
        values = {"program": job.program, "module": module, "entry": call.entry}
        folders = {"inputs": call.folder(job.inputs), "outputs": call.folder(job.outputs)}
        return _fill(words, values | folders, job.flags)


@dataclass(frozen=True)
class CommandFrontend(Frontend):
    """A front end that lowers by running a command. With no command, the source is the program."""

    command: tuple[str, ...] = ()

    @property
    def imports(self) -> bool:
        return bool(self.command)

    def lower(self, source: Source, form: str, output: str) -> Command | None:
        if not self.command:
            return None
        values = {"source": source.program, "program": output, "entry": source.entry}
        tool, *argv = _fill(self.command, values | {"inputs": INPUTS})
        return Command(tool, tuple(argv))


def _fill(words: Sequence[str], values: Mapping[str, str], flags: Sequence[str] = ()) -> list[str]:
    filled: list[str] = []
    for word in words:
        if word == "{flags}":
            filled += flags
        else:
            # The first group is an escaped placeholder, and the second is a name to fill in.
            filled.append(PLACEHOLDER.sub(lambda found: found[1] or values[found[2]], word))
    return filled
