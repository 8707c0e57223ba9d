"""`farm doctor`: reports the host's packages, tools and devices, and which targets can run."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from farm import __version__
from farm.jobs.host import LocalHost
from farm.reports.console import say
from farm.suite.schema import CaseSpec, FrontendSpec
from farm.suite.spelling import case_from
from farm.support import machine
from farm.support.text import size
from farm.targets import CPU, CUDA, Call
from farm.targets.protocol.software import series
from farm.targets.registry import (
    FRONTENDS,
    IMPORTERS,
    REFERENCES,
    Unloadable,
    how_to_install,
    known_packages,
    known_tools,
)
from farm_runners.protocol.actions import Step
from farm_runners.protocol.outcomes import Outcome


def examine(host: LocalHost) -> None:
    toolchain = host.toolchain
    # This comes first because it loads the plug-ins.
    targets = {name: _target_status(host, name) for name in host.catalog}
    problems = _problems(host)
    sections = {
        f"compiler-farm {__version__}": {
            "python": toolchain.python,
            "cpu": f"{machine.cpu()[0]}, {machine.cores()} cores, {size(machine.memory())}",
            "workers": f"{host.workers}, with {size(host.memory)} for each step",
        },
        "Packages": {
            name: toolchain.version(name) or how_to_install(name).removeprefix(f"{name} is ")
            for name in sorted(known_packages())
        },
        "Tools": {
            name: toolchain.find(name) or f"not found: {tool.hint}"
            for name, tool in known_tools().items()
        },
        "Devices": _cards(host) | _other_devices(host),
        "Targets": targets,
    }
    for heading, rows in sections.items():
        say(heading, "bold")
        for name, text in rows.items():
            say(f"  {name:<19} {text}")
    for problem in problems:
        say(f"Problem: {problem}", "red")


def _cards(host: LocalHost) -> dict[str, str]:
    driver = host.inventory.driver
    rows = {"NVIDIA driver": "; ".join(filter(None, [driver.version, driver.trouble])) or "unknown"}
    for card in driver.cards:
        facts = []
        if card.name:
            facts.append(str(card.name))
        if card.capability:
            facts.append(f"sm_{card.capability}")
        if memory := card.memory():
            used, total = memory
            facts.append(f"{size(used)} of {size(total)} used")
        if degrees := card.temperature():
            facts.append(f"{degrees} °C")
        if card.is_exclusive:
            facts.append("exclusive-process mode")
        facts += [f"throttled ({reason})" for reason in sorted(card.throttles() or ())]
        facts.append(f"quarantined: {card.fault}" if card.fault else "healthy")
        rows[card.uuid] = ", ".join(facts)
    return rows


def _other_devices(host: LocalHost) -> dict[str, str]:
    rows = {}
    for name, kind in host.catalog.device_kinds().items():
        if kind not in (CPU, CUDA):
            found = ", ".join(device.description for device in host.inventory.of(name))
            if found:
                rows[kind.title] = found
            elif kind.hint:
                rows[kind.title] = f"none ({kind.hint})"
            else:
                rows[kind.title] = "none"
    return rows


def _target_status(host: LocalHost, name: str) -> str:
    """Describe what a target can do here, by planning an empty job and opening its device."""
    frontend = FrontendSpec(emits="mlir").model_copy(
        update={"emits": host.catalog[name].backend.accepts[0]}
    )
    spec = CaseSpec(name="any", frontend=frontend)
    case = case_from(spec, suite="", params={}, path=Path(), line=0, origin="", attachments={})
    plan = host.planner.plan(case, name)
    if plan.trouble:
        return f"{plan.trouble.status}: {_one_line(plan.trouble.message)}"
    lacks_to_build = _first_failed_precheck(host, plan.building)
    lacks_to_run = _first_failed_precheck(host, plan.running)
    executes = [step for step in plan.running if step.stage == "execute"]
    lack = lacks_to_run
    if not lack and not executes:
        lack = lacks_to_build
    if lack:
        if plan.absent:
            return f"{lack.status}: {plan.absent}, and {lack.message}"
        return f"{lack.status}: {lack.message}"
    if not executes:
        return f"only compiles: {plan.absent}" if plan.absent else "only compiles"
    call = executes[0].action
    if isinstance(call, Call):
        args = {"device": host.catalog[name].backend.device.name}
        connect = replace(call, function=f"{call.module}:connect", args=args)
        opening = replace(executes[0], name="open", action=connect, reads=(), writes=())
        outcome = host.executor.call(opening)
        if outcome.status != "done":
            return f"cannot run: {_one_line(outcome.message)}"
    return f"runs bundles only: {lacks_to_build.message}" if lacks_to_build else "runs"


def _first_failed_precheck(host: LocalHost, steps: Iterable[Step]) -> Outcome | None:
    for step in steps:
        if not step.under_test:
            continue
        if outcome := host.executor.precheck(step):
            return outcome
    return None


def _problems(host: LocalHost) -> list[str]:
    view = host.view(None)
    problems = [
        problem for name in host.catalog for problem in host.catalog[name].backend.problems(view)
    ]
    for registry in (FRONTENDS, REFERENCES, IMPORTERS):
        for name in registry:
            try:
                registry[name]
            except Unloadable as error:
                problems.append(str(error))
    for package in known_packages().values():
        compiler, runtime = view.version(package.runs_modules_of), view.version(package.name)
        if compiler and runtime and series(compiler) != series(runtime):
            problems.append(
                f"{package.runs_modules_of} is {compiler} and {package.name} {runtime}:"
                " modules will not load."
            )
    return list(dict.fromkeys(problems))


def _one_line(message: str) -> str:
    return " ".join(message.split())
