"""Lists a job's steps. Building needs no device, and one host can do it for another."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from farm.config import Config
from farm.execution.devices.inventory import Inventory
from farm.execution.isolation.templates import Cancelled
from farm.jobs import architectures, steps
from farm.jobs.judging import Judging
from farm.suite.case import Case
from farm.suite.catalog import Catalog, NamedTarget, frontend_of
from farm.suite.schema import ExpectedError
from farm.targets import CPU, Host, Job
from farm.targets.environment import FLAG_VARIABLES
from farm.targets.protocol.frontend import MLIR_FORMS
from farm.targets.protocol.target import overlay_flags
from farm.targets.registry import PASSES
from farm_runners.protocol.actions import SOURCE, Call, Refusal, Step
from farm_runners.protocol.outcomes import Broken, Outcome, Stop

_PASS = Outcome("pass")
_NEVER_HIDE_SHARDING = ("jax", "torch", "onnx")


@dataclass(frozen=True)
class Plan:
    """The steps of one job, and the outcome that it has if none of them fails."""

    building: list[Step] = field(default_factory=list)
    running: list[Step] = field(default_factory=list)
    absent: str | None = None  # why it cannot execute on this host
    ending: Outcome = _PASS  # the job's outcome if every step is done
    trouble: Outcome | None = None  # the job's outcome if it could not be planned


class Planner:
    """Turns a case and a target into a plan, without running any of its steps."""

    def __init__(
        self,
        config: Config,
        catalog: Catalog,
        inventory: Inventory,
        host: Callable[[str | None], Host],
    ) -> None:
        self._seed = config.seed
        self._flags = config.flags
        self._repeat = config.repeat
        self._judging = Judging(config, host)
        self._catalog = catalog
        self._inventory = inventory
        self._host = host

    def plan(
        self, case: Case, name: str, built: Sequence[Step] | None = None, packing: bool = False
    ) -> Plan:
        """Plan the job of a case on the target with this name.

        `built` lists the building steps if another host has already performed them. `packing` plans
        a build for another host, so this host's devices are not checked.
        """
        target = self._catalog[name]
        try:
            return self._plan(case, target, built, packing)
        except Stop as stop:
            return Plan(trouble=stop.outcome)
        except Exception as error:
            if not target.plug_in or isinstance(error, Cancelled):
                raise
            return Plan(trouble=steps.plug_in_failure(name, target.plug_in, error).outcome)

    def _plan(
        self, case: Case, target: NamedTarget, built: Sequence[Step] | None, packing: bool
    ) -> Plan:
        if case.lit:
            return Plan([steps.lit_test(case, case.lit, self._host(None))])
        backend = target.backend
        form = _input_form(case, target)
        if not form:
            raise Broken(f"`{target.name}` accepts nothing that the front end gives")
        if case.devices > 1 and _would_run_whole(case, target):
            raise Broken(f"`{target.name}` cannot partition a program over {case.devices} devices")
        building = list(built) if built else self._lowering(case, target, form)
        job = self._job(case, target, form, building)
        if not built:
            building += _under_test(backend.build(replace(job, name=target.builder)), case, target)
        absent = None if packing else self._why_cannot_execute(target, building, job)
        running = _under_test(backend.run(replace(job, has_device=not absent)), case, target)
        running = _with_threads(running, case)

        tested = [step for step in building + running if step.under_test]
        compiles = [step for step in tested if step.stage == "compile"]
        executes = [step for step in tested if step.stage == "execute"]
        # A tool that compiles as it runs can refuse a program only by being run.
        must_execute = case.expect == "pass" or (not compiles and case.expect != "compile-only")
        if absent or not must_execute:
            running = [step for step in running if step.stage != "execute"]
        elif executes and case.expect == "pass":
            running.append(self._judging.comparison(case, target, job.outputs, building, form))
        running += steps.budgets(case, backend, job, compiles)
        if backend.device is not CPU:
            archs = () if absent or packing else self._archs(target, job, building + running)
            running = _on_device(running, backend.device.name, job.devices, archs)
        if isinstance(case.expect, ExpectedError) and tested:
            last = _last_step_to_refuse(tested, compiles, job)
            building = _with_refusal_due(building, last)
            running = _with_refusal_due(running, last)
        numbered = _number_repeats(building + running)
        if case.memory:
            numbered = [replace(step, memory=int(case.memory)) for step in numbered]
        building, running = numbered[: len(building)], numbered[len(building) :]
        running = _repeated(running, self._repeat)
        ending = _ending(case, target, absent, bool(compiles), bool(executes))
        return Plan(building, running, absent, ending)

    def timing(self, case: Case, name: str) -> Step | None:
        """Return the step that times a job which has passed, if its target has one."""
        target = self._catalog[name]
        form = _input_form(case, target) or ""
        job = self._job(case, target, form, self._lowering(case, target, form))
        step = target.backend.timing(job)
        if not step:
            return None
        if target.backend.device is not CPU:
            # It runs what the job compiled, so it needs a device that the job could have had.
            (executed, *_) = (each for each in self.plan(case, name).running if each.device)
            step = replace(
                step,
                device=executed.device,
                device_count=job.devices,
                device_archs=executed.device_archs,
            )
        (step,) = _with_threads(_under_test([step], case, target), case)
        memory = None if case.memory is None else int(case.memory)
        return replace(step, memory=memory)

    def _lowering(self, case: Case, target: NamedTarget, form: str) -> list[Step]:
        """List the steps before the target's own: inputs, references, the import and passes."""
        own = [steps.inputs(case, self._seed)]
        if case.expect == "pass" and target.name != PASSES:
            can_be_strided = case.frontend == "torch" and steps.has_input_function(case)
            if can_be_strided and not target.backend.takes_strides:
                own.append(steps.dense_inputs(case, target.name))
            own += steps.references(case, self._seed, partial(self._as_reference, case))
            own += self._judging.bounds(case, target, own)
        # Targets share these steps, unless one has variables or a toolchain of its own.
        folder = f"{target.name}/ir" if target.env or target.toolchain else f"ir-{form}"
        return own + self._importing(case, target, form, folder)

    def _importing(self, case: Case, target: NamedTarget, form: str, folder: str) -> list[Step]:
        """List the import and the passes. What targets can share of them is written in `folder`."""
        lowering = steps.importing(case, self._seed, form, folder)
        if _may_hide_sharding(case, form) and _would_run_whole(case, target):
            lowering.append(steps.one_device(_last_written(case, lowering), target.name))
        for number, written in enumerate(case.passes + target.passes, 1):
            parent = folder if number <= len(case.passes) else target.name
            ir, host = _last_written(case, lowering), self._host(None)
            lowering += steps.passing(written, f"{parent}/{number}", ir, case.program, host)
        return _under_test(lowering, case, replace(target, plug_in=""))

    def _as_reference(self, case: Case, name: str) -> tuple[list[Step], str]:
        """List the steps by which a target gives a case's expected outputs, and their folder."""
        plain, own_name = case.for_a_reference(), f"reference-on-{name}"
        target = replace(self._catalog[name], name=own_name, builder=own_name)
        form = _input_form(plain, target) or ""
        planned = self._importing(plain, target, form, f"{own_name}/ir")
        job = self._job(plain, target, form, planned)
        job = replace(job, has_device=True, env=dict.fromkeys(FLAG_VARIABLES, "") | job.env)
        own = target.backend.build(job) + target.backend.run(job)
        if not any(step.stage == "execute" for step in own):
            raise Broken(f"`{name}` only compiles, so it cannot be a reference")
        planned += _under_test(own, plain, target)
        return [replace(step, stage="reference", under_test=False) for step in planned], job.outputs

    def _job(self, case: Case, target: NamedTarget, form: str, building: list[Step]) -> Job:
        lowering = [step for step in building if step.stage in ("import", "passes")]
        imports = [step for step in lowering if step.stage == "import"]
        flags = overlay_flags(
            *(self._flags.get(name, ()) for name in target.lineage),
            *(case.flags.get(key, ()) for key in (target.backend.family, *target.lineage)),
            *target.flags,
        )
        source = steps.source_of(case, self._seed)
        frontend = frontend_of(case.frontend)
        return Job(
            host=self._host(target.toolchain),
            name=target.name,
            builder=target.builder,
            source=source,
            program=_last_written(case, lowering),
            imported=_last_written(case, imports),
            entry=frontend.entry_in(form, case.entry),
            flags=flags,
            env=case.env | target.env,
            has_device=False,
            parameters=case.parameters,
            threads=case.threads,
            devices=case.devices if target.backend.partitions else 1,
            invocations=tuple(
                replace(call, entry=frontend.entry_in(form, call.entry, call.imported_as))
                for call in source.invocations
            ),
        )

    def _why_cannot_execute(
        self, target: NamedTarget, building: list[Step], job: Job
    ) -> str | None:
        """Say why the job cannot execute on this host, or return None if it can."""
        kind = target.backend.device
        if kind is CPU:
            return None
        if trouble := self._inventory.trouble(kind.name):
            raise Stop(trouble)
        devices = self._inventory.of(kind.name)
        if not devices:
            return kind.absence
        count = len(devices)
        if count < job.devices:
            return f"it is for {job.devices} {kind.title} {kind.noun}s, and this host has {count}"
        for step in building:
            if step.arch and (reason := kind.why_not(job.host, step.arch)):
                return reason
        if job.devices > 1 and not architectures.usable(kind, devices, building, job.devices):
            return (
                f"it is for {job.devices} {kind.title} {kind.noun}s of one architecture,"
                " and this host's differ"
            )
        return None

    def _archs(self, target: NamedTarget, job: Job, planned: list[Step]) -> tuple[str, ...]:
        kind = target.backend.device
        return architectures.to_lease(kind, self._inventory.of(kind.name), planned, job)


def _input_form(case: Case, target: NamedTarget) -> str | None:
    """Return the form in which the front end hands the program to the target, if there is one."""
    has_passes = bool(case.passes or target.passes)
    return frontend_of(case.frontend).form_for(target.backend.accepts, has_passes)


def _would_run_whole(case: Case, target: NamedTarget) -> bool:
    """Whether the program would run unpartitioned on a target that cannot partition it.

    A bug in the partitioner would then go unseen. If there are passes, they may do the
    partitioning.
    """
    if target.backend.partitions or target.name == PASSES:
        return False
    return case.expect == "pass" and not case.passes + target.passes


def _may_hide_sharding(case: Case, form: str) -> bool:
    """Whether the program's IR may be sharded though neither its text nor its options say so."""
    is_read_at_loading = case.program.endswith(".mlir") and case.source is not None
    return (
        form in MLIR_FORMS and not is_read_at_loading and case.frontend not in _NEVER_HIDE_SHARDING
    )


def _with_threads(planned: list[Step], case: Case) -> list[Step]:
    if not case.threads:
        return planned
    threads = {"OMP_NUM_THREADS": str(case.threads)}
    return [replace(step, env=step.env | threads) for step in planned]


def _repeated(running: list[Step], times: int) -> list[Step]:
    """Return the steps, followed by further rounds of those that execute and compare."""
    each_round = [step for step in running if step.stage in ("execute", "compare")]
    return running + [
        replace(step, name=f"{step.name}-{number}", round=number)
        for number in range(2, times + 1)
        for step in each_round
    ]


def _last_written(case: Case, lowering: list[Step]) -> str:
    """Return the path of the program as these steps leave it."""
    for step in reversed(lowering):
        if step.writes:
            return step.writes[0]
    return case.program


def _under_test(planned: list[Step], case: Case, target: NamedTarget) -> list[Step]:
    """Give each step under test its plug-in, variables, toolchain and expected error."""
    refusal = Refusal(case.expect.error) if isinstance(case.expect, ExpectedError) else None
    may_have_parts = bool(frontend_of(case.frontend).parts_of)

    def configured(step: Step) -> Step:
        if not step.under_test:
            return step
        if isinstance(step.action, Call):
            step = steps.with_plug_in(step, target.plug_in)
        if may_have_parts and case.program in step.reads:  # so that its cache key covers them
            step = replace(step, reads=(*step.reads, f"{SOURCE}/"))
        env = case.env | target.env | step.env
        return replace(step, env=env, toolchain=target.toolchain, refusal=refusal)

    return [configured(step) for step in planned]


def _on_device(planned: list[Step], device: str, count: int, archs: tuple[str, ...]) -> list[Step]:
    """Put the steps that execute on a kind of device, and say which each device step takes."""
    placed = []
    for step in planned:
        if step.stage == "execute":
            step = replace(step, device=device)
        if step.device:
            step = replace(step, device_count=count, device_archs=archs)
        placed.append(step)
    return placed


def _number_repeats(planned: list[Step]) -> list[Step]:
    """Number the second and later uses of one tool within a stage."""
    uses = Counter[tuple[str, str]]()
    numbered = []
    for step in planned:
        key = (step.stage, step.culprit)
        uses[key] += 1
        if uses[key] > 1:
            step = replace(step, use=uses[key])
        numbered.append(step)
    return numbered


def _last_step_to_refuse(tested: list[Step], compiles: list[Step], job: Job) -> Step:
    """Return the step by which a case's expected error must have come."""
    write_module = [step for step in compiles if f"{job.module}/" in step.writes]
    write_anything = [step for step in compiles if step.writes]
    candidates = write_module or write_anything or compiles or tested
    return candidates[-1]


def _with_refusal_due(planned: list[Step], last: Step) -> list[Step]:
    """Mark the expected error as due at the step `last`, if that is among these steps."""
    marked = []
    for step in planned:
        if step.refusal and step.name == last.name:
            step = replace(step, refusal=replace(step.refusal, is_due=True))
        marked.append(step)
    return marked


def _ending(
    case: Case, target: NamedTarget, absent: str | None, compiles: bool, executes: bool
) -> Outcome:
    """Return the outcome that a job has if all its steps are done.

    A job passes only on a comparison, or on the patterns of a case that ends after its passes.
    """
    if target.name == PASSES:
        if any(step.contains or step.absent or step.filecheck for step in case.passes):
            return Outcome("pass", message="its patterns hold")
        return Outcome("compiled", message="not run: the case ends after its passes")
    if executes and not absent and case.expect == "pass":
        return _PASS
    if not compiles and absent:
        return Outcome("skipped", message=f"`{target.name}` compiles only as it runs")
    if not compiles:
        return Broken(f"`{target.name}` has no step that only compiles").outcome
    if case.expect == "pass":
        why = absent or f"`{target.name}` only compiles"
    else:
        why = "the case is compile-only"
    return Outcome("compiled", message=f"not run: {why}")
