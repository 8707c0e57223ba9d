"""The steps of a job. Planning reads nothing and runs nothing.

Building needs no device and can be done on one host for another. Running is the rest.
"""

import os
import re
from dataclasses import dataclass, replace
from typing import Any

from farm.config import Config
from farm.suite.case import SOURCE, Case
from farm.suite.schema import ExpectedError, PassStep, Reference
from farm.suite.tensors import Tensor
from farm_runners.protocol.registry import (
    FRONTENDS,
    INTERPRETER,
    PACKAGED_TOOLS,
    PASS_TOOLS,
    TARGETS,
    XLA,
    Runner,
)
from farm_runners.protocol.steps import EXPECTED, INPUTS, Stage, Step

IREE_DEVICE_FLAGS = {
    "cpu": ("--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu"),
    "cuda": ("--iree-hal-target-device=cuda",),
    "vulkan": ("--iree-hal-target-device=vulkan",),
}


@dataclass(frozen=True)
class Site:
    """What a host can do for one target."""

    absent: str | None = None  # why nothing can execute here, if that is so
    arch: str | None = None  # the CUDA card's
    iree_arch: str | None = None  # one that this IREE accepts, and that the card runs
    ptxas: str | None = None
    env: tuple[tuple[str, str], ...] = ()  # for the steps that run
    packages: tuple[str, ...] = ()  # needed beyond the back end's own


def building(case: Case, target: str, config: Config, site: Site) -> list[Step]:
    target = TARGETS[target].like or target
    inputs = {"specs": _specs(case.inputs), "key": f"{config.seed}/{case.key}"}
    steps = [_own("inputs", "reference", ".inputs:write", inputs, INPUTS, case.requires)]
    if case.expect == "pass":
        steps += _reference(case, config.seed)
    lowering, ir = _lowering(case, target, config.seed)
    steps += lowering
    if TARGETS[target].backend.executable:
        steps.append(_under_test(case, _iree_compile(case, target, ir, config, site)))
        if site.ptxas and site.absent and not isinstance(case.expect, ExpectedError):
            args = {"ptxas": site.ptxas, "built": f"{target}/built", "arch": site.arch}
            steps.append(
                Step(f"{target}/ptxas", "compile", "ptxas", ".backends.ptx:assemble", args)
            )
    return _preloading(case, steps)


def running(case: Case, target: str, config: Config, site: Site) -> list[Step]:
    backend, device = TARGETS[target].backend, TARGETS[target].device
    runner = replace(backend.runner, packages=(*backend.runner.packages, *site.packages))
    built, actual = f"{TARGETS[target].like or target}/built", f"{target}/actual"
    env = dict(site.env)
    if backend is XLA and (flags := (*config.flags.get(target, ()), *case.flags.xla)):
        ambient = case.env.get("XLA_FLAGS", os.environ.get("XLA_FLAGS", ""))
        env = {"XLA_FLAGS": " ".join([ambient, *flags]).strip()}  # of two alike, XLA takes the last

    def on_device(stage: Stage, function: str, output: str, **args: Any) -> Step:
        args |= {"entry": "main" if FRONTENDS[case.frontend].runner else case.entry}
        step = _call(f"{target}/{stage}", stage, backend.name, runner, function, args, output)
        lease = "" if device == "cpu" or site.absent else device
        return _under_test(case, replace(step, env=env, device=lease))

    steps = []
    if not backend.executable:
        ir = _lowering(case, target, config.seed)[1]
        if site.absent:
            steps.append(on_device("compile", "build_without_card", "", ir=ir, arch=site.arch))
        else:
            step = on_device("compile", "build", built, ir=ir, device=device)
            steps.append(step if step.device else replace(step, source=ir))
    if case.expect != "pass" or site.absent:
        return steps
    stated = [tolerance.model_dump(exclude_none=True) for tolerance in case.tolerance] or [{}]
    comparison = {
        "actual": actual,
        "expected": EXPECTED,
        "defaults": {d: t.model_dump(exclude_none=True) for d, t in config.tolerances.items()},
        "tolerance": stated[0] if len(stated) == 1 else stated,
    }
    declared = _imported(case, target)
    steps += [
        on_device("execute", "execute", actual, built=built, declared=declared, device=device),
        _own(f"{target}/compare", "compare", ".compare:compare", comparison),
    ]
    return _preloading(case, steps)


def _preloading(case: Case, steps: list[Step]) -> list[Step]:
    """ml_dtypes takes a second to import, so a template does that only once a case has bf16."""
    if not re.search("bf16|bfloat16|ml_dtypes", repr([case.source, case.inputs, case.reference])):
        return steps
    return [replace(step, preload="ml_dtypes") if step.call else step for step in steps]


def _reference(case: Case, seed: int) -> list[Step]:
    frontend = FRONTENDS[case.frontend]
    args: dict[str, Any] = {"program": case.program, "entry": case.entry, "seed": seed}
    if isinstance(case.reference, Reference):
        call = ".references.function:evaluate"
        args |= {"program": f"{SOURCE}/reference.py", "entry": "main"}
        if case.reference.outputs:
            call, args = ".inputs:write", {"specs": _specs(case.reference.outputs), "key": ""}
        return [_own("reference", "reference", call, args, EXPECTED)]
    steps, runner, function = [], INTERPRETER, "evaluate"
    if frontend.runner and case.reference == "eager":
        runner, function = frontend.runner, "eager"
    elif frontend.runner:
        lower = _import(case, frontend.runner, frontend.form("xla-cpu"), seed, "reference.mlir")
        steps.append(replace(lower, name="reference-import", stage="reference"))
        args |= {"program": "reference.mlir", "entry": "main"}
    steps.append(_call("reference", "reference", "the reference", runner, function, args, EXPECTED))
    return [replace(step, under_test=False) for step in steps]


def _imported(case: Case, target: str) -> str:
    frontend = FRONTENDS[case.frontend]
    return f"ir-{frontend.form(target)}/0-import.mlir" if frontend.runner else case.program


def _import(case: Case, runner: Runner, form: str, seed: int, output: str) -> Step:
    dynamic = [list(tensor.dynamic) for tensor in case.inputs]
    args = {"program": case.program, "entry": case.entry, "seed": seed, "dynamic": dynamic}
    name = output.removesuffix(".mlir")
    return _call(name, "import", case.frontend, runner, "lower", args | {"form": form}, output)


def _lowering(case: Case, target: str, seed: int) -> tuple[list[Step], str]:
    """The import and the passes, and the IR that they leave for the compiler."""
    frontend, ir = FRONTENDS[case.frontend], _imported(case, target)
    form = frontend.form(target)
    steps = [_import(case, frontend.runner, form, seed, ir)] if frontend.runner else []
    for number, written in enumerate(case.passes, 1):
        name = f"ir-{form}/{number}-{os.path.basename(written.tool)}"
        steps.append(_pass(name, written, ir))
        ir = f"{name}.mlir"
        if written.contains or written.absent:
            args = {"ir": ir, "tool": os.path.basename(written.tool)}
            patterns = {"contains": written.contains, "absent": written.absent}
            steps.append(_own(f"{name}-check", "passes", ".passes.patterns:check", args | patterns))
    return [_under_test(case, step) if step.under_test else step for step in steps], ir


def _pass(name: str, written: PassStep, ir: str) -> Step:
    output = f"{name}.mlir"
    if runner := PASS_TOOLS.get(written.tool):
        args = {"ir": ir, "pipeline": written.pipeline}
        return replace(
            _call(name, "passes", written.tool, runner, "apply", args, output), source=ir
        )
    words = written.args if written.pipeline is None else (f"--pass-pipeline={written.pipeline}",)
    return _command(name, "passes", written.tool, (ir, *words, "-o", output), ir, output)


def _iree_compile(case: Case, target: str, ir: str, config: Config, site: Site) -> Step:
    built = f"{target}/built"
    own = [*IREE_DEVICE_FLAGS[TARGETS[target].device], *config.flags.get(target, ())]
    if site.iree_arch:
        own.append(f"--iree-cuda-target={site.iree_arch}")
        own.append(f"--iree-hal-dump-executable-binaries-to={built}")
    replaced = {flag.partition("=")[0].lstrip("-") for flag in case.flags.iree}
    flags = [flag for flag in own if flag.partition("=")[0].lstrip("-") not in replaced]
    argv = (ir, *flags, *case.flags.iree, "-o", f"{built}/module.vmfb")
    return _command(f"{target}/compile", "compile", "iree-compile", argv, ir, built)


def _command(
    name: str, stage: Stage, tool: str, argv: tuple[str, ...], ir: str, output: str
) -> Step:
    if tool not in PACKAGED_TOOLS:  # it may read anything, so nothing of it is cached
        return Step(name, stage, tool, argv=argv, output=output)
    packages = (PACKAGED_TOOLS[tool][0],)
    return Step(name, stage, tool, argv=argv, output=output, source=ir, packages=packages)


def _call(
    name: str,
    stage: Stage,
    tool: str,
    runner: Runner,
    function: str,
    args: dict[str, Any],
    output: str,
) -> Step:
    return Step(
        name,
        stage,
        tool,
        f"{runner.module}:{function}",
        args | ({"output": output} if output else {}),
        output=output,
        packages=runner.packages,
        template=runner.template,
    )


def _own(
    name: str,
    stage: Stage,
    call: str,
    args: dict[str, Any],
    output: str = "",
    packages: tuple[str, ...] = (),
) -> Step:
    """A step of the farm's own, which says nothing of the compiler if it goes wrong."""
    module, _, function = call.partition(":")
    step = _call(
        name,
        stage,
        f"the {name.rpartition('/')[2]} step",
        Runner(module, packages, "plain"),
        function,
        args,
        output,
    )
    return replace(step, under_test=False)


def _under_test(case: Case, step: Step) -> Step:
    refusal = case.expect.error if isinstance(case.expect, ExpectedError) else None
    return replace(step, env=case.env | step.env, refusal=refusal)


def _specs(tensors: tuple[Tensor, ...]) -> list[dict[str, Any]]:
    return [tensor.model_dump(exclude_none=True) for tensor in tensors]
