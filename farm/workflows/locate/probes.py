"""Compiles and runs parts of a program as cases of their own, and measures their errors."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from farm.jobs.host import LocalHost
from farm.jobs.steps import source_of
from farm.jobs.workspace import Workspace
from farm.runs.results import Result
from farm.suite.case import Case, CaseCall
from farm.suite.catalog import frontend_of
from farm.suite.schema import Tolerance
from farm.suite.tensors import Tensor
from farm.support.exits import NoAnswer
from farm.targets import Runner
from farm.workflows.triage.stored_failure import expecting
from farm_runners.protocol.actions import INPUTS, SOURCE, Step
from farm_runners.protocol.graph import CUT, Error, Graph
from farm_runners.protocol.invocations import as_data

_REFERENCE_SECONDS = 3600  # long enough for the reference to run a whole model


@dataclass(frozen=True)
class Probe:
    """The result of running one part of a program."""

    case: Case
    result: Result
    wrong: list[str]  # the outputs that are past their tolerance
    errors: dict[str, Error]  # empty unless it got as far as being compared


class Prober:
    """Traces a program into a graph, and runs chosen parts of it on the failing target."""

    def __init__(
        self, case: Case, result: Result, host: LocalHost, runner: Runner, folder: Path
    ) -> None:
        self._case = case
        self._host = host
        self._runner = runner
        self._work = host.scratch / "locate"
        self.compiles = 0
        case.lay_out(self._work)
        shutil.copytree(folder / INPUTS, self._work / INPUTS)
        source = source_of(case, host.config.seed)
        # The wrong call is taken apart as if it were the only one, in the state that it met.
        *earlier, wrong = source.invocations[: result.first_wrong_call + 1]
        if case.keeps_state:
            shutil.copytree(folder / wrong.folder(), self._work / INPUTS, dirs_exist_ok=True)
        calls = as_data([*earlier, replace(wrong, number=None, imported_as="main")])
        self.graph = Graph.from_json(self._call("trace", **source.args(), calls=calls))
        tolerance = case.calls[len(earlier)].tolerance
        stated = tolerance if isinstance(tolerance, tuple) else (tolerance,)
        self._tolerances = dict(zip(self.graph.outputs, stated, strict=False))
        self._usual_tolerance = stated[min(result.locatable_outputs[0], len(stated) - 1)]

    def run(
        self,
        operations: list[int],
        outputs: list[str],
        redone: list[int] | None = None,
        tolerance: Tolerance | None = None,
    ) -> Probe:
        """Compile and run `operations`, and measure the error in each of `outputs`.

        For the operations in `redone`, their own error is separated from that of their operands.
        """
        self.compiles += 1
        case = self._part(operations, outputs, tolerance)
        (target,) = case.targets
        with Workspace(self._host.executor, case, triage=False) as workspace:
            result = self._host.runner.run_job(workspace, target, None).result
            errors = {}
            if result.stage == "compare" and result.status != "broken":
                actual = str(workspace.folder / target / "actual")
                errors = self._call(
                    "measure", exposed=outputs, actual=actual, operations=redone or []
                )
        wrong = [outputs[at] for at in result.locatable_outputs]
        return Probe(case, result, wrong, {name: Error(**each) for name, each in errors.items()})

    def _part(self, chosen: list[int], outputs: list[str], tolerance: Tolerance | None) -> Case:
        """Return a case of the chosen operations, with reference values as inputs and outputs."""
        operations, inputs = self.graph.cut(set(chosen), outputs)
        self._call("cut", operations=operations, inputs=inputs, outputs=outputs)
        written = (self._work / CUT).rename(self._work / f"{CUT}-{self.compiles}")
        case = self._case
        stored = self.graph.files()
        mentioned = repr([case.passes, case.flags])
        files = {
            name: path for name, path in case.attachments.items() if f"{SOURCE}/{name}" in mentioned
        }
        files |= {path.name: path for path in written.iterdir()}

        def attach(kind: str, at: int, name: str) -> Tensor:
            attachment = f"{kind}/{at}.npy"
            files[attachment] = self._work / stored[name]
            dynamic = self.graph.dynamic.get(name, ()) if kind == INPUTS else ()
            return Tensor(file=f"{SOURCE}/{attachment}", dynamic=tuple(dynamic))

        frontend_name = frontend_of(case.frontend).graph_frontend
        frontend = frontend_of(frontend_name)
        program = f"program{frontend.suffix}"
        tolerances = [
            tolerance or self._tolerances.get(name, self._usual_tolerance) for name in outputs
        ]
        call = CaseCall(
            "main",
            inputs=tuple(attach(INPUTS, at, name) for at, name in enumerate(inputs)),
            reference=expecting(attach("expected", at, name) for at, name in enumerate(outputs)),
            tolerance=tolerances[0] if len(set(tolerances)) == 1 else tuple(tolerances),
        )
        source = None
        if not frontend.is_binary:
            source = files.pop(program).read_text()
        unchecked = {"contains": (), "absent": ()}
        return replace(
            case,
            frontend=frontend_name,
            source=source,
            entry="main",
            options={},
            requires=(),
            files=tuple(path.name for path in written.iterdir() if path.name != program),
            attachments=files,
            digests={},
            calls=(call,),
            keeps_state=False,
            passes=tuple(step.model_copy(update=unchecked) for step in case.passes),
        )

    def _call(self, function: str, **args: Any) -> Any:
        step = Step(function, "reference", self._runner.call(function, **args), under_test=False)
        executor = self._host.executor
        outcome = executor.precheck(step)
        if not outcome:
            outcome = executor.perform(step, self._work, None, _REFERENCE_SECONDS).outcome
        if outcome.status != "done":
            raise NoAnswer(f"cannot take the program apart: {outcome.message}")
        return outcome.value
