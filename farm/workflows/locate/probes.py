"""Compiles and runs parts of a program, as cases of their own, and measures what they give."""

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

_SECONDS = 3600  # for the reference to go through a whole model


@dataclass(frozen=True)
class Probe:
    case: Case
    result: Result
    wrong: list[str]  # the outputs that are past their tolerance
    errors: dict[str, Error]  # empty unless it got as far as being compared


class Prober:
    def __init__(
        self, case: Case, result: Result, host: LocalHost, runner: Runner, folder: Path
    ) -> None:
        self._case, self._host, self._runner = case, host, runner
        self._work = host.scratch / "locate"
        self.compiles = 0
        case.lay_out(self._work)
        shutil.copytree(folder / INPUTS, self._work / INPUTS)
        source = source_of(case, host.config.seed)
        self.graph = Graph.from_json(self._call("trace", **source.args(), dynamic=source.dynamic))
        tolerance = case.calls[0].tolerance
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
        """The operations that are `redone` have their own errors told from those they are given."""
        self.compiles += 1
        case = self._part(operations, outputs, tolerance)
        (target,) = case.targets
        with Workspace(self._host.executor, case, triage=False) as workspace:
            result, errors = self._host.runner.run_job(workspace, target, None).result, {}
            if result.stage == "compare" and result.status != "broken":
                actual = str(workspace.folder / target / "actual")
                errors = self._call(
                    "measure", exposed=outputs, actual=actual, operations=redone or []
                )
        wrong = [outputs[at] for at in result.locatable_outputs]
        return Probe(case, result, wrong, {name: Error(**each) for name, each in errors.items()})

    def _part(self, chosen: list[int], outputs: list[str], tolerance: Tolerance | None) -> Case:
        """The reference's values stand for whatever comes before, and for what is expected."""
        operations, inputs = self.graph.cut(set(chosen), outputs)
        self._call("cut", operations=operations, inputs=inputs, outputs=outputs)
        written = (self._work / CUT).rename(self._work / f"{CUT}-{self.compiles}")
        case, stored = self._case, self.graph.files()
        mentioned = repr([case.passes, case.flags])
        files = {name: x for name, x in case.attachments.items() if f"{SOURCE}/{name}" in mentioned}
        files |= {path.name: path for path in written.iterdir()}

        def given(kind: str, at: int, name: str) -> Tensor:
            files[laid := f"{kind}/{at}.npy"] = self._work / stored[name]
            dynamic = self.graph.dynamic.get(name, ()) if kind == INPUTS else ()
            return Tensor(file=f"{SOURCE}/{laid}", dynamic=tuple(dynamic))

        frontend_name = frontend_of(case.frontend).graph_frontend
        frontend = frontend_of(frontend_name)
        program = f"program{frontend.suffix}"
        each = [tolerance or self._tolerances.get(x, self._usual_tolerance) for x in outputs]
        call = CaseCall(
            "main",
            inputs=tuple(given(INPUTS, at, name) for at, name in enumerate(inputs)),
            reference=expecting(given("expected", at, name) for at, name in enumerate(outputs)),
            tolerance=each[0] if len(set(each)) == 1 else tuple(each),
        )
        unchecked = {"contains": (), "absent": ()}
        return replace(
            case,
            frontend=frontend_name,
            source=None if frontend.is_binary else files.pop(program).read_text(),
            entry="main",
            options={},
            requires=(),
            files=tuple(path.name for path in written.iterdir() if path.name != program),
            attachments=files,
            digests={},
            calls=(call,),
            passes=tuple(step.model_copy(update=unchecked) for step in case.passes),
        )

    def _call(self, function: str, **args: Any) -> Any:
        step = Step(function, "reference", self._runner.call(function, **args), under_test=False)
        executor = self._host.executor
        outcome = (
            executor.precheck(step) or executor.perform(step, self._work, None, _SECONDS).outcome
        )
        if outcome.status != "done":
            raise NoAnswer(f"cannot take the program apart: {outcome.message}")
        return outcome.value
