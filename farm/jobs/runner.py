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
from farm.jobs.workspace import Announce, Echo, Prebuilt, StepResults, Workspace
from farm.runs.results import Timing
from farm.suite.case import Case
from farm.suite.catalog import Catalog

_DISK_TROUBLE = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EIO)


class CaseRunner:
    """Plans and runs jobs, retries those that fail, and keeps their failure folders."""

    def __init__(
        self, config: Config, catalog: Catalog, planner: Planner, executor: Executor
    ) -> None:
        self._config = config
        self._catalog = catalog
        self._planner = planner
        self._executor = executor
        self._named_tools = set(config.chosen_toolchain.tools)

    def run_case(
        self,
        case: Case,
        out: Path | None,
        prebuilt: Prebuilt | None = None,
        echo: Echo | None = None,
        announce: Announce | None = None,
    ) -> Iterator[Finding]:
        """Run the case on each of its targets, and yield a finding for each.

        Failure folders are written under `out`. If that is None, failures are not triaged.
        """
        afresh = bool(echo)  # a step that comes from the cache prints nothing
        with Workspace(
            self._executor, case, prebuilt, afresh, triage=bool(out), echo=echo, announce=announce
        ) as workspace:
            for target in case.targets:
                yield self.run_job(workspace, target, out)

    def build(self, workspace: Workspace, target: str) -> StepResults:
        """Perform the steps that need no device, so that another host can execute the job."""
        return workspace.build_steps(self._planner.plan(workspace.case, target, packing=True))

    def run_job(self, workspace: Workspace, target: str, out: Path | None) -> Finding:
        try:
            return self._with_retries(workspace, target, out)
        except Cancelled:
            raise
        except Exception as error:
            if isinstance(error, OSError) and error.errno in _DISK_TROUBLE:
                raise  # this ends the run, which can be resumed later
            message = f"the farm failed\n{traceback.format_exc()}"
            return broken(workspace.case, target, message, self._catalog)

    def _with_retries(self, workspace: Workspace, target: str, out: Path | None) -> Finding:
        failures: list[Finding] = []
        finding, results = self._attempt(workspace, target, out, failures)
        attempts = 1
        recovered = False

        if finding.result.failed and any(r.placement and r.placement.in_doubt for r in results):
            # The first attempt shared a worker, so another job may have caused its failure.
            again, results = self._attempt(workspace, target, out, failures, afresh=True)
            attempts = 2
            recovered = _succeeded(again)
            if again.result.failed:
                finding = again

        # A retry cannot redo another host's steps, nor settle a failure that is known to be flaky.
        ended_elsewhere = results[-1] in self._built_elsewhere(workspace, target)
        entry = matching_known_failure(finding)
        is_known_flaky = entry is not None and not entry.strict
        may_retry = finding.result.failed and not ended_elsewhere and not is_known_flaky
        retries = self._config.retries if may_retry else 0
        timed = workspace.unreported
        workspace.unreported = []
        while retries > 0 and not recovered:
            retries -= 1
            case, prebuilt = workspace.case, workspace.prebuilt
            with Workspace(
                self._executor, case, prebuilt, afresh=True, triage=False, echo=workspace.echo
            ) as retry:
                again, _ = self._attempt(retry, target, out, failures)
                recovered = _succeeded(again)
                attempts += 1
                timed = timed + retry.unreported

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
        """Run the job once, and append its finding to `failures` if it fails.

        Attempts that fail in the same way share one failure folder.
        """
        case = workspace.case
        built = self._built_elsewhere(workspace, target)
        plan = self._planner.plan(case, target, [result.step for result in built])
        results = workspace.run_steps(plan, built, afresh)
        kind = self._catalog[target].backend.device
        required = kind.title if kind.name in self._config.required else None
        outcome = conclusion(case, plan, results, required)
        version_of = self._versions(workspace, target, results[len(built) :])
        finding = finding_of(case, target, self._catalog, outcome, results, version_of)
        ran = {r.step.action.tool for r in results if r.started and not r.step.toolchain}
        if case.lit or any(step.filecheck for step in case.passes):
            ran |= finding.tools  # their steps run tools of their own
        metrics = metrics_of(results, self._catalog[target], workspace.folder)
        tools = tuple(sorted(ran & self._named_tools))
        result = replace(finding.result, tools=tools, metrics=metrics)
        is_kept = result.status == "broken" or self._config.keep
        if alike := [other for other in failures if result.fails_as(other.result)]:
            result = replace(result, dir=alike[0].result.dir)
        elif out and (result.failed or (is_kept and not failures)):
            folder = None
            if results[-1].started:
                way = len({other.result.dir for other in failures}) + 1
                folder = keep_folder(
                    workspace, results, result, out, self._config, self._executor, kind, way
                )
            result = replace(result, dir=folder)
        finding = replace(finding, result=result, lacks_device=bool(plan.absent))
        if result.failed:
            failures.append(finding)
        return finding, results

    def _built_elsewhere(self, workspace: Workspace, target: str) -> StepResults:
        prebuilt = workspace.prebuilt
        return prebuilt.results[self._catalog[target].packed_as] if prebuilt else ()

    def _versions(
        self, workspace: Workspace, target: str, here: StepResults
    ) -> Callable[[str], str | None]:
        """Return a function that gives the version of a package that the job used.

        If the case was built elsewhere, this host's versions count only for the packages of `here`,
        the steps that ran on it.
        """
        name = self._catalog[target].toolchain
        toolchain = self._executor.toolchains[name]
        prebuilt = workspace.prebuilt
        if prebuilt is None:
            return toolchain.version
        used = {package for result in here for package in result.step.action.packages}
        theirs = prebuilt.versions_by_toolchain.get(name or "", prebuilt.versions)

        def version_of(package: str) -> str | None:
            if package in used:
                return toolchain.version(package)
            return theirs.get(package)

        return version_of


def _succeeded(finding: Finding) -> bool:
    return finding.result.status in ("pass", "compiled")
