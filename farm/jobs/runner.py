"""Runs a case: one finding for each of its targets, whatever happens."""

import errno
import traceback
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from farm.config import Config
from farm.execution.executor import Executor
from farm.execution.isolation.templates import Cancelled
from farm.jobs.failures.folder import keep_folder
from farm.jobs.findings import broken, conclusion, finding_of, metrics_of
from farm.jobs.plan import Planner
from farm.jobs.verdicts import Finding, matching_known_failure
from farm.jobs.workspace import Echo, Prebuilt, StepResults, Workspace
from farm.runs.results import Timing
from farm.suite.case import Case
from farm.suite.catalog import Catalog

_DISK_TROUBLE = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EIO)


class CaseRunner:
    def __init__(
        self, config: Config, catalog: Catalog, planner: Planner, executor: Executor
    ) -> None:
        self._config, self._catalog = config, catalog
        self._planner, self._executor = planner, executor
        self._named_tools = set(config.chosen_toolchain.tools)

    def run_case(
        self,
        case: Case,
        out: Path | None,
        prebuilt: Prebuilt | None = None,
        echo: Echo | None = None,
    ) -> Iterator[Finding]:
        """Failures leave their folders in `out`. Without it, they are not looked into."""
        afresh = bool(echo)  # a step that comes from the cache prints nothing
        with Workspace(
            self._executor, case, prebuilt, afresh, triage=bool(out), echo=echo
        ) as workspace:
            for target in case.targets:
                yield self.run_job(workspace, target, out)

    def build(self, workspace: Workspace, target: str) -> StepResults:
        """All that needs no device, for a host that may have one."""
        return workspace.build_steps(self._planner.plan(workspace.case, target, packing=True))

    def run_job(self, workspace: Workspace, target: str, out: Path | None) -> Finding:
        try:
            return self._with_retries(workspace, target, out)
        except Cancelled:
            raise
        except Exception as error:
            if isinstance(error, OSError) and error.errno in _DISK_TROUBLE:
                raise  # which ends the run, to be resumed
            message = f"the farm failed\n{traceback.format_exc()}"
            return broken(workspace.case, target, message, self._catalog)

    def _with_retries(self, workspace: Workspace, target: str, out: Path | None) -> Finding:
        failures: list[Finding] = []
        finding, results = self._attempt(workspace, target, out, failures)
        attempts, recovered = 1, False

        if finding.result.failed and any(r.placement and r.placement.in_doubt for r in results):
            attempts, (again, results) = 2, self._attempt(workspace, target, out, failures, True)
            recovered = _got_through(again)
            # The first attempt shared a worker, so another job may have caused its failure.
            finding = again if again.result.failed else finding

        # A retry cannot redo another host's steps, nor settle a fault known to come and go.
        is_foreign = results[-1] in self._built_elsewhere(workspace, target)
        entry = matching_known_failure(finding)
        may_retry = finding.result.failed and not is_foreign and not (entry and not entry.strict)
        timed, workspace.unreported = workspace.unreported, []
        for _ in range(self._config.retries if may_retry else 0):
            if recovered:
                break
            case, prebuilt = workspace.case, workspace.prebuilt
            with Workspace(
                self._executor, case, prebuilt, afresh=True, triage=False, echo=workspace.echo
            ) as retry:
                recovered = _got_through(self._attempt(retry, target, out, failures)[0])
                attempts, timed = attempts + 1, timed + retry.unreported

        timings = [
            Timing(r.step.name, r.step.stage, round(r.started, 4), round(r.seconds, 4))
            for r in timed
        ]
        seconds = round(sum(timing.seconds for timing in timings), 4)
        result = replace(finding.result, attempts=attempts, steps=tuple(timings), seconds=seconds)
        others = tuple(other for other in failures if other is not finding)
        return replace(finding, result=result, recovered=recovered, others=others)

    def _attempt(
        self,
        workspace: Workspace,
        target: str,
        out: Path | None,
        failures: list[Finding],
        afresh: bool = False,
    ) -> tuple[Finding, StepResults]:
        """Adds to the `failures` of earlier attempts. Each way of failing has one folder."""
        case, built = workspace.case, self._built_elsewhere(workspace, target)
        plan = self._planner.plan(case, target, [result.step for result in built])
        results = workspace.run_steps(plan, built, afresh)
        kind = self._catalog[target].backend.device
        outcome = conclusion(
            case, plan, results, kind.title if kind.name in self._config.required else None
        )
        version_of = self._versions(workspace, target, results[len(built) :])
        finding = finding_of(case, target, self._catalog, outcome, results, version_of)
        ran = {r.step.action.tool for r in results if r.started and not r.step.toolchain}
        metrics = metrics_of(results, self._catalog[target], workspace.folder)
        tools = tuple(sorted(ran & self._named_tools))
        result = replace(finding.result, tools=tools, metrics=metrics)
        is_kept = result.status == "broken" or self._config.keep
        if alike := [other for other in failures if result.fails_as(other.result)]:
            result = replace(result, dir=alike[0].result.dir)
        elif out and (result.failed or (is_kept and not failures)):
            way = len({other.result.dir for other in failures}) + 1
            place = (workspace, results, result, out, self._config, self._executor, kind, way)
            result = replace(result, dir=keep_folder(*place) if results[-1].started else None)
        finding = replace(finding, result=result, lacks_device=bool(plan.absent))
        failures += [finding] if result.failed else []
        return finding, results

    def _built_elsewhere(self, workspace: Workspace, target: str) -> StepResults:
        prebuilt = workspace.prebuilt
        return prebuilt.results[self._catalog[target].builder] if prebuilt else ()

    def _versions(
        self, workspace: Workspace, target: str, here: StepResults
    ) -> Callable[[str], str | None]:
        """If the case was built elsewhere, this host's count only for the steps that ran here."""
        name = self._catalog[target].toolchain
        toolchain, prebuilt = self._executor.toolchains[name], workspace.prebuilt
        if prebuilt is None:
            return toolchain.version
        used = {package for result in here for package in result.step.action.packages}
        theirs = prebuilt.versions_by_toolchain.get(name or "", prebuilt.versions)
        return lambda package: (
            toolchain.version(package) if package in used else theirs.get(package)
        )


def _got_through(finding: Finding) -> bool:
    return finding.result.status in ("pass", "compiled")
