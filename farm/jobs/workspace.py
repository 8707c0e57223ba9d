"""A case's working folder, and the steps performed in it. A step that jobs share runs once."""

import json
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Self

from farm.execution.executor import Executor, StepResult
from farm.jobs import culprit
from farm.jobs.plan import Plan
from farm.jobs.safekeeping import Safekeeping
from farm.suite.case import Case
from farm_runners.protocol.actions import SOURCE, UNDERIVED, Call, Step, make_way
from farm_runners.protocol.metrics import cost_file
from farm_runners.protocol.outcomes import Outcome, Stop

StepResults = tuple[StepResult, ...]  # a job's so far; only the last can be other than `done`
Echo = Callable[[str, str], None]  # is given a step's name, and a line that it has printed
Announce = Callable[[str], None]  # is given a step's name as it starts


@dataclass(frozen=True)
class Prebuilt:
    """A case's building steps, as another host performed them."""

    results: dict[str, StepResults]  # by the target that they build for
    versions: dict[str, str]
    folder: Path  # what those steps wrote
    versions_by_toolchain: dict[str, dict[str, str]] = field(default_factory=dict)


class Workspace:
    """The folder in which a case's steps run.

    `afresh` takes nothing from the cache, and `triage` looks for the pass of each failure.
    """

    def __init__(
        self,
        executor: Executor,
        case: Case,
        prebuilt: Prebuilt | None = None,
        afresh: bool = False,
        triage: bool = True,
        echo: Echo | None = None,
        announce: Announce | None = None,
    ) -> None:
        case.learn_secrets()
        self.echo = echo
        self._announce = announce
        self.case, self.prebuilt = case, prebuilt
        self._executor, self._afresh, self._triage = executor, afresh, triage
        self.folder = Path(tempfile.mkdtemp(dir=executor.scratch))
        self.unreported: list[StepResult] = []  # since a job last took them for its timings
        self._results: dict[str, StepResult] = {}
        self._shared = Safekeeping(self.folder)
        self._trouble: Outcome | None = None
        if prebuilt:
            shutil.copytree(prebuilt.folder, self.folder, dirs_exist_ok=True)
            for step in {step.name: step for step in self.steps}.values():
                self._shared.keep(step.writes, closed=not step.under_test)
        else:
            try:
                case.lay_out(self.folder)
            except Stop as stop:
                self._trouble = stop.outcome
        self._shared.keep([f"{SOURCE}/"])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._shared.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def steps(self) -> list[Step]:
        """The steps of all its jobs so far, wherever they were performed."""
        elsewhere = self.prebuilt.results.values() if self.prebuilt else ()
        results = [*self._results.values(), *(result for some in elsewhere for result in some)]
        return [result.step for result in results]

    def build_steps(self, plan: Plan) -> StepResults:
        return self._advance((), plan, plan.building)

    def run_steps(self, plan: Plan, built: StepResults = (), afresh: bool = False) -> StepResults:
        """Perform a job's steps, or those after `built`. `afresh` redoes its running steps."""
        if afresh:
            for step in plan.running:
                self._results.pop(step.name, None)
        steps = plan.running if built else plan.building + plan.running
        return self._advance(built, plan, steps, afresh)

    def _advance(
        self, results: StepResults, plan: Plan, steps: list[Step], afresh: bool = False
    ) -> StepResults:
        if results and results[-1].outcome.status != "done":
            return results
        if trouble := self._trouble or plan.trouble:
            return (*results, StepResult(Step("plan", "compile", Call("the plan", "")), trouble))
        # All are checked first, or a job that cannot run here could get a shared step's failure.
        for step in steps:
            if outcome := self._executor.precheck(step, self.case.path.parent):
                return (*results, StepResult(step, outcome))
        for step in steps:
            if step.name not in self._results:
                if self._announce:
                    self._announce(f"{self.case.key} {step.name}")
                self._results[step.name] = self._perform(step, afresh)
                self.unreported.append(self._results[step.name])
            results = (*results, self._results[step.name])
            if results[-1].outcome.status != "done":
                break
        return results

    def _perform(self, step: Step, afresh: bool) -> StepResult:
        home, seconds = self.case.path.parent, self.case.timeout
        self._shared.forget(step.writes)
        afresh, owner = afresh or self._afresh, self.case.content
        echo = partial(self.echo, f"{self.case.key} {step.name}") if self.echo else None
        result = self._executor.perform(
            step, self.folder, home, seconds, afresh, owner, echo, self.case.deterministic
        )
        if result.cost and self.case.budgets:
            make_way(self.folder, cost_file(step.name)).write_text(json.dumps(result.cost))
        self._shared.restore()
        if step.derives_bounds and result.outcome.status == "broken":
            # The program may hang or crash as it is traced. Its own steps must be left to show it.
            make_way(self.folder, f"{step.name}/{UNDERIVED}").write_text(result.outcome.signature)
            result = replace(result, outcome=Outcome("done"))
        if result.outcome.failed and (self._triage or culprit.decides_signature(result)):
            result = culprit.name_pass(self._executor, result, self.folder, seconds)
            self._shared.restore()
        elif result.outcome.status == "done" and not step.executes:  # outputs are one job's alone
            self._shared.keep(step.writes, closed=not step.under_test)
        return result
