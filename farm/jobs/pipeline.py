"""Runs a case: one finding for each of its targets, whatever happens."""

import re
import traceback
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from farm.execution.isolation.templates import Cancelled
from farm.jobs.bench import Bench, Built, Trail
from farm.jobs.failures.folder import keep_failure
from farm.jobs.host import Host, Performed
from farm.jobs.verdicts import Finding, covers, foretelling, holds_for
from farm.runs.results import Result, Timing
from farm.suite.case import Case
from farm.support import machine
from farm_runners.protocol.registry import TARGETS
from farm_runners.protocol.steps import FAILURES, Outcome


def run_case(
    case: Case, host: Host, out: Path | None, built: Built | None = None
) -> Iterator[Finding]:
    """Failures leave their folders in `out`, the run's. Without one, they are not looked into."""
    with Bench(host, case, built, triage=bool(out)) as bench:
        for target in case.targets:
            yield run_job(bench, target, out)


def run_job(bench: Bench, target: str, out: Path | None) -> Finding:
    try:
        return _run_job(bench, target, out)
    except (Cancelled, OSError):  # trouble with the disk ends the run, to be resumed
        raise
    except Exception:
        return broken(bench.case, target, f"the farm failed\n{traceback.format_exc()}")


def broken(case: Case, target: str, message: str) -> Finding:
    result = replace(_blank(case, target), signature=message.splitlines()[0], message=message)
    return Finding(result, tools=case.on(target).tools)


def _run_job(bench: Bench, target: str, out: Path | None) -> Finding:
    host, case = bench.host, bench.case
    trail = bench.run(target)
    finding = _keep(bench, _finding(bench, target, trail), trail, out)
    attempts, recovered = 1, False

    if finding.result.failed and any(step.visit and step.visit.in_doubt for step in trail):
        attempts, trail = 2, bench.run(target, afresh=True)
        again = _finding(bench, target, trail)
        recovered = _got_through(again)
        if again.result.failed:  # with no other job to blame, this is the truer failure
            finding = _keep(bench, again, trail, out)

    # A retry cannot redo another host's steps, and says nothing of a fault known to come and go.
    foreign = bench.built and trail[-1] in bench.built.trail(target)
    entry = foretelling(finding)
    may_retry = finding.result.failed and not foreign and not (entry and not entry.strict)
    performed = bench.unreported
    for _ in range(host.config.retries if may_retry else 0):
        if recovered:
            break
        with Bench(host, case, bench.built, afresh=True, triage=False) as retry:
            recovered = _got_through(_finding(retry, target, retry.run(target)))
            attempts, performed = attempts + 1, performed + retry.unreported

    bench.unreported = []
    timings = [
        Timing(p.step.name, p.step.stage, round(p.started, 4), round(p.seconds, 4))
        for p in performed
    ]
    seconds = round(sum(timing.seconds for timing in timings), 4)
    result = replace(finding.result, attempts=attempts, steps=tuple(timings), seconds=seconds)
    return replace(finding, result=result, recovered=recovered)


def _got_through(finding: Finding) -> bool:
    return finding.result.status in ("pass", "compiled")


def _keep(bench: Bench, finding: Finding, trail: Trail, out: Path | None) -> Finding:
    has_evidence = finding.result.status in (*FAILURES, "broken") and trail[-1].started
    if not out or not has_evidence:
        return finding
    folder = keep_failure(bench, trail, finding.result, out)
    return replace(finding, result=replace(finding.result, dir=folder))


def _finding(bench: Bench, target: str, trail: Trail) -> Finding:
    last, outcome = trail[-1], _conclusion(bench, target, trail)
    version_of = _versions(bench, target, trail)
    packages = sorted({package for performed in trail for package in performed.step.packages})
    executed = next((p for p in trail if p.step.stage == "execute" and p.started), None)
    visit = next((p.visit for p in reversed(trail) if p.visit), None)
    result = replace(
        _blank(bench.case, target),
        status=outcome.status if outcome.status != "done" else "pass",
        stage=last.step.stage,
        signature=outcome.signature or None,
        message=outcome.message,
        signal=outcome.signal,
        device=_device(executed),
        gpu=visit.gpu if visit else None,
        arch=_arch(bench, target, trail),
        cached=tuple(performed.step.name for performed in trail if performed.cached),
        versions={name: version for name in packages if (version := version_of(name))},
    )
    entries = (
        e for e in bench.case.known if covers(e, bench.case, target) and holds_for(e, version_of)
    )
    diagnostic = outcome.diagnostic or outcome.message
    return Finding(result, tuple(entries), diagnostic, tools=bench.case.on(target).tools)


def _conclusion(bench: Bench, target: str, trail: Trail) -> Outcome:
    """A job passes here only when its last step, the comparison, is done."""
    outcome, absent = trail[-1].outcome, bench.host.sites[target].absent
    if outcome.status == "done" and trail[-1].step.stage != "compare":
        why = absent if bench.case.expect == "pass" else "the case is compile-only"
        notes = [p.outcome.value for p in trail if isinstance(p.outcome.value, str)]
        outcome = Outcome("compiled", message="; ".join([f"not run: {why}", *notes]))
    elif outcome.status == "skipped" and absent:
        outcome = replace(outcome, message=f"{absent}, and {outcome.message}")
    unrun = outcome.status == "skipped" or (
        outcome.status == "compiled" and bench.case.expect == "pass"
    )
    if unrun and bench.host.config.require == TARGETS[target].device:
        return Outcome("broken", "CUDA is required, and the job could not run", outcome.message)
    return outcome


def _versions(bench: Bench, target: str, trail: Trail) -> Callable[[str], str | None]:
    """For a case built elsewhere, this host's versions count only for the steps that ran here."""
    toolchain, built = bench.host.toolchain, bench.built
    if built is None:
        return toolchain.version
    here = {name for p in trail[len(built.trail(target)) :] for name in p.step.packages}
    return lambda name: toolchain.version(name) if name in here else built.versions.get(name)


def _device(executed: Performed | None) -> str | None:
    if executed is None or executed.outcome.status == "broken":
        return None
    return executed.visit.device if executed.visit else f"cpu: {machine.cpu()[0]}"


def _arch(bench: Bench, target: str, trail: Trail) -> str | None:
    compiles = [p.step for p in trail if p.step.stage == "compile" and p.started]
    if TARGETS[target].device not in ("cuda", "cuda-sim") or not compiles:
        return None
    flag = re.search(r"--?iree-cuda-target=(\S+)", " ".join(compiles[0].argv))
    return flag[1] if flag else bench.host.sites[target].arch


def _blank(case: Case, target: str) -> Result:
    return Result(
        id=case.job_id(target),
        suite=case.suite,
        case=case.name,
        params=case.params,
        target=target,
        status="broken",
        stage=None,
        file=str(case.path),
        line=case.line,
        content=case.content,
    )
