"""The steps around a target's own: inputs, the reference, the import, passes and budgets."""

import os
import re
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

from farm.suite.case import Case, CaseCall
from farm.suite.catalog import frontend_of
from farm.suite.schema import InputsFrom, LitSpec, PassStep
from farm.targets import Host, Job, Reference, ReferenceJob, Source, Target, lit
from farm.targets.environment import reference_env
from farm.targets.frontends import PASS_TOOLS
from farm.targets.protocol.frontend import MLIR_FORMS
from farm.targets.registry import FRONTENDS, REFERENCES, compiler_variables, known_tools
from farm.targets.tensor_steps import cached_if_small
from farm_runners.protocol.actions import INPUT_TYPES, INPUTS, SOURCE, Call, Command, Step
from farm_runners.protocol.invocations import as_data
from farm_runners.protocol.outcomes import Broken, Stage, Stop

BUDGETS = "budgets"  # the last part of the name of the step that checks budgets


def source_of(case: Case, seed: int) -> Source:
    return Source(case.program, case.entry, seed, case.invocations, case.options, case.keeps_state)


def inputs(case: Case, seed: int) -> Step:
    """Return the step that writes the inputs of all the case's calls."""
    given = [_describe_inputs(call) for call in case.calls]
    args = {"calls": as_data(case.invocations), "given": given, "key": f"{seed}/{case.key}"}
    runner = frontend_of(case.frontend).runner
    has_backward = case.options.get("backward")  # whose cotangents are inputs too
    if runner and (has_backward or has_input_function(case)):
        program = {"program": case.program, "seed": seed, **case.options}
        if has_backward:
            program["entry"] = case.entry
        action = replace(runner.recorded("write_inputs", **program, **args), tool="the inputs step")
    else:
        if not any(tensor.is_random for call in case.calls for tensor in call.tensors):
            args["key"] = ""  # so that cases with the same inputs share an entry of the cache
        tensors: list[dict[str, Any]] = []
        for described in given:
            if isinstance(described, list):
                tensors += described
        write = Call("the inputs step", ".calls.inputs:write_inputs", args)
        action = cached_if_small(write, tensors)
    action = replace(action, packages=(*action.packages, *case.requires))
    reads = () if action.hermetic else (f"{SOURCE}/",)
    return farm_step("inputs", "reference", action, reads, (f"{INPUTS}/", INPUT_TYPES))


def has_input_function(case: Case) -> bool:
    return any(isinstance(call.inputs, InputsFrom) for call in case.calls)


def dense_inputs(case: Case, target: str) -> Step:
    """Return the step that refuses a function's inputs if they are strided or share memory."""
    args = {"calls": as_data(case.invocations), "target": target}
    call = Call("the inputs step", ".calls.traits:require_dense", args)
    return farm_step(f"{target}/dense-inputs", "reference", call, (f"{INPUTS}/",), ())


def one_device(ir: str, target: str) -> Step:
    """Return the step that refuses a sharded program, where only its IR can say that it is one."""
    args = {"ir": ir, "target": target}
    call = Call("the sharding check", ".passes.portability:require_one_device", args)
    return farm_step(f"{target}/one-device", "import", call, (ir,), ())


def references(
    case: Case, seed: int, on_target: Callable[[str], tuple[list[Step], str]]
) -> list[Step]:
    """Return the steps that write the case's expected outputs."""
    source = source_of(case, seed)
    frontend = frontend_of(case.frontend)
    steps = []
    for reference, calls in case.references:
        steps += _reference_steps(reference, ReferenceJob(source, frontend, calls, on_target))
    env = reference_env(compiler_variables())
    return [replace(step, env=env | step.env) for step in steps]


def importing(case: Case, seed: int, form: str, folder: str) -> list[Step]:
    """Return the step that lowers the program to `form`, or no step if none is needed."""
    name = f"{folder}/0-import"
    extension = "mlir" if form in MLIR_FORMS else form
    output = f"{name}.{extension}"
    action = frontend_of(case.frontend).lower(source_of(case, seed), form, output)
    if not action:
        return []
    step = Step(name, "import", action, (f"{SOURCE}/", f"{INPUTS}/"), (output,))
    if isinstance(case.frontend, str):
        step = with_plug_in(step, FRONTENDS.package_of(case.frontend))
    return [step]


def lit_test(case: Case, settings: LitSpec, host: Host) -> Step:
    """Return the one step of a case that is a lit test."""
    step = lit.running(host, case.origin, case.program, settings.suite, settings.params, case.env)
    action = replace(step.action, packages=(*step.action.packages, *case.requires))
    return replace(step, action=action, env=case.env | step.env, memory=case.memory)


def passing(written: PassStep, name: str, ir: str, program: str, host: Host) -> list[Step]:
    """Return the step that runs a pass, and those that check its output, if any do."""
    tool = os.path.basename(written.tool)
    name = f"{name}-{tool}"
    output = f"{name}.mlir"
    action = _pass_action(written, ir, output)
    reads = (ir,) if action.hermetic else (ir, f"{SOURCE}/")
    steps = [Step(name, "passes", action, reads, (output,))]
    args: dict[str, Any]
    if written.contains or written.absent:
        args = {"ir": output, "tool": tool, "contains": written.contains, "absent": written.absent}
        check = Call("the pattern check", ".passes.patterns:check", args)
        steps.append(farm_step(f"{name}-check", "passes", check, (output,), ()))
    if written.filecheck:
        args = {"ir": output, "program": program, "prefix": written.check_prefix}
        args["executable"] = host.chosen_tools().get("FileCheck")
        check = Call("FileCheck", ".passes.filecheck:check", args)
        steps.append(farm_step(f"{name}-filecheck", "passes", check, (output, program), ()))
    return steps


def budgets(case: Case, backend: Target, job: Job, compiles: list[Step]) -> list[Step]:
    """Return the step that checks the case's budgets, if the target measures any of them."""
    limits = {name: most for name, most in case.budgets.items() if backend.measures(name)}
    made = [step.name for step in compiles if step.writes]
    if not limits or not made:
        return []
    files = {"built": job.module, "module": backend.module_file, "compile": made[0]}
    args = files | {"readings": list(map(asdict, backend.readings)), "budgets": limits}
    call = Call("the budget check", ".protocol.metrics:check_budgets", args)
    return [farm_step(f"{job.name}/{BUDGETS}", "compile", call, (f"{job.module}/",), ())]


def with_plug_in(step: Step, package: str) -> Step:
    """Count a plug-in's own package among the software of one of its steps."""
    if not package:
        return step
    return replace(step, action=replace(step.action, packages=(*step.action.packages, package)))


def plug_in_failure(name: str, package: str, error: Exception) -> Broken:
    return Broken(f"the plug-in `{name}` of {package} failed: {type(error).__name__}: {error}")


def _describe_inputs(call: CaseCall) -> str | list[dict[str, Any]]:
    """Return the name of the function that gives a call's inputs, or else their descriptions."""
    if isinstance(call.inputs, InputsFrom):
        return call.inputs.function
    return [
        tensor.model_dump(exclude_none=True) | {"dynamic": tensor.dynamic_dims}
        for tensor in call.inputs
    ]


def _reference_steps(reference: Reference, job: ReferenceJob) -> list[Step]:
    package = REFERENCES.package_of(reference.name)
    try:
        return [with_plug_in(step, package) for step in reference.steps(job)]
    except Exception as error:
        if isinstance(error, Stop) or not package:
            raise
        raise plug_in_failure(reference.name, package, error) from error


def _pass_action(written: PassStep, ir: str, output: str) -> Call | Command:
    if runner := PASS_TOOLS.get(written.tool):
        call = runner.cached("apply", ir=ir, pipeline=written.pipeline, output=output)
        return replace(call, prints_ir=True)
    words = written.args if written.pipeline is None else (f"--pass-pipeline={written.pipeline}",)
    argv = (ir, *words, "-o", output)
    tool = known_tools().get(written.tool)
    if tool and tool.package:
        return Command(written.tool, argv, packages=(tool.package,), hermetic=True, prints_ir=True)
    # A tool that no package is known to bring may read anything, so nothing of it is cached.
    is_mlir_tool = bool(re.fullmatch(r".*-opt(?:-\d+)?", written.tool))
    return Command(written.tool, argv, prints_ir=is_mlir_tool)


def farm_step(
    name: str, stage: Stage, action: Call | Command, reads: tuple[str, ...], writes: tuple[str, ...]
) -> Step:
    """Make a step that is not under test, so that its failure is not blamed on the compiler."""
    return Step(name, stage, action, reads, writes, under_test=False)
