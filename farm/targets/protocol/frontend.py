"""A front end, which lowers what a suite wrote to a form that some target accepts."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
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
        """The unknown dimensions of each input of the first call."""
        return self.invocations[0].dynamic

    def args(self) -> dict[str, Any]:
        """Return the arguments with which a front end's runner loads the program."""
        return {"program": self.program, "entry": self.entry, "seed": self.seed, **self.options}


@dataclass(frozen=True)
class Frontend:
    """A kind of program that a suite may write, and the forms that it can be lowered to.

    Its runner's `lower(program, entry, seed, dynamic, form, output)` writes a `main`.
    """

    suffix: str
    emits: tuple[str, ...]  # forms of program, the usual one first
    targets: tuple[str, ...] = ()  # the default ones
    runner: Runner | None = None
    native: str = ""  # the form that the source is already
    reference: str | None = None  # the default. With `eager` or `evaluator`, a runner has `eager`
    is_binary: bool = False  # the program is a file, and no text to fill placeholders in
    # Lists the other files that such a program is made of, by their paths from its folder.
    parts_of: Callable[[Path], list[str]] | None = None
    # The options that a case may set, with their types. The runner takes them as keywords.
    options: dict[str, type] = field(default_factory=dict, hash=False)
    # What it emits can serve several calls. Its runner is then given `calls`.
    takes_calls: bool = False
    has_state: bool = True  # if it takes calls: one may change what the next one sees
    has_entries: bool = True  # a case can choose among a program's functions
    has_eager_mode: bool = True  # if its default reference is `eager` or `evaluator`
    has_fixed_sizes: bool = False  # its runner cannot make a dimension `dynamic`
    takes_ranges: bool = False  # it traces with the stated bounds of such a dimension
    has_input_functions: bool = False  # its runner has `write_inputs`
    # Its `derive` writes the true outputs of a program, and how far rounding may move them.
    rounding: Runner | None = None
    graph: Runner | None = None  # takes its programs apart, for `farm locate`
    graph_frontend: str = ""  # the front end that reads those parts

    @property
    def packages(self) -> tuple[Package, ...]:
        return self.runner.packages if self.runner else ()

    @property
    def imports(self) -> bool:
        """Whether there is anything to do before the passes."""
        return bool(self.runner)

    @property
    def takes_dynamic(self) -> bool:
        return bool(self.runner) and not self.has_fixed_sizes

    def lower(self, source: Source, form: str, output: str) -> Call | Command | None:
        """Return the action that writes the program in `form`, or None if none is needed."""
        if not self.runner:
            return None
        # A binary program is handed on as a file, so its options must be written into that.
        must_rewrite = self.is_binary and bool(source.options)
        if form == self.native and not must_rewrite:
            return None
        args = source.args()
        if self.takes_calls:
            args |= {"calls": as_data(source.invocations), "keeps_state": source.keeps_state}
        else:
            args["dynamic"] = [list(dims) for dims in source.dynamic]
        return self.runner.recorded("lower", **args, form=form, output=output)

    def entry_in(self, form: str, written: str, imported_as: str = "main") -> str:
        """Return a function's name in one of the forms that this front end gives."""
        if self.runner and form != self.native:
            return imported_as
        return written

    def form_for(self, accepts: tuple[str, ...], has_passes: bool = False) -> str | None:
        """Choose the form to emit for a target that accepts these, or return None if none fits."""
        if ANY_FORM in accepts:
            return self.emits[0]
        if exact := next((form for form in accepts if form in self.emits), None):
            return exact
        # Passes may turn one dialect into another, so with them any MLIR will do.
        if "mlir" in accepts or (has_passes and not set(accepts).isdisjoint(MLIR_FORMS)):
            return next((form for form in self.emits if form in MLIR_FORMS), None)
        return None
