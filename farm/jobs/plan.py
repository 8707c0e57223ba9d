"""Lists a job's steps. Building needs no device, and one host can do it for another."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from farm.config import Config
from farm.execution.devices.inventory import Inventory
from farm.execution.isolation.templates import Cancelled
from farm.jobs import steps
from farm.suite.case import Case
from farm.suite.catalog import Catalog, NamedTarget, frontend_of
from farm.suite.schema import ExpectedError, Tolerance
from farm.targets import CPU, Host, Job
from farm.targets.protocol.target import overlay_flags
from farm.targets.registry import PASSES
from farm_runners.protocol.actions import Call, Refusal, Step
from farm_runners.protocol.outcomes import Broken, Outcome, Stop

_PASS = Outcome("pass")


@dataclass(frozen=True)
class Plan:
    building: list[Step] = field(default_factory=list)
    running: list[Step] = field(default_factory=list)
    absent: str | None = None  # why it cannot execute on this host
    ending: Outcome = _PASS  # the job's, if every step is done
    trouble: Outcome | None = None  # the job's, in place of any step


class Planner:
    def __init__(
        self,
        config: Config,
        catalog: Catalog,
        inventory: Inventory,
        host: Callable[[str | None], Host],
    ) -> None:
        self._seed, self._flags, self._tolerances = config.seed, config.flags, config.tolerances
        self._catalog, self._inventory, self._host = catalog, inventory, host

    def plan(
        self, case: Case, name: str, built: Sequence[Step] | None = None, packing: bool = False
    ) -> Plan:
        """`built` are its building steps, if another host did them. `packing` plans for one."""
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
        backend, frontend = target.backend, frontend_of(case.frontend)
        if not (form := frontend.form_for(backend.accepts, bool(case.passes or target.passes))):
            raise Broken(f"`{target.name}` accepts nothing that the front end gives")
        if case.devices > 1 and not backend.partitions and _would_run_whole(case, target):
            raise Broken(f"`{target.name}` cannot partition a program over {case.devices} devices")
        building = list(built) if built else self._lowering(case, target, form)
        job = self._job(case, target, form, building)
        if not built:
            building += _under_test(backend.build(replace(job, name=target.builder)), case, target)
        absent = None if packing else self._absence(target, building, job)
        running = _under_test(backend.run(replace(job, has_device=not absent)), case, target)

        tested = [step for step in building + running if step.under_test]
        compiles = [step for step in tested if step.stage == "compile"]
        executes = [step for step in tested if step.stage == "execute"]
        # A tool that compiles as it runs can refuse a program only by being run.
        must_execute = case.expect == "pass" or (not compiles and case.expect != "compile-only")
        if absent or not must_execute:
            running = [step for step in running if step.stage != "execute"]
        elif executes and case.expect == "pass":
            defaults = self._tolerances_of(target)
            running.append(steps.comparison(case, target.name, job.outputs, defaults))
        running += steps.budgets(case, backend, job, compiles)
        if backend.device is not CPU:
            running = [
                replace(step, device=backend.device.name) if step.stage == "execute" else step
                for step in running
            ]
            running = [replace(s, device_count=job.devices) if s.device else s for s in running]
        if isinstance(case.expect, ExpectedError) and tested:
            makers = [step for step in compiles if f"{job.module}/" in step.writes]
            last = (makers or [step for step in compiles if step.writes] or compiles or tested)[-1]
            building, running = (_due_at(last, some) for some in (building, running))
        numbered = _numbered(building + running)
        if case.memory:
            numbered = [replace(step, memory=int(case.memory)) for step in numbered]
        building, running = numbered[: len(building)], numbered[len(building) :]
        ending = _ending(case, target, absent, bool(compiles), bool(executes))
        return Plan(building, running, absent, ending)

    def timing(self, case: Case, name: str) -> Step | None:
        """The step that times a job which has passed, if its target has one."""
        target, frontend = self._catalog[name], frontend_of(case.frontend)
        form = frontend.form_for(target.backend.accepts, bool(case.passes or target.passes)) or ""
        job = self._job(case, target, form, self._lowering(case, target, form))
        if not (step := target.backend.timing(job)):
            return None
        if target.backend.device is not CPU:
            step = replace(step, device=target.backend.device.name, device_count=job.devices)
        return replace(
            _under_test([step], case, target)[0], memory=case.memory and int(case.memory)
        )

    def _lowering(self, case: Case, target: NamedTarget, form: str) -> list[Step]:
        own = [steps.inputs(case, self._seed)]
        if case.expect == "pass" and target.name != PASSES:
            own += steps.references(case, self._seed)
        # Targets share these steps, unless one has variables or a toolchain of its own.
        folder = f"{target.name}/ir" if target.env or target.toolchain else f"ir-{form}"
        lowering = steps.importing(case, self._seed, form, folder)
        for number, written in enumerate(case.passes + target.passes, 1):
            name = f"{folder if number <= len(case.passes) else target.name}/{number}"
            lowering += steps.passing(written, name, _last_written(case, lowering))
        return own + _under_test(lowering, case, replace(target, plug_in=""))

    def _job(self, case: Case, target: NamedTarget, form: str, building: list[Step]) -> Job:
        lowering = [step for step in building if step.stage in ("import", "passes")]
        stated = case.flags
        flags = overlay_flags(
            *(self._flags.get(name, ()) for name in target.lineage),
            *(stated.get(key, ()) for key in (target.backend.family, *target.lineage)),
            *target.flags,
        )
        source, frontend = steps.source_of(case, self._seed), frontend_of(case.frontend)
        return Job(
            host=self._host(target.toolchain),
            name=target.name,
            builder=target.builder,
            source=source,
            program=_last_written(case, lowering),
            imported=_last_written(case, [step for step in lowering if step.stage == "import"]),
            entry=frontend.entry_in(form, case.entry),
            flags=flags,
            env=case.env | target.env,
            has_device=False,
            parameters=case.parameters,
            devices=case.devices if target.backend.partitions else 1,
            invocations=tuple(
                replace(call, entry=frontend.entry_in(form, call.entry, call.imported_as))
                for call in source.invocations
            ),
        )

    def _absence(self, target: NamedTarget, building: list[Step], job: Job) -> str | None:
        if (kind := target.backend.device) is CPU:
            return None
        if trouble := self._inventory.trouble(kind.name):
            raise Stop(trouble)
        if not self._inventory.of(kind.name):
            return kind.absence
        if (count := len(self._inventory.of(kind.name))) < job.devices:
            return f"it is for {job.devices} {kind.title} {kind.noun}s, and this host has {count}"
        reasons = (kind.why_not(job.host, step.arch) for step in building if step.arch)
        return next(filter(None, reasons), None)

    def _tolerances_of(self, target: NamedTarget) -> dict[str, Tolerance]:
        return self._tolerances | {
            dtype: own.over(self._tolerances.get(dtype, own))
            for dtype, own in target.tolerances.items()
        }


def _would_run_whole(case: Case, target: NamedTarget) -> bool:
    """A fault of the partitioner would then pass. A case's own passes may do the partitioning."""
    return case.expect == "pass" and target.name != PASSES and not case.passes + target.passes


def _last_written(case: Case, lowering: list[Step]) -> str:
    return next((step.writes[0] for step in reversed(lowering) if step.writes), case.program)


def _under_test(planned: list[Step], case: Case, target: NamedTarget) -> list[Step]:
    """With what the case and the target ask of every step that they test."""
    refusal = Refusal(case.expect.error) if isinstance(case.expect, ExpectedError) else None

    def tested(step: Step) -> Step:
        if isinstance(step.action, Call):
            step = steps.with_plug_in(step, target.plug_in)
        env = case.env | target.env | step.env
        return replace(step, env=env, toolchain=target.toolchain, refusal=refusal)

    return [tested(step) if step.under_test else step for step in planned]


def _numbered(planned: list[Step]) -> list[Step]:
    uses, numbered = Counter[tuple[str, str]](), []
    for step in planned:
        uses[key := (step.stage, step.culprit)] += 1
        numbered.append(replace(step, use=uses[key]) if uses[key] > 1 else step)
    return numbered


def _due_at(last: Step, planned: list[Step]) -> list[Step]:
    return [
        replace(step, refusal=replace(step.refusal, is_due=True))
        if step.refusal and step.name == last.name
        else step
        for step in planned
    ]


def _ending(
    case: Case, target: NamedTarget, absent: str | None, compiles: bool, executes: bool
) -> Outcome:
    """A job passes on a comparison, or on the patterns of a case that asks for nothing more."""
    if target.name == PASSES:
        if any(step.contains or step.absent for step in case.passes):
            return Outcome("pass", message="its patterns hold")
        return Outcome("compiled", message="not run: the case ends after its passes")
    if executes and not absent and case.expect == "pass":
        return _PASS
    if not compiles and absent:
        return Outcome("skipped", message=f"`{target.name}` compiles only as it runs")
    if not compiles:
        return Broken(f"`{target.name}` has no step that only compiles").outcome
    why = absent or f"`{target.name}` only compiles"
    why = why if case.expect == "pass" else "the case is compile-only"
    return Outcome("compiled", message=f"not run: {why}")
