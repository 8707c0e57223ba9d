"""Runs a step on a leased device, and tells the program's faults from the card's."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial

from farm.config import DeviceSettings
from farm.execution.devices import xids
from farm.execution.devices.inventory import FoundDevice, Inventory
from farm.execution.devices.leases import Leases
from farm.execution.devices.watch import Watch
from farm.execution.devices.workers import IdleWorkers, Worker
from farm.execution.isolation.child import ProcessLimits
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
    is_software: bool = False


@dataclass(frozen=True)
class Task:
    """A step, ready to be sent to a process."""

    step: Step
    request: Request
    recipe: Recipe  # of the plain template, which a worker starts from
    limits: ProcessLimits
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
        count = task.step.device_count
        alone = task.afresh or is_exclusive or slots == 1 or count > 1
        for _ in range(len(devices) + _MOST_CONTAINED_FAULTS):
            with self._lease(kind, slots, usable, alone, count) as leased:
                if not leased:
                    break
                outcome, placement = self._attempt(task, kind, [devices[u] for u in leased], alone)
            if outcome and placement:
                self._unopenable |= {(uuid, tool) for uuid in refusals}
                return outcome, placement
            if outcome:
                refusals |= dict.fromkeys(leased, outcome)
            if usable():  # the words of this try must not be taken for those of the next
                task.log.clear()
                words = f"[{', '.join(leased)} could not serve, so this is another try]\n"
                task.log.write(words.encode())
        if refusal := next((o for uuid, o in refusals.items() if not devices[uuid].fault), None):
            return refusal, None
        faults = [f"{uuid} is quarantined: {d.fault}" for uuid, d in devices.items() if d.fault]
        message = "; ".join(faults) or "the card's memory faulted on every try"
        if count > 1:
            return host_trouble(f"too few healthy {kind.name} devices are left", message), None
        return host_trouble(f"no healthy {kind.name} device is left", message), None

    @contextmanager
    def _lease(
        self, kind: DeviceKind, slots: int, usable: Callable[[], list[str]], alone: bool, count: int
    ) -> Iterator[list[str]]:
        leases = Leases(self._settings.lease_dir, slots, self._templates.cancelled)
        if not kind.is_leased:
            yield usable()[:count]
        elif count > 1:
            with leases.take_several(usable, count) as several:
                yield several
        else:
            with leases.take(usable, alone) as lease:
                yield [lease[0]] if lease else []

    def _attempt(
        self, task: Task, kind: DeviceKind, devices: list[FoundDevice], alone: bool
    ) -> tuple[Outcome | None, Placement | None]:
        """With no placement, a device would not open. With no outcome either, one was at fault."""
        device, cards = devices[0], [device.card for device in devices if device.card]
        for card in cards:
            card.check()  # so that what came before the lease is not laid on this step
        if any(device.fault for device in devices):
            return None, None
        binding = kind.env() | {kind.selector: ",".join(device.uuid for device in devices)}
        if not isinstance(action := task.step.action, Call):
            request = replace(task.request, env=task.request.env | binding)
            with self._templates.fork(task.recipe) as child:
                return self._watched(
                    task, devices, alone, child.pid, partial(child.perform, request)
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
                    for card in cards:
                        card.check()
                    return started, None
            perform = partial(worker.perform, task.request)
            outcome, placement = self._watched(task, devices, alone, worker.child.pid, perform)
            if not outcome or not placement:
                return None, None
            if (
                outcome.status == "done"
                and len(devices) == 1
                and self._may_serve_on(worker, placement)
            ):
                self._idle.put(worker)
                retirement.pop_all()
            return outcome, replace(placement, in_doubt=placement.in_doubt or is_used)

    def _idle_worker(
        self, task: Task, device: FoundDevice, module: str, env: dict[str, str]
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
        devices: list[FoundDevice],
        alone: bool,
        pid: int,
        perform: Callable[[ProcessLimits, CappedLog], Ending],
    ) -> tuple[Outcome | None, Placement | None]:
        label = devices[0].label + f" x{len(devices)}" * (len(devices) > 1)
        if not (card := devices[0].card):
            outcome = task.judge(perform(task.limits, task.log))
            return outcome, Placement(label, in_doubt=not alone, is_software=devices[0].is_software)
        watches = [Watch(d.card, pid, self._gpu_memory, alone) for d in devices if d.card]

        def sample() -> str | None:
            return next(filter(None, [watch.sample() for watch in watches]), None)

        ending = perform(replace(task.limits, device_memory=sample), task.log)
        if not ending.limit and (words := sample()):  # a short step has had no sample
            ending = Ending(limit="oom", limit_text=words, seconds=ending.seconds)
        outcome = task.judge(ending)
        uses = [watch.finish(outcome.failed) for watch in watches]
        gpu = max(uses, key=lambda use: (bool(use.xids), use.peak_bytes or 0))
        seen = tuple(xid for use in uses for xid in use.xids or ())
        if any(device.fault for device in devices) or xids.CONTAINED in seen:
            return None, None
        if outcome.failed and xids.may_spoil_a_context(seen):
            outcome = _with_xids(outcome, seen)
        in_doubt = not task.afresh and (not alone or bool(xids.unexplained(seen)))
        arch = f"sm_{card.capability}" if card.capability else None
        return outcome, Placement(label, gpu, in_doubt, arch)

    def close(self) -> None:
        self._idle.close()


def _with_xids(outcome: Outcome, seen: tuple[int, ...]) -> Outcome:
    line = f"\nmeanwhile the GPU reported {', '.join(f'Xid {xid}' for xid in dict.fromkeys(seen))}"
    return replace(outcome, message=outcome.message + line, diagnostic=outcome.diagnostic + line)
