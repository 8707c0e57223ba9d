"""Runs a step on a leased device, and tells the program's faults from the card's."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, replace
from functools import partial

from farm.config import DeviceSettings
from farm.execution.devices import xids
from farm.execution.devices.inventory import Device, Inventory
from farm.execution.devices.leases import Leases
from farm.execution.devices.watch import Watch
from farm.execution.devices.workers import IdleWorkers, Worker
from farm.execution.isolation.child import Limits
from farm.execution.isolation.templates import Recipe, Templates
from farm.runs.results import GpuUse
from farm.targets import DeviceKind
from farm_runners.protocol.actions import Call, Step
from farm_runners.protocol.blame import host_trouble, judge_step
from farm_runners.protocol.logs import CappedLog
from farm_runners.protocol.messages import Ending, Request
from farm_runners.protocol.outcomes import Outcome

_MOST_CONTAINED_FAULTS = 3


@dataclass(frozen=True)
class Placement:
    """Where a step ran."""

    device: str
    gpu: GpuUse | None = None
    in_doubt: bool = False  # another job, before it or beside it, may have caused its failure
    arch: str | None = None


@dataclass(frozen=True)
class Task:
    """A step, ready to be sent to a process."""

    step: Step
    request: Request
    recipe: Recipe  # of the plain template, which a worker starts from
    limits: Limits
    log: CappedLog
    judge: Callable[[Ending], Outcome]
    afresh: bool  # it is to have a new worker, and the whole device


class Pool:
    def __init__(
        self,
        settings: DeviceSettings,
        gpu_memory: int | None,
        inventory: Inventory,
        templates: Templates,
    ) -> None:
        self._settings, self._gpu_memory = settings, gpu_memory
        self._inventory, self._templates = inventory, templates
        self._idle = IdleWorkers()
        self._unopenable: set[tuple[str, str]] = set()  # each a device, and a tool that it refused

    def perform(self, task: Task) -> tuple[Outcome, Placement | None]:
        kind, tool = self._inventory.kind(task.step.device), task.step.action.tool
        devices = {device.uuid: device for device in self._inventory.of(kind.name)}
        refusals: dict[str, Outcome] = {}  # by the devices on which no worker would start

        def usable() -> list[str]:
            healthy = [u for u, device in devices.items() if not device.fault and u not in refusals]
            return [uuid for uuid in healthy if (uuid, tool) not in self._unopenable] or healthy

        is_exclusive = any(device.card and device.card.is_exclusive for device in devices.values())
        slots = self._settings.slots if kind.has_slots else 1
        alone = task.afresh or is_exclusive or slots == 1
        for _ in range(len(devices) + _MOST_CONTAINED_FAULTS):
            with self._lease(kind, slots, usable, alone) as lease:
                if lease is None:
                    break
                outcome, placement = self._attempt(task, kind, devices[lease[0]], alone)
            if outcome and placement:
                self._unopenable |= {(uuid, tool) for uuid in refusals}
                return outcome, placement
            if outcome:
                refusals[lease[0]] = outcome
            if usable():  # the words of this try must not be taken for those of the next
                task.log.clear()
                task.log.write(f"[{lease[0]} could not serve, so this is another try]\n".encode())
        if refusal := next((o for uuid, o in refusals.items() if not devices[uuid].fault), None):
            return refusal, None
        faults = [f"{uuid} is quarantined: {d.fault}" for uuid, d in devices.items() if d.fault]
        message = "; ".join(faults) or "the card's memory faulted on every try"
        return host_trouble(f"no healthy {kind.name} device is left", message), None

    def _lease(
        self, kind: DeviceKind, slots: int, usable: Callable[[], list[str]], alone: bool
    ) -> AbstractContextManager[tuple[str, int] | None]:
        if not kind.is_leased:
            return nullcontext(next(((uuid, 0) for uuid in usable()), None))
        leases = Leases(self._settings.lease_dir, slots, self._templates.cancelled)
        return leases.take(usable, alone)

    def _attempt(
        self, task: Task, kind: DeviceKind, device: Device, alone: bool
    ) -> tuple[Outcome | None, Placement | None]:
        """With no placement, the device would not open. With no outcome either, it was at fault."""
        if device.card:
            device.card.check()  # so that what came before the lease is not laid on this step
        if device.fault:
            return None, None
        binding = kind.env() | {kind.selector: device.uuid}
        if not isinstance(action := task.step.action, Call):
            request = replace(task.request, env=task.request.env | binding)
            with self._templates.fork(task.recipe) as child:
                return self._watched(
                    task, device, alone, child.pid, partial(child.perform, request)
                )

        # A worker keeps the variables that it started with, and has no use for a step's own folder.
        env = {key: task.request.env[key] for key in task.step.env} | binding
        with ExitStack() as retirement:
            worker = self._idle_worker(task, device, action.module, env)
            is_used = worker is not None
            worker = worker or Worker(self._templates, task.recipe, device, action.module, env)
            retirement.callback(worker.retire)
            if not is_used:
                starting = replace(task.step, under_test=False)
                started = judge_step(starting, worker.start(task.log), task.log.text(), True)
                if started.status != "done":
                    if device.card:
                        device.card.check()
                    return started, None
            perform = partial(worker.perform, task.request)
            outcome, placement = self._watched(task, device, alone, worker.child.pid, perform)
            if not outcome or not placement:
                return None, None
            if outcome.status == "done" and self._may_serve_on(worker, placement):
                self._idle.put(worker)
                retirement.pop_all()
            return outcome, replace(placement, in_doubt=placement.in_doubt or is_used)

    def _idle_worker(
        self, task: Task, device: Device, module: str, env: dict[str, str]
    ) -> Worker | None:
        if worker := self._idle.take(device, module):
            if (
                not task.afresh
                and (worker.recipe, worker.env) == (task.recipe, env)
                and worker.child.alive
            ):
                return worker
            worker.retire()
        return None

    def _may_serve_on(self, worker: Worker, placement: Placement) -> bool:
        card, seen = worker.device.card, placement.gpu and placement.gpu.xids
        # On an exclusive card, an idle worker would lock out the lease's next holder.
        must_go = self._settings.fresh_workers or (card and card.is_exclusive) or worker.is_bloated
        return not must_go and not xids.may_spoil_a_context(seen or ())

    def _watched(
        self,
        task: Task,
        device: Device,
        alone: bool,
        pid: int,
        perform: Callable[[Limits, CappedLog], Ending],
    ) -> tuple[Outcome | None, Placement | None]:
        if not (card := device.card):
            outcome = task.judge(perform(task.limits, task.log))
            return outcome, Placement(device.label, in_doubt=not alone)
        watch = Watch(card, pid, self._gpu_memory, alone)
        ending = perform(replace(task.limits, device_memory=watch.sample), task.log)
        if not ending.limit and (words := watch.sample()):  # a short step has had no sample
            ending = Ending(limit="oom", limit_text=words, seconds=ending.seconds)
        outcome = task.judge(ending)
        gpu = watch.finish(outcome.failed)
        seen = gpu.xids or ()
        if device.fault or xids.CONTAINED in seen:
            return None, None
        if outcome.failed and xids.may_spoil_a_context(seen):
            outcome = _with_xids(outcome, seen)
        in_doubt = not task.afresh and (not alone or bool(xids.unexplained(seen)))
        arch = f"sm_{card.capability}" if card.capability else None
        return outcome, Placement(device.label, gpu, in_doubt, arch)

    def close(self) -> None:
        self._idle.close()


def _with_xids(outcome: Outcome, seen: tuple[int, ...]) -> Outcome:
    line = f"\nmeanwhile the GPU reported {', '.join(f'Xid {xid}' for xid in dict.fromkeys(seen))}"
    return replace(outcome, message=outcome.message + line, diagnostic=outcome.diagnostic + line)
