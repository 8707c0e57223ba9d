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
    """A job that has been run once on one toolchain, with its workspace kept for timing."""

    def __init__(self, host: LocalHost, case: Case, target: str, held: ExitStack) -> None:
        self._host = host
        self._case = case
        self._target = host.catalog[target]
        self._workspace = held.enter_context(Workspace(host.executor, case, triage=False))
        self.result = judge(host.runner.run_job(self._workspace, target, None))
        steps = self._workspace.steps
        compiles = (step for step in steps if step.stage == "compile" and step.writes)
        self.compile = next(compiles, None)

    @property
    def timing(self) -> Step | str:
        """The step that times a run, or why there is none."""
        kind = self._target.backend.device
        name = self._target.name
        if self.result.status != "pass" or not self.result.device:
            return "it does not execute here"
        if kind is not CPU and any(x.is_software for x in self._host.inventory.of(kind.name)):
            return "a software device is never timed"
        return self._host.planner.timing(self._case, name) or f"`{name}` cannot time a run alone"

    def build_of(self, step: Step) -> object:
        """Return a value that is equal for two sides only if the same software runs the step."""
        return self._host.builds.of_step(step, self._case.path.parent) or object()

    def seconds(self, step: Step) -> float | None:
        """Time a step in a fresh process that has its device to itself.

        Return None if the device was throttled meanwhile.
        """
        case = self._case
        folder = self._workspace.folder
        done = self._host.executor.perform(step, folder, case.path.parent, case.timeout, True)
        if done.outcome.status != "done":
            raise Stop(done.outcome)
        if done.placement and done.placement.gpu and done.placement.gpu.throttled:
            return None
        return done.seconds if step.stage == "compile" else float(done.outcome.value)
