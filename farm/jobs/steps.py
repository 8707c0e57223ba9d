"""The steps around a target's own: inputs, the reference, the import, passes and the comparison."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from farm.suite.case import Case
from farm.suite.catalog import frontend_of
from farm.suite.schema import PassStep, Reference, Tolerance
from farm.suite.tensors import Tensor
from farm.targets import Runner, Source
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
)
from farm_runners.protocol.outcomes import Stage

_SOURCE_AND_INPUTS = (f"{SOURCE}/", f"{INPUTS}/")


def source_of(case: Case, seed: int) -> Source:
    dynamic = tuple(tensor.dynamic for tensor in case.inputs)
    return Source(case.program, case.entry, seed, dynamic, case.options)


def inputs(case: Case, seed: int) -> Step:
    args = {"specs": _specs(case.inputs), "key": f"{seed}/{case.key}"}
    call = Call("the inputs step", ".inputs:write_inputs", args, packages=case.requires)
    return _own("inputs", "reference", call, (f"{SOURCE}/",), (f"{INPUTS}/", INPUT_TYPES))


def reference(case: Case, seed: int) -> list[Step]:
    if case.reference == "checks":
        return []
    frontend, source, steps = frontend_of(case.frontend), source_of(case, seed), []
    reads: tuple[str, ...] = _SOURCE_AND_INPUTS
    if isinstance(case.reference, Reference) and case.reference.outputs:
        args = {"specs": _specs(case.reference.outputs), "key": "", "output": EXPECTED}
        call = Call("the reference step", ".inputs:write", args)
    elif isinstance(case.reference, Reference):
        runner = Runner("the reference step", ".references.function", template=())
        source = Source(f"{SOURCE}/reference.py", "main", seed)
        call = runner.call("evaluate", **source.args(), output=EXPECTED)
    elif case.reference == "eager" and frontend.runner:
        call = frontend.runner.call("eager", **source.args(), output=EXPECTED)
        call = replace(call, tool="the reference")
    else:
        if lower := frontend.lower(source, "stablehlo", ir := "reference.mlir"):
            steps.append(_own("reference-import", "reference", lower, reads, (ir,)))
            source, reads = (
                Source(ir, frontend.entry_in("stablehlo", case.entry), seed),
                (ir, *reads),
            )
        call = INTERPRETER.call("evaluate", **source.args(), output=EXPECTED)
    return [*steps, _own("reference", "reference", call, reads, (f"{EXPECTED}/",))]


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
    stated = [tolerance.model_dump(exclude_none=True) for tolerance in case.tolerance] or [{}]
    args = {
        "actual": actual,
        "expected": None if case.reference == "checks" else EXPECTED,
        "defaults": {dtype: t.model_dump(exclude_none=True) for dtype, t in defaults.items()},
        "tolerance": stated if len(stated) > 1 or case.lists_tolerances else stated[0],
    }
    call = Call("the compare step", ".compare:compare", args)
    return _own(f"{target}/compare", "compare", call, (f"{actual}/", f"{EXPECTED}/"), ())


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
