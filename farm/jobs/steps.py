"""The steps around a target's own: inputs, the reference, the import, passes and the comparison."""

import math
import os
import re
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from farm.suite.case import Case
from farm.suite.catalog import frontend_of
from farm.suite.schema import (
    AnyReference,
    CallSpec,
    Inputs,
    InputsFrom,
    PassStep,
    Reference,
    Tolerance,
)
from farm.suite.tensors import Tensor
from farm.targets import Job, Runner, Source, Target
from farm.targets.frontends import INTERPRETER, PASS_TOOLS
from farm.targets.protocol.frontend import MLIR_FORMS
from farm.targets.registry import FRONTENDS, known_tools
from farm_runners.protocol.actions import (
    EXPECTED,
    INPUT_TYPES,
    INPUTS,
    SOURCE,
    Call,
    Command,
    Step,
    of_call,
)
from farm_runners.protocol.outcomes import Stage

BUDGETS = "budgets"

_MOST_CACHED_ELEMENTS = 1 << 16
_SOURCE_AND_INPUTS = (f"{SOURCE}/", f"{INPUTS}/")


def source_of(case: Case, seed: int) -> Source:
    if not case.calls:
        return Source(case.program, case.entry, seed, _unknown(case.inputs), case.options)
    dynamic = tuple(_unknown(call.inputs) for call in case.calls)
    entries = tuple(call.entry or case.entry for call in case.calls)
    return Source(case.program, case.entry, seed, dynamic, case.options, entries, _functions(case))


def _unknown(inputs: Inputs) -> tuple[tuple[int, ...], ...]:
    return tuple(tensor.dynamic for tensor in inputs) if isinstance(inputs, tuple) else ()


def _functions(case: Case) -> tuple[str, ...]:
    """An entry is imported once for each set of types that it is called with."""

    def types(inputs: Inputs) -> object:
        if isinstance(inputs, InputsFrom):
            return inputs.function
        return tuple(
            (x.dtype, tuple(None if at in x.dynamic else n for at, n in enumerate(x.shape)))
            if x.shape is not None and x.dtype
            else x.file
            for x in inputs
        )

    forms = [(call.entry, types(call.inputs)) for call in case.calls]
    return tuple(f"{form[0]}_{forms.index(form)}" for form in forms)


def inputs(case: Case, seed: int) -> Step:
    def described(inputs: Inputs) -> object:
        return inputs.function if isinstance(inputs, InputsFrom) else _specs(inputs)

    key, runner = f"{seed}/{case.key}", frontend_of(case.frontend).runner
    given = [described(call.inputs) for call in case.calls] or described(case.inputs)
    if case.has_input_function and runner:
        args = {"program": case.program, "seed": seed, "given": given, "key": key}
        call = runner.call("write_inputs", **args, **case.options)
        call = replace(call, tool="the inputs step", recorded=True)
    elif case.calls:
        call = Call("the inputs step", ".inputs:write_calls", {"calls": given, "key": key})
    else:
        args = {"specs": given, "key": key * any(x.is_random for x in case.tensors)}
        call = _cached_if_small(Call("the inputs step", ".inputs:write_inputs", args), case.tensors)
    call = replace(call, packages=(*call.packages, *case.requires))
    reads = () if call.hermetic else (f"{SOURCE}/",)
    return _own("inputs", "reference", call, reads, (f"{INPUTS}/", INPUT_TYPES))


def _cached_if_small(call: Call, tensors: tuple[Tensor, ...]) -> Call:
    """An entry is read sooner than a process starts. Large tensors are sooner made again."""
    if any(x.file or math.prod(x.shape or ()) > _MOST_CACHED_ELEMENTS for x in tensors):
        return call
    return replace(call, hermetic=True)


def reference(case: Case, seed: int) -> list[Step]:
    if not case.calls:
        return _reference(case, seed, case.reference, [])
    # Eager mode and a function may have a state, so each makes all its calls in one step.
    groups: dict[object, list[int]] = {}
    for at, call in enumerate(case.calls):
        has_state = call.reference == "eager" or getattr(call.reference, "source", None)
        groups.setdefault(repr(call.reference) if has_state else at, []).append(at)
    return [
        step
        for numbers in groups.values()
        for step in _reference(case, seed, case.calls[numbers[0]].reference, numbers)
    ]


def _reference(case: Case, seed: int, written: AnyReference, numbers: list[int]) -> list[Step]:
    """For the calls of these numbers, or with none, for the case's one."""
    if written == "checks":
        return []
    frontend, source, steps = frontend_of(case.frontend), source_of(case, seed), []
    reads: tuple[str, ...] = _SOURCE_AND_INPUTS
    first = numbers[0] if numbers else None
    args: dict[str, Any]
    if isinstance(written, Reference) and written.outputs:
        args = {"specs": _specs(written.outputs), "key": "", "output": of_call(EXPECTED, first)}
        call = _cached_if_small(Call("the reference step", ".inputs:write", args), written.outputs)
        reads = () if call.hermetic else reads
    elif isinstance(written, Reference):
        runner = Runner("the reference step", ".references.function", template=())
        args = Source(case.reference_file(written), "main", seed).args()
        calls = [(at, source.calls[at]) for at in numbers]
        call = runner.call("evaluate", **args, output=EXPECTED, calls=calls)
    elif written == "eager" and frontend.runner:
        args = source.args() | ({"judged": numbers} if numbers else {})
        call = replace(frontend.runner.call("eager", **args, output=EXPECTED), tool="the reference")
    else:
        program, entry = source.program, source.entry if first is None else source.calls[first]
        if lower := frontend.lower(source, "stablehlo", ir := f"reference{first or ''}.mlir"):
            steps.append(_own(f"reference{first or ''}-import", "reference", lower, reads, (ir,)))
            program, entry, reads = ir, frontend.entry_in("stablehlo", entry), (ir, *reads)
        args = Source(program, entry, seed).args()
        call = INTERPRETER.call("evaluate", **args, output=EXPECTED, call=first)
    call = replace(call, recorded=not (isinstance(written, Reference) and written.outputs))
    writes = tuple(f"{of_call(EXPECTED, at)}/" for at in numbers) or (f"{EXPECTED}/",)
    return [*steps, _own(f"reference{first or ''}", "reference", call, reads, writes)]


def importing(case: Case, seed: int, form: str, folder: str) -> list[Step]:
    name = f"{folder}/0-import"
    output = f"{name}.{'mlir' if form in MLIR_FORMS else form}"
    if not (action := frontend_of(case.frontend).lower(source_of(case, seed), form, output)):
        return []
    if isinstance(case.frontend, str) and (plug_in := FRONTENDS.package_of(case.frontend)):
        action = replace(action, packages=(*action.packages, plug_in))
    return [Step(name, "import", action, _SOURCE_AND_INPUTS, (output,))]


def passing(written: PassStep, name: str, ir: str) -> list[Step]:
    """A pass step, and the check of its patterns if it has any."""
    tool = os.path.basename(written.tool)
    name, output = f"{name}-{tool}", f"{name}-{tool}.mlir"
    action = _pass_action(written, ir, output)
    steps = [
        Step(name, "passes", action, (ir,) if action.hermetic else (ir, f"{SOURCE}/"), (output,))
    ]
    if written.contains or written.absent:
        args = {"ir": output, "tool": tool, "contains": written.contains, "absent": written.absent}
        check = Call("the pattern check", ".passes.patterns:check", args)
        steps.append(_own(f"{name}-check", "passes", check, (output,), ()))
    return steps


def comparison(case: Case, target: str, actual: str, defaults: Mapping[str, Tolerance]) -> Step:
    def of(part: Case | CallSpec, number: int | None) -> dict[str, Any]:
        own, is_listed = part.tolerance, number in case.calls_list_tolerances
        if not own or number is None:
            own, is_listed = case.tolerance, case.lists_tolerances
        stated = [tolerance.model_dump(exclude_none=True) for tolerance in own] or [{}]
        return {
            "actual": of_call(actual, number),
            "expected": None if part.reference == "checks" else of_call(EXPECTED, number),
            "tolerance": stated if len(stated) > 1 or is_listed else stated[0],
        }

    args: dict[str, Any] = {
        "defaults": {dtype: t.model_dump(exclude_none=True) for dtype, t in defaults.items()}
    }
    if case.calls:
        args["calls"] = [of(part, at) for at, part in enumerate(case.calls)]
        call = Call("the compare step", ".compare:compare_calls", args)
    else:
        call = Call("the compare step", ".compare:compare", args | of(case, None))
    return _own(f"{target}/compare", "compare", call, (f"{actual}/", f"{EXPECTED}/"), ())


def budgets(case: Case, backend: Target, job: Job, compiles: list[Step]) -> list[Step]:
    """It comes last, so that a job which is over its budget still has its values checked."""
    limits = {name: most for name, most in case.budgets.items() if backend.measures(name)}
    if not limits or not (made := [step.name for step in compiles if step.writes]):
        return []
    files = {"built": job.module, "module": backend.module_file, "compile": made[0]}
    args = files | {"readings": list(map(asdict, backend.readings)), "budgets": limits}
    call = Call("the budget check", ".protocol.metrics:check_budgets", args)
    return [_own(f"{job.name}/{BUDGETS}", "compile", call, (f"{job.module}/",), ())]


def _pass_action(written: PassStep, ir: str, output: str) -> Call | Command:
    if runner := PASS_TOOLS.get(written.tool):
        call = runner.cached("apply", ir=ir, pipeline=written.pipeline, output=output)
        return replace(call, prints_ir=True)
    words = written.args if written.pipeline is None else (f"--pass-pipeline={written.pipeline}",)
    # A tool that no package is known to bring may read anything, so nothing of it is cached.
    package = (tool := known_tools().get(written.tool)) and tool.package
    return Command(
        written.tool,
        (ir, *words, "-o", output),
        packages=(package,) if package else (),
        hermetic=bool(package),
        prints_ir=bool(package or re.fullmatch(r".*-opt(?:-\d+)?", written.tool)),
    )


def _own(
    name: str, stage: Stage, action: Call | Command, reads: tuple[str, ...], writes: tuple[str, ...]
) -> Step:
    """A step of the farm's own, which says nothing of the compiler if it goes wrong."""
    return Step(name, stage, action, reads, writes, under_test=False)


def _specs(tensors: tuple[Tensor, ...]) -> list[dict[str, Any]]:
    return [tensor.model_dump(exclude_none=True) for tensor in tensors]
