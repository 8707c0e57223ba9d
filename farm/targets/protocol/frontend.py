"""A front end: from what a suite wrote to a form that some target accepts."""

from dataclasses import dataclass, field
from typing import Any

from farm.targets.protocol.software import Package, Runner
from farm_runners.protocol.actions import Call, Command
from farm_runners.protocol.invocations import Invocation, as_data

ANY_FORM = "*"
MLIR_FORMS = ("mlir", "stablehlo", "stablehlo-cuda", "linalg", "tosa", "torch")


@dataclass(frozen=True)
class Source:
    """A program as its suite wrote it, and the calls that are made of it."""

    program: str
    entry: str
    seed: int
    invocations: tuple[Invocation, ...]  # at least one
    options: dict[str, Any] = field(default_factory=dict)
    keeps_state: bool = False  # the calls are made in turn on one loaded module

    @property
    def dynamic(self) -> tuple[tuple[int, ...], ...]:
        """For each input of the first call, the dimensions that are unknown."""
        return self.invocations[0].dynamic

    def args(self) -> dict[str, Any]:
        """The arguments with which a front end's runner loads the program."""
        return {"program": self.program, "entry": self.entry, "seed": self.seed, **self.options}


@dataclass(frozen=True)
class Frontend:
    """Its runner's `lower(program, entry, seed, dynamic, form, output)` writes a `main`."""

    suffix: str
    emits: tuple[str, ...]  # forms of program, the usual one first
    targets: tuple[str, ...] = ()  # the default ones
    runner: Runner | None = None
    native: str = ""  # the form that the source is already
    reference: str | None = None  # the default. With `eager`, the runner has that function too
    is_binary: bool = False  # the program is a file, and no text to fill placeholders in
    # Those that a case may set, with their types. Its runner's functions take them as keywords.
    options: dict[str, type] = field(default_factory=dict, hash=False)
    # What it emits can keep a state from call to call. Its runner is then given `calls`.
    takes_calls: bool = False
    has_input_functions: bool = False  # its runner has `write_inputs`
    graph: Runner | None = None  # takes its programs apart, for `farm locate`
    graph_frontend: str = ""  # the one that reads those parts

    @property
    def packages(self) -> tuple[Package, ...]:
        return self.runner.packages if self.runner else ()

    @property
    def imports(self) -> bool:
        """Whether there is anything to do before the passes."""
        return bool(self.runner)

    def lower(self, source: Source, form: str, output: str) -> Call | Command | None:
        # A binary program is handed on as a file, so its options must be written into that.
        if not self.runner or (form == self.native and not (self.is_binary and source.options)):
            return None
        args = source.args()
        if self.takes_calls:
            args |= {"calls": as_data(source.invocations), "keeps_state": source.keeps_state}
        else:
            args["dynamic"] = [list(dims) for dims in source.dynamic]
        return self.runner.recorded("lower", **args, form=form, output=output)

    def entry_in(self, form: str, written: str, imported_as: str = "main") -> str:
        """A function's name in one of the forms that this front end gives."""
        if self.runner and form != self.native:
            return imported_as
        return written

    def form_for(self, accepts: tuple[str, ...], has_passes: bool = False) -> str | None:
        """Passes may turn one dialect into another, so with them any MLIR will do."""
        if ANY_FORM in accepts:
            return self.emits[0]
        if form := next((form for form in accepts if form in self.emits), None):
            return form
        takes_any = "mlir" in accepts or (has_passes and not set(accepts).isdisjoint(MLIR_FORMS))
        return next((form for form in self.emits if takes_any and form in MLIR_FORMS), None)
