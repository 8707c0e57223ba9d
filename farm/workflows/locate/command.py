"""Chooses the search that suits a mismatch, and prints what it found."""

import linecache
import math
from contextlib import suppress
from pathlib import Path

from farm.config import Config
from farm.execution.toolchains.toolchain import open_toolchain
from farm.jobs.host import LocalHost
from farm.reports import wording
from farm.reports.console import say
from farm.runs.folder import require_empty
from farm.runs.results import Result
from farm.suite.case import Case
from farm.suite.catalog import frontend_of
from farm.support.exits import Mistake, NoAnswer
from farm.support.files import shown
from farm.support.text import counted
from farm.targets import Runner
from farm.targets.protocol.frontend import MLIR_FORMS
from farm.workflows.locate.by_outputs import OutputSearch
from farm.workflows.locate.probes import Prober
from farm.workflows.locate.search import Located, Search
from farm.workflows.triage.budget import OutOfTime, budget_of
from farm.workflows.triage.reduced_suite import write_suite
from farm.workflows.triage.stored_failure import standalone, with_weights
from farm_runners.protocol.actions import SOURCE
from farm_runners.protocol.graph import Operation

_ROWS = 12
_TOO_LATE = "the budget ran out before anything was found"
_CAUSES = {
    "together": "No operation is wrong by itself: the fault goes when values are looked at, as a"
    " fault of fusion or of buffers does.",
    "rounding": "No operation is wrong by more than rounding explains: the error builds up.",
}


def locate_failure(
    case: Case, result: Result, config: Config, folder: Path, out: Path, budget: float
) -> None:
    _require_locatable(case, result)
    require_empty(out)
    places = _Places(case, folder)
    case = standalone(case, folder)
    if case.keeps_state:
        say(f"The first wrong call is call {result.first_wrong_call}.")
    with LocalHost(config, open_toolchain(config)) as host:
        if runner := frontend_of(case.frontend).graph:
            whole = with_weights(case, folder)
            small, compiles = _by_operations(whole, result, host, runner, places, budget)
        else:
            small, compiles = _by_outputs(case, result, host, places, budget)
        command = write_suite(with_weights(small, folder), result, host, out, "Located")
    say(f"\n{counted(compiles, 'compile')}. To run the small case: {command}")


def _require_locatable(case: Case, result: Result) -> None:
    frontend = frontend_of(case.frontend)
    is_mlir = not frontend.imports and frontend.emits[0] in MLIR_FORMS and case.source is not None
    if case.devices > 1:
        raise Mistake("a program for several devices cannot be taken apart")
    if not result.locatable_outputs:
        raise Mistake(f"{wording.headline(result)}\nThat is no wrong output; try `farm reduce`.")
    if not frontend.graph and not is_mlir:
        raise Mistake("only programs in torch, JAX, ONNX, HLO or MLIR's text can be taken apart")


class _Places:
    """Prints operations with their locations in the user's source files."""

    def __init__(self, case: Case, folder: Path) -> None:
        self._case = case
        self.folder = folder

    def show(self, operation: Operation, lead: str = "") -> None:
        heading = lead + operation.name
        if operation.module:
            heading += f", in {operation.module}"
        say(heading, "bold")
        for place in operation.places:
            say(f"  at {self._describe(place)}")
        if not operation.places:
            say(f"  at {shown(self.folder / self._case.program)}")

    def _describe(self, place: str) -> str:
        """Return a `file:line` with the user's own path, followed by that line's text."""
        file, _, line = place.rpartition(":")
        text = linecache.getline(str(self.folder / file), int(line)) if line.isdigit() else ""
        case = self._case
        if case.origin and place.startswith(case.program):
            place = shown(case.path.parent / case.origin) + place.removeprefix(case.program)
        elif place.startswith(f"{SOURCE}/"):
            place = shown(self.folder / place)
        if text:
            return f"{place}: {text.strip()[:160]}"
        return place


def _by_operations(
    case: Case, result: Result, host: LocalHost, runner: Runner, places: _Places, budget: float
) -> tuple[Case, int]:
    search = None
    is_finished = False
    with suppress(OutOfTime), budget_of(budget):
        prober = Prober(case, result, host, runner, places.folder)
        search = Search(prober)
        search.run()
        is_finished = True
    if not search or not search.smallest:
        raise NoAnswer(_TOO_LATE)
    found = search.smallest
    _show_located(found, prober.graph.operations, places, is_finished)
    _show_growth(search, found, prober.graph.operations)
    return found.probe.case, prober.compiles


def _show_located(
    found: Located, operations: list[Operation], places: _Places, is_finished: bool
) -> None:
    if found.wrong:
        at, error = found.wrong
        places.show(operations[at], "The first wrong operation is ")
        if math.isinf(error.own):
            say("  Its result has the wrong shape or type, or a NaN or an infinity.")
        elif found.probe.result.bound == "derived":
            say(f"  Its own error is {error.own:.1e}, which takes it outside its derived bound.")
        else:
            say(f"  Its own error is {error.own:.1e}; rounding explains {error.rounding:.1e}.")
        if len(found.span) > 1:
            why = "By itself it is right" if is_finished else "The budget ran out"
            say(f"  {why}, so the small case has {len(found.span):,} operations.")
    elif len(found.span) == 1:
        places.show(operations[found.span[0]], "One operation fails by itself: ")
        if found.cause == "rounding":
            say("  Its error is no more than rounding explains, but it is past the tolerance.")
    else:
        say(_CAUSES[found.cause])
        ending = "" if is_finished else ", when the budget ran out"
        say(f"The smallest span that fails{ending} has {len(found.span):,} operations:")
        _show_span([operations[at] for at in found.span], places)


def _show_span(span: list[Operation], places: _Places) -> None:
    for at, operation in enumerate(span):
        if len(span) <= _ROWS or at in (0, len(span) - 1):
            places.show(operation)
        elif at == 1:
            say("...")


def _show_growth(search: Search, found: Located, operations: list[Operation]) -> None:
    seen = sorted(search.growth)
    if len(seen) < 2:
        return
    stride = math.ceil(len(seen) / _ROWS)
    rows = {*seen[::stride], seen[-1]}
    wrong_at = None
    if found.wrong:
        # Always show the wrong operation, and the last one measured before it.
        wrong_at = found.wrong[0]
        rows.add(wrong_at)
        if earlier := [at for at in seen if at < wrong_at]:
            rows.add(earlier[-1])
    say(f"\nHow the error grows, over {len(search.operations):,} operations:")
    for at in sorted(rows):
        number = search.operations.index(at) + 1
        mark = ">" if at == wrong_at else " "
        words = f"{operations[at].name}  {operations[at].module}".strip()
        say(f"{mark} {number:>5}  {search.growth[at]:<8.1e} {words}")


def _by_outputs(
    case: Case, result: Result, host: LocalHost, places: _Places, budget: float
) -> tuple[Case, int]:
    search = OutputSearch(case, result, host, places.folder)
    ending = ", when the budget ran out,"
    with suppress(OutOfTime), budget_of(budget):
        search.run()
        ending = ""
    say("No reference can run this dialect's operations one at a time.")
    span = search.span()
    say(f"The smallest span that fails{ending} has {counted(len(span), 'operation')}:")
    _show_span(span, places)
    return search.smallest, search.compiles
