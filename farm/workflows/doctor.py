"""What a host has, and what it lacks."""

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


def examine(host: LocalHost) -> None:
    toolchain = host.toolchain
    targets = {name: _target(host, name) for name in host.catalog}  # which loads the plug-ins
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
        memory, degrees = card.memory(), card.temperature()
        facts = [
            card.name,
            card.capability and f"sm_{card.capability}",
            memory and f"{size(memory[0])} of {size(memory[1])} used",
            degrees and f"{degrees} °C",
            card.is_exclusive and "exclusive-process mode",
            *(f"throttled ({reason})" for reason in sorted(card.throttles() or ())),
            f"quarantined: {card.fault}" if card.fault else "healthy",
        ]
        rows[card.uuid] = ", ".join(str(fact) for fact in facts if fact)
    return rows


def _other_devices(host: LocalHost) -> dict[str, str]:
    rows = {}
    for name, kind in host.catalog.device_kinds().items():
        if kind not in (CPU, CUDA):
            labels = [device.description for device in host.inventory.of(name)]
            rows[kind.title] = ", ".join(labels) or "none" + f" ({kind.hint})" * bool(kind.hint)
    return rows


def _target(host: LocalHost, name: str) -> str:
    """Plans a job for it, and opens its device as the job would."""
    frontend = FrontendSpec(emits="mlir").model_copy(
        update={"emits": host.catalog[name].backend.accepts[0]}
    )
    spec = CaseSpec(name="any", frontend=frontend)
    case = case_from(spec, suite="", params={}, path=Path(), line=0, origin="", attachments={})
    plan = host.planner.plan(case, name)
    if plan.trouble:
        return f"{plan.trouble.status}: {_one_line(plan.trouble.message)}"
    lacks_to_build, lacks_to_run = (
        next(
            filter(None, (host.executor.precheck(step) for step in steps if step.under_test)), None
        )
        for steps in (plan.building, plan.running)
    )
    executes = [step for step in plan.running if step.stage == "execute"]
    if lack := lacks_to_run or (not executes and lacks_to_build):
        return f"{lack.status}: {f'{plan.absent}, and ' * bool(plan.absent)}{lack.message}"
    if not executes:
        return f"only compiles: {plan.absent}" if plan.absent else "only compiles"
    if isinstance(call := executes[0].action, Call):
        args = {"device": host.catalog[name].backend.device.name}
        connect = replace(call, function=f"{call.module}:connect", args=args)
        opening = replace(executes[0], name="open", action=connect, reads=(), writes=())
        if (outcome := host.executor.call(opening)).status != "done":
            return f"cannot run: {_one_line(outcome.message)}"
    return f"runs bundles only: {lacks_to_build.message}" if lacks_to_build else "runs"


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
