"""The built-in references."""

from dataclasses import replace
from typing import ClassVar

from farm.targets import packages
from farm.targets.protocol.frontend import Frontend
from farm.targets.protocol.reference import Reference, ReferenceJob
from farm.targets.protocol.software import Runner
from farm.targets.tensor_steps import cached_if_small
from farm_runners.protocol.actions import EXPECTED, INPUTS, SOURCE, Call, Step
from farm_runners.protocol.invocations import Invocation, as_data

_FUNCTION = Runner("the reference step", ".references.function", template=())
_INTERPRETER = Runner(
    "the reference", ".references.interpreter", packages.JAX, packages.JAX_TEMPLATE
)
_EVALUATOR = Runner(
    "the reference", ".references.evaluator", packages.EVALUATOR, packages.JAX_TEMPLATE
)


class Eager(Reference):
    """The program's own framework, one operation at a time."""

    keeps_state = True

    def objection(self, frontend: Frontend, keeps_state: bool) -> str | None:
        has_eager = frontend.has_eager_mode and frontend.reference in (self.name, "evaluator")
        if not frontend.runner or not has_eager:
            return "has no eager mode"
        return None

    def steps(self, job: ReferenceJob) -> list[Step]:
        assert job.frontend.runner
        args = job.source.args()
        if job.frontend.takes_calls:
            args["calls"] = as_data(job.source.invocations)
            args["judged"] = [call.number for call in job.calls]
        call = job.frontend.runner.recorded("eager", **args, output=EXPECTED)
        return [job.step(replace(call, tool="the reference"))]


class _OfStablehlo(Reference):
    """A reference that runs the program's StableHLO, by its runner's function `evaluate`."""

    runner: ClassVar[Runner]
    follows_ir = True

    def objection(self, frontend: Frontend, keeps_state: bool) -> str | None:
        if not {"stablehlo", "mlir"} & set(frontend.emits):
            return f"does not give StableHLO, which the {self.name} reads"
        if keeps_state and frontend.imports and frontend.has_state:
            return f"has a state from call to call, which the {self.name} does not keep"
        return None

    def steps(self, job: ReferenceJob) -> list[Step]:
        program = job.source.program
        entry = job.entry
        steps = []
        reads: tuple[str, ...] = (f"{SOURCE}/", f"{INPUTS}/")
        ir = f"{job.name}.mlir"
        # The reference is for these very inputs, and need not share a fault in unknown sizes.
        static = replace(job.calls[0], dynamic=(), ranges=())
        source = replace(job.source, invocations=(static,))
        if lower := job.frontend.lower(source, "stablehlo", ir):
            steps.append(replace(job.step(lower), name=f"{job.name}-import", writes=(ir,)))
            program = ir
            entry = job.frontend.entry_in("stablehlo", entry, static.imported_as)
            reads = (ir, *reads)
        folders = {"inputs": job.inputs, "output": job.outputs}
        call = self.runner.recorded("evaluate", program=program, entry=entry, **folders)
        return [*steps, job.step(call, reads)]


class Interpreter(_OfStablehlo):
    """StableHLO's reference interpreter."""

    runner = _INTERPRETER
    packages = _INTERPRETER.packages


class Evaluator(_OfStablehlo):
    """The farm's own evaluator of StableHLO, which runs no compiler's kernels or passes."""

    runner = _EVALUATOR
    packages = _EVALUATOR.packages


class Function(Reference):
    """A NumPy function. The setting is its source."""

    takes_setting = keeps_state = True
    reads_program = False

    def python_files(self, first: Invocation) -> dict[str, str]:
        suffix = f"_{first.number}" if first.number else ""
        return {f"{SOURCE}/reference{suffix}.py": self.setting}

    def steps(self, job: ReferenceJob) -> list[Step]:
        (program,) = self.python_files(job.calls[0])
        calls = job.calls
        if not job.source.keeps_state:  # only calls that share a state choose their function
            calls = tuple(replace(call, entry="main") for call in calls)
        args = {"program": program, "seed": job.source.seed, "calls": as_data(calls)}
        return [job.step(_FUNCTION.recorded("evaluate", **args, output=EXPECTED))]


class Outputs(Reference):
    """Tensors that the suite gives. The setting lists their descriptions."""

    takes_setting = True
    reads_program = False

    @property
    def is_typed(self) -> bool:
        return any("values" in tensor for tensor in self.setting)

    def steps(self, job: ReferenceJob) -> list[Step]:
        args = {"specs": self.setting, "key": "", "output": job.outputs}
        call = cached_if_small(
            Call("the reference step", ".calls.inputs:write", args), self.setting
        )
        return [job.step(call, reads=()) if call.hermetic else job.step(call)]


class OtherTarget(Reference):
    """What a CPU target makes of the program as it is written. The setting is its name."""

    takes_setting = keeps_state = True

    @property
    def target(self) -> str:
        return str(self.setting)

    def steps(self, job: ReferenceJob) -> list[Step]:
        running, outputs = job.on_target(self.target)
        args = {"calls": as_data(job.calls), "actual": outputs, "output": EXPECTED}
        copy = Call("the reference step", ".references.copying:copy", args)
        return [*running, job.step(copy, reads=(f"{outputs}/",))]


class Prints(Reference):
    """The text that the program must print. The setting is that text."""

    takes_setting = is_printed = True
    reads_program = False

    def objection(self, frontend: Frontend, keeps_state: bool) -> str | None:
        if isinstance(self.setting, bool) or not isinstance(self.setting, str | int):
            return "cannot be held to that: put the text that it `prints` in quotes"
        if not str(self.setting).strip():
            return "would pass for printing nothing: give the text that it `prints`"
        return None

    def steps(self, job: ReferenceJob) -> list[Step]:
        return []


class Checks(Reference):
    """The program's own `check.*` operations, which the target records as it executes."""

    is_in_program = True

    def steps(self, job: ReferenceJob) -> list[Step]:
        return []
