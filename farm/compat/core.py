"""What `farm.core` and `farm.runs.engines` had, with the arguments that they took."""

from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TypeVar

from farm.config import Config
from farm.execution.executor import StepResult
from farm.execution.toolchains.toolchain import open_toolchain
from farm.jobs import backlog, host, workspace
from farm.jobs.failures import folder as failure_folder
from farm.jobs.findings import broken  # noqa: F401
from farm.jobs.verdicts import Finding, matching_known_failure
from farm.runs.results import Result
from farm.suite.case import Case
from farm.targets import CPU, CUDA
from farm_runners.protocol import actions, steps
from farm_runners.protocol.outcomes import Outcome

T = TypeVar("T")

Built = workspace.Prebuilt
Trail = workspace.StepResults
foretelling = matching_known_failure


class Performed(StepResult):
    @property
    def visit(self) -> object:
        return self.placement


@dataclass(frozen=True)
class Site:
    absent: str | None = None
    arch: str | None = None
    iree_arch: str | None = None
    ptxas: str | None = None
    packages: tuple[str, ...] = ()


class Sites:
    def __init__(self, host: host.Host) -> None:
        self._host = host

    def __getitem__(self, target: str) -> Site:
        kind = self._host.catalog[target].backend.device
        absent = None if kind is CPU or self._host.inventory.of(kind.name) else kind.absence
        return Site(absent, CUDA.arch(self._host.view(None)) if kind is CUDA else None)


class Host(host.Host):
    @property
    def sites(self) -> Sites:
        return Sites(self)

    def obstacle(self, step: steps.Step | actions.Step, home: Path | None = None) -> Outcome | None:
        return self.executor.precheck(_upgraded(step), home)

    def call(self, step: steps.Step | actions.Step) -> Outcome:
        return self.executor.call(_upgraded(step))

    def perform(
        self,
        step: steps.Step | actions.Step,
        folder: Path,
        home: Path | None = None,
        seconds: float | None = None,
        afresh: bool = False,
    ) -> Performed:
        result = self.executor.perform(_upgraded(step), folder, home, seconds, afresh)
        return Performed(*(getattr(result, field.name) for field in fields(result)))


class Bench(workspace.Workspace):
    def __init__(
        self,
        host: host.Host,
        case: Case,
        built: Built | None = None,
        afresh: bool = False,
        triage: bool = True,
    ) -> None:
        super().__init__(host.executor, case, built, afresh, triage)
        self.host, self.built = host, built

    def build(self, target: str) -> Trail:
        return self.host.runner.build(self, target)

    def run(self, target: str, afresh: bool = False) -> Trail:
        built = self.built.results[target] if self.built else ()
        plan = self.host.planner.plan(self.case, target, [result.step for result in built])
        return self.run_steps(plan, built, afresh)


class Backlog(backlog.Backlog):
    def __init__(
        self, cases: list[Case], host: host.Host, seconds: Mapping[str, float], prebuilt: bool
    ) -> None:
        only: backlog.Part | None = "running" if prebuilt else None
        super().__init__(cases, host.planner, host.executor, host.templates, seconds, only)


def run_in_threads(
    host: host.Host, backlog_: Backlog, work: Callable[[Case], Iterator[T]]
) -> Generator[T, None, None]:
    return backlog.run_in_threads(host.workers, backlog_, work, host.templates.cancel)


def run_case(
    case: Case, host: host.Host, out: Path | None, built: Built | None = None
) -> Iterator[Finding]:
    return host.runner.run_case(case, out, built)


def run_job(bench: Bench, target: str, out: Path | None) -> Finding:
    return bench.host.runner.run_job(bench, target, out)


def keep_failure(bench: Bench, trail: Trail, result: Result, out: Path) -> str:
    host, kind = bench.host, bench.host.catalog[result.target].backend.device
    return failure_folder.keep_folder(bench, trail, result, out, host.config, host.executor, kind)


def building(case: Case, target: str, config: Config, site: Site) -> list[actions.Step]:
    with host.Host(config, open_toolchain(config)) as here:
        return here.planner.plan(case, target, packing=not site.absent).building


def running(case: Case, target: str, config: Config, site: Site) -> list[actions.Step]:
    with host.Host(config, open_toolchain(config)) as here:
        return here.planner.plan(case, target, packing=not site.absent).running


def check_required(host: host.Host) -> None:
    host.inventory.require(host.config.required)


def describe_devices(host: host.Host, kinds: set[str]) -> list[str]:
    return host.inventory.describe(kinds)


def _upgraded(step: steps.Step | actions.Step) -> actions.Step:
    return step.upgraded() if isinstance(step, steps.Step) else step
