"""A step, the unit of isolation: an action, the files that it reads, and those that it writes.

Paths are relative to the case's folder. One that ends in `/` is a folder.
"""

import os
import shutil
import stat
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from farm_runners.protocol.outcomes import Stage
from farm_runners.protocol.redaction import reveal

SOURCE = "source"  # what the suite wrote
INPUTS = "inputs"  # tensors, as 0.npy, 1.npy and so on
EXPECTED = "expected"
BOUNDS = "reference-bounds"  # begins the name of the step that derives them, and of its folder
UNDERIVED = "underived.txt"  # in that folder, it says why there are none
PRINTED = "printed.txt"  # among a call's outputs, what the program printed
ERROR_MAP = ".errors.json"  # ends the name of the file beside an output that is wrong
INPUT_TYPES = "input-types.txt"  # the MLIR type of each input, one a line
MLIR_BYTECODE = b"ML\xefR"  # begins a file of it, whatever its suffix
UNSET = "<unset>"  # as a value in a step's `env`, it removes the variable
# These change no output, or are a shell's own notes on where it is and what it last ran.
IDLE_VARIABLES = {"PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED", "_", "OLDPWD", "SHLVL"}


def without_unset(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if value != UNSET}


@dataclass(frozen=True)
class Action:
    """What a step does: a Call or a Command."""

    tool: str  # as signatures and messages name it
    _: KW_ONLY
    packages: tuple[str, ...] = ()  # without one of these, the job is skipped
    hermetic: bool = False  # the step declares all that decides its output, so it may be cached
    prints_ir: bool = False  # it can show the IR before each pass, as MLIR's tools do


@dataclass(frozen=True)
class Call(Action):
    """A Python function, called in a fork of a process that has imported `template`."""

    function: str  # MODULE:FUNCTION, within farm_runners if it starts with a dot
    args: dict[str, Any] = field(default_factory=dict)
    template: tuple[str, ...] = ()
    recorded: bool = False  # it runs a suite's code, and may be cached by what it is seen to read

    @property
    def module(self) -> str:
        return self.function.partition(":")[0]


@dataclass(frozen=True)
class Command(Action):
    """The executable `tool`, run with no shell."""

    argv: tuple[str, ...]
    parts: tuple[str, ...] = ()  # other files that the tool is made of, for the cache's key


@dataclass(frozen=True)
class Refusal:
    """The diagnostic that a case expects of one of its steps."""

    pattern: str
    is_due: bool = False  # no later step could give it


@dataclass(frozen=True, slots=True)
class Step:
    name: str  # unique in its case; jobs that have a step of the same name share it
    stage: Stage
    action: Call | Command
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    device: str = ""  # the kind of device that it needs a lease on
    arch: str = ""  # what it generates code for; `host` is this very CPU
    toolchain: str | None = None  # one of the config's, in place of the run's
    under_test: bool = True  # if not, any trouble but a mismatch is the farm's
    refusal: Refusal | None = None
    memory: int | None = None  # its case's own limit, in bytes
    use: int = 1  # 2 if an earlier step of the job ran this tool at this stage, and so on
    round: int = 1  # with `--repeat`, which execution of its job it belongs to
    device_count: int = 1  # how many of its kind of device it needs at once
    device_archs: tuple[str, ...] = ()  # if any, it is leased only a device of one of these

    @property
    def culprit(self) -> str:
        """The tool's name without its folder, which is no part of a fault."""
        return self.action.tool.rpartition("/")[2]

    @property
    def label(self) -> str:
        """The tool's name, numbered after its first use, for a signature with no other words."""
        return f"{self.culprit} #{self.use}" if self.use > 1 else self.culprit

    @property
    def is_recorded(self) -> bool:
        return isinstance(self.action, Call) and self.action.recorded

    @property
    def derives_bounds(self) -> bool:
        return self.name.startswith(BOUNDS)

    @property
    def executes(self) -> bool:
        """Whether it runs the program, and so is given poisoned memory."""
        return self.stage == "execute" and bool(self.writes)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        kind = Call if "function" in data["action"] else Command
        action = kind(**data["action"])
        refusal = Refusal(**data["refusal"]) if data["refusal"] else None
        return replace(cls(**data), action=action, refusal=refusal)

    def with_secrets(self) -> Self:
        """Put back the secrets that were hidden when the step was stored. Raises MissingSecret."""
        action = self.action
        if not self.env and isinstance(action, Call):
            return self
        if isinstance(action, Command):
            action = replace(action, argv=tuple(map(reveal, action.argv)))
        return replace(self, action=action, env={name: reveal(x) for name, x in self.env.items()})

    def clear_outputs(self, folder: Path) -> None:
        """Remove what an earlier attempt wrote, which could otherwise pass for this one's work."""
        for name in self.writes:
            path = make_way(folder, name)
            if name.endswith("/"):
                path.mkdir()

    def has_written(self, folder: Path) -> bool:
        return all(any(f.stat().st_size for f in files_at(folder / name)) for name in self.writes)


def make_way(folder: Path, name: str) -> Path:
    """Return a path with nothing at it and real folders above it, whatever a step left there."""
    above = str(folder)
    for part in ("", *name.rstrip("/").split("/")[:-1]):
        if part:
            above = f"{above}/{part}"
        mode = _mode_of(above)
        if not stat.S_ISDIR(mode):
            if mode:
                os.unlink(above)
            os.makedirs(above)
        elif (mode & stat.S_IRWXU) != stat.S_IRWXU:
            os.chmod(above, 0o700)
    path = folder / name
    mode = _mode_of(path)
    if stat.S_ISDIR(mode):
        shutil.rmtree(path)
    elif mode:
        path.unlink()
    return path


def _mode_of(path: Path | str) -> int:
    """Return the mode of a file or of a link itself, or 0 if nothing is there."""
    try:
        return os.lstat(path).st_mode
    except FileNotFoundError:
        return 0


def files_at(path: Path) -> list[Path]:
    """List the files at a path: the file itself, or all those under a folder."""
    if os.path.isfile(path):
        return [path]
    found = (f"{parent}/{name}" for parent, _, names in os.walk(path) for name in names)
    return [Path(file) for file in sorted(found) if os.path.isfile(file)]
