"""One toolchain's side of a comparison: a job, checked and ready to be timed."""

from contextlib import ExitStack

from farm.jobs.host import LocalHost
from farm.jobs.verdicts import judge
from farm.jobs.workspace import Workspace
from farm.suite.case import Case
from farm.targets import CPU
from farm_runners.protocol.actions import Step
from farm_runners.protocol.outcomes import Stop


class Side:
    def __init__(self, host: LocalHost, case: Case, target: str, held: ExitStack) -> None:
        self._host, self._case, self._target = host, case, host.catalog[target]
        self._workspace = held.enter_context(Workspace(host.executor, case, triage=False))
        self.result = judge(host.runner.run_job(self._workspace, target, None))
        compiles = (s for s in self._workspace.steps if s.stage == "compile" and s.writes)
        self.compile = next(compiles, None)

    @property
    def timing(self) -> Step | str:
        """The step that times a run, or why there is none."""
        kind, name = self._target.backend.device, self._target.name
        if self.result.status != "pass" or not self.result.device:
            return "it does not execute here"
        if kind is not CPU and any(x.is_software for x in self._host.inventory.of(kind.name)):
            return "a software device is never timed"
        return self._host.planner.timing(self._case, name) or f"`{name}` cannot time a run alone"

    def build_of(self, step: Step) -> object:
        """Equal for two sides whose step is performed by the very same software."""
        return self._host.builds.of_step(step, self._case.path.parent) or object()

    def seconds(self, step: Step) -> float | None:
        """In a fresh process, with any device to itself. None if that was throttled meanwhile."""
        case, folder = self._case, self._workspace.folder
        done = self._host.executor.perform(step, folder, case.path.parent, case.timeout, True)
        if done.outcome.status != "done":
            raise Stop(done.outcome)
        if done.placement and done.placement.gpu and done.placement.gpu.throttled:
            return None
        return done.seconds if step.stage == "compile" else float(done.outcome.value)
