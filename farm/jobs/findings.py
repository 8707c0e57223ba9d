"""Turns the results of a job's steps into one finding, which is yet to be judged."""

from collections.abc import Callable
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from farm.execution.devices.inventory import cpu_label
from farm.execution.executor import StepResult
from farm.jobs.plan import Plan
from farm.jobs.steps import BUDGETS
from farm.jobs.verdicts import Finding, covers, holds_for
from farm.jobs.workspace import StepResults
from farm.runs.results import Result
from farm.suite.case import Case
from farm.suite.catalog import Catalog, NamedTarget
from farm.suite.schema import Known
from farm.targets import CPU
from farm_runners.protocol import metrics
from farm_runners.protocol.blame import host_trouble
from farm_runners.protocol.lit_files import lit_details
from farm_runners.protocol.metrics import Metrics
from farm_runners.protocol.outcomes import Outcome


def finding_of(
    case: Case,
    target: str,
    catalog: Catalog,
    outcome: Outcome,
    results: StepResults,
    version_of: Callable[[str], str | None],
) -> Finding:
    """Describe what happened to a job, and attach the known entries that apply to it."""
    packages = sorted({package for result in results for package in result.step.action.packages})
    placement = next((r.placement for r in reversed(results) if r.placement), None)
    executed = next((r for r in results if r.step.stage == "execute" and r.started), None)
    is_on_cpu = catalog[target].backend.device is CPU
    weak = tuple(dict.fromkeys(reason for result in results for reason in result.outcome.weak))
    weak += tuple(f"the parameter `{name}` changes nothing" for name in case.idle_params)
    if not catalog[target].backend.reads_program:
        weak += ("its target's command is not given the program",)
    result = replace(
        _blank_result(case, target, catalog),
        status=outcome.status,  # type: ignore[arg-type]  # no job ends as `done`
        stage=_last_stage_result(results).step.stage,
        signature=outcome.signature or None,
        message=_message(outcome, results),
        why_unrun=outcome.message if outcome.status in ("compiled", "skipped") else None,
        signal=outcome.signal,
        difference=outcome.difference,
        wrong_outputs=outcome.wrong_outputs,
        weak=weak if outcome.status == "pass" else (),
        reference=_reference_of(case),
        device=_device_label(executed),
        on_software_device=bool(placement and placement.is_software),
        gpu=placement.gpu if placement else None,
        arch=None if is_on_cpu else _first_arch(results),
        cached=tuple(result.step.name for result in results if result.cached),
        uncached={r.step.name: r.uncached for r in results if r.uncached},
        stale=tuple(result.step.name for result in results if result.was_stale),
        versions=_installed_versions(packages, version_of),
    )
    if closeness := _last_stage_result(results).outcome.closeness:
        result = replace(
            result, **{key.name: getattr(closeness, key.name) for key in fields(closeness)}
        )
    builder = catalog[target].builder
    entries = [
        e for e in case.known if covers(e, case, target, builder) and holds_for(e, version_of)
    ]
    if lit_details(outcome).get("xfail") and not entries:
        entries = _entries_for_xfail(case)
    diagnostic = outcome.diagnostic or outcome.message
    return Finding(result, tuple(entries), diagnostic, tools=case.on(target).tools_under(catalog))


def _entries_for_xfail(case: Case) -> list[Known]:
    """Return the known entries that a lit test's XFAIL stands for.

    If the import did not see it fail, it covers a wrong answer or an error, but no crash.
    """
    faults: list[dict[str, Any]] = [{"status": "mismatch"}, {"status": "error"}]
    if case.xfail:
        faults = [dict(case.xfail)]
    return [
        Known.model_construct(case=case.name, stage="passes", reason="the test says XFAIL", **fault)
        for fault in faults
    ]


def broken(case: Case, target: str, message: str, catalog: Catalog | None = None) -> Finding:
    """Return the finding of a job that the farm itself failed to run."""
    catalog = catalog or Catalog()
    result = replace(
        _blank_result(case, target, catalog), signature=message.splitlines()[0], message=message
    )
    return Finding(result, tools=case.on(target).tools_under(catalog))


def conclusion(case: Case, plan: Plan, results: StepResults, required: str | None) -> Outcome:
    """Return a job's outcome, from its last step and its plan.

    `required` names the job's kind of device if the run requires that kind. A job that could not
    run is then broken.
    """
    outcome = results[-1].outcome
    if outcome.status == "done":
        outcome = plan.ending
    if outcome.status == "skipped" and plan.absent:
        outcome = replace(outcome, message=f"{plan.absent}, and {outcome.message}")
    is_unrun = outcome.status == "skipped" or (outcome.status, case.expect) == ("compiled", "pass")
    if is_unrun and required:
        signature = f"{required} is required, and the job could not run"
        return host_trouble(signature, _message(outcome, results))
    return outcome


def metrics_of(results: StepResults, target: NamedTarget, folder: Path) -> Metrics:
    """Return the metrics of a job's compile. There are none unless the compiler made a module."""
    made = [r for r in results if r.step.stage == "compile" and r.step.writes]
    if not made or made[0].outcome.status != "done":
        return {}
    built = folder / target.builder / "built"
    backend = target.backend
    return {**made[0].cost, **metrics.read(built, backend.module_file, backend.readings)}


def _reference_of(case: Case) -> str | None:
    names = dict.fromkeys(call.reference.name for call in case.calls if call.reference)
    return ", ".join(names) if names and case.expect == "pass" else None


def _message(outcome: Outcome, results: StepResults) -> str:
    """Return the outcome's message, followed by the steps' notes if the job only compiled."""
    if outcome.failed and results[-1].step.round > 1:
        return (
            f"{outcome.message}\nThis was execution {results[-1].step.round}; those before passed."
        )
    if outcome.status != "compiled":
        return outcome.message
    notes = [r.outcome.value for r in results if isinstance(r.outcome.value, str)]
    return "; ".join([outcome.message, *notes])


def _last_stage_result(results: StepResults) -> StepResult:
    last = results[-1]
    # Skip a budget check that passed: it is not a stage.
    if last.outcome.status == "done" and last.step.name.endswith(f"/{BUDGETS}"):
        return results[-2]
    return last


def _first_arch(results: StepResults) -> str | None:
    """Return the first architecture that a step compiled for or ran on."""
    for result in results:
        if not result.started or result.step.stage == "reference":
            continue
        if result.step.arch:
            return result.step.arch
        if result.placement and result.placement.arch:
            return result.placement.arch
    return None


def _installed_versions(
    packages: list[str], version_of: Callable[[str], str | None]
) -> dict[str, str]:
    versions = {}
    for name in packages:
        if version := version_of(name):
            versions[name] = version
    return versions


def _device_label(executed: StepResult | None) -> str | None:
    if executed is None or executed.outcome.status in ("broken", "skipped"):
        return None
    return executed.placement.device if executed.placement else cpu_label()


def _blank_result(case: Case, target: str, catalog: Catalog) -> Result:
    return Result(
        id=case.job_id(target),
        suite=case.suite,
        case=case.name,
        params=case.params,
        target=target,
        status="broken",
        stage=None,
        device_kind=catalog[target].backend.device.name,
        file=str(case.path),
        line=case.line,
        content=case.content,
    )
