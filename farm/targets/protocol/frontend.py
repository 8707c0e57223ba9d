"""A front end: from what a suite wrote to a form that some target accepts."""

from dataclasses import dataclass, field, replace
from typing import Any

from farm.targets.protocol.software import Package, Runner
from farm_runners.protocol.actions import Call, Command

ANY_FORM = "*"
MLIR_FORMS = ("mlir", "stablehlo", "stablehlo-cuda", "linalg", "tosa", "torch")


@dataclass(frozen=True)
class Source:
    program: str
    entry: str
    seed: int
    dynamic: tuple[Any, ...] = ()  # for each input, its unknown dimensions; with calls, for each
    options: dict[str, Any] = field(default_factory=dict)
    calls: tuple[str, ...] = ()  # the entry of each, if the case has several
    functions: tuple[str, ...] = ()  # the imported function that each of those calls

    def args(self) -> dict[str, Any]:
        """What loads the program as its reference does."""
        usual = {"program": self.program, "entry": self.entry, "seed": self.seed}
        return usual | self.options | ({"calls": self.calls} if self.calls else {})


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
    takes_calls: bool = False  # what it emits can keep a state from call to call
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
        dynamic = [list(dims) for dims in source.dynamic]
        args = source.args() | ({"functions": source.functions} if source.calls else {})
        call = self.runner.call("lower", **args, dynamic=dynamic, form=form, output=output)
        return replace(call, recorded=True)

    def entry_in(self, form: str, written: str) -> str:
        return "main" if self.runner and form != self.native else written

    def form_for(self, accepts: tuple[str, ...], has_passes: bool = False) -> str | None:
        """Passes may turn one dialect into another, so with them any MLIR will do."""
        if ANY_FORM in accepts:
            return self.emits[0]
        if form := next((form for form in accepts if form in self.emits), None):
            return form
        takes_any = "mlir" in accepts or (has_passes and not set(accepts).isdisjoint(MLIR_FORMS))
        return next((form for form in self.emits if takes_any and form in MLIR_FORMS), None)
