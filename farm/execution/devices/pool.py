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
    recipe: Recipe  # the plain template's, which a worker starts from
    limits: ProcessLimits
    log: CappedLog
    judge: Callable[[Ending], Outcome]
    afresh: bool  # whether it needs a new worker, and the whole device


class Pool:
    """Runs steps on this host's devices, and retries a step when its device was at fault."""

    def __init__(
        self,
        settings: DeviceSettings,
        gpu_memory: int | None,
        inventory: Inventory,
        templates: Templates,
    ) -> None:
        self._settings = settings
        self._gpu_memory = gpu_memory
        self._inventory = inventory
        self._templates = templates
        self._idle = IdleWorkers()
        self._unopenable: set[tuple[str, str]] = set()  # a device, and a tool that cannot open it

    def perform(self, task: Task) -> tuple[Outcome, Placement | None]:
        kind = self._inventory.kind(task.step.device)
        tool = task.step.action.tool
        devices = {
            device.uuid: device
            for device in self._inventory.of(kind.name)
            if not task.step.device_archs or device.arch in task.step.device_archs
        }
        refusals: dict[str, Outcome] = {}  # by the devices on which no worker would start

        def usable() -> list[str]:
            healthy = [
                uuid
                for uuid, device in devices.items()
                if not device.fault and uuid not in refusals
            ]
            return [uuid for uuid in healthy if (uuid, tool) not in self._unopenable] or healthy

        is_exclusive = any(device.card and device.card.is_exclusive for device in devices.values())
        slots = self._settings.slots if kind.has_slots else 1
        count = task.step.device_count
        alone = task.afresh or is_exclusive or slots == 1 or count > 1
        for _ in range(len(devices) + _MOST_CONTAINED_FAULTS):
            with self._lease(kind, slots, usable, alone, count) as leased:
                if not leased:
                    break
                leased_devices = [devices[uuid] for uuid in leased]
                outcome, placement = self._attempt(task, kind, leased_devices, alone)
            if outcome and placement:
                self._unopenable |= {(uuid, tool) for uuid in refusals}
                return outcome, placement
            if outcome:
                refusals |= dict.fromkeys(leased, outcome)
            if usable():  # this attempt's log must not be taken for the retry's
                task.log.clear()
                words = f"[{', '.join(leased)} could not serve, so this is another try]\n"
                task.log.write(words.encode())
        for uuid, refusal in refusals.items():
            if not devices[uuid].fault:
                return refusal, None
        return _out_of_devices(kind, devices, count), None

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
        """Run the step once on leased devices, and return its outcome and placement.

        The placement is None if a device would not open. Both are None if a device was at fault.
        """
        device = devices[0]
        cards = [each.card for each in devices if each.card]
        for card in cards:
            card.check()  # so that this step is not blamed for what came before the lease
        if any(device.fault for device in devices):
            return None, None
        binding = kind.env() | {kind.selector: ",".join(device.uuid for device in devices)}
        action = task.step.action
        if not isinstance(action, Call):
            request = replace(task.request, env=task.request.env | binding)
            with self._templates.fork(task.recipe) as child:
                return self._watched(
                    task, devices, alone, child.pid, partial(child.perform, request)
                )

        # A worker keeps the variables that it started with, and has no use for a step's own folder.
        env = {key: task.request.env[key] for key in task.step.env} | binding
        with ExitStack() as retirement:
            worker = self._idle_worker(task, device, action.module, env)
            is_reused = worker is not None
            worker = worker or Worker(self._templates, task.recipe, device, action.module, env)
            retirement.callback(worker.retire)
            if not is_reused:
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
                and self._is_reusable(worker, placement)
            ):
                self._idle.put(worker)
                retirement.pop_all()
            return outcome, replace(placement, in_doubt=placement.in_doubt or is_reused)

    def _idle_worker(
        self, task: Task, device: FoundDevice, module: str, env: dict[str, str]
    ) -> Worker | None:
        """Take the device's idle worker if it suits the task, and retire it if it does not."""
        worker = self._idle.take(device, module)
        if not worker:
            return None
        is_alike = (worker.recipe, worker.env) == (task.recipe, env)
        if not task.afresh and is_alike and worker.child.alive:
            return worker
        worker.retire()
        return None

    def _is_reusable(self, worker: Worker, placement: Placement) -> bool:
        if self._settings.fresh_workers:
            return False
        card = worker.device.card
        # On an exclusive card, an idle worker would lock out the lease's next holder.
        if card and card.is_exclusive:
            return False
        if worker.is_bloated:
            return False
        seen = placement.gpu.xids if placement.gpu else None
        return not xids.may_spoil_a_context(seen or ())

    def _watched(
        self,
        task: Task,
        devices: list[FoundDevice],
        alone: bool,
        pid: int,
        perform: Callable[[ProcessLimits, CappedLog], Ending],
    ) -> tuple[Outcome | None, Placement | None]:
        """Run the step while monitoring its cards. Return two Nones if one was at fault."""
        label = devices[0].label
        if len(devices) > 1:
            label += f" x{len(devices)}"
        card = devices[0].card
        if not card:
            outcome = task.judge(perform(task.limits, task.log))
            return outcome, Placement(label, in_doubt=not alone, is_software=devices[0].is_software)
        watches = [
            Watch(device.card, pid, self._gpu_memory, alone) for device in devices if device.card
        ]

        def sample() -> str | None:
            messages = [watch.sample() for watch in watches]  # every card must be sampled
            return next(filter(None, messages), None)

        ending = perform(replace(task.limits, device_memory=sample), task.log)
        if not ending.limit:
            over_limit = sample()  # a short step has had no sample
            if over_limit:
                ending = Ending(limit="oom", limit_text=over_limit, seconds=ending.seconds)
        outcome = task.judge(ending)
        uses = [watch.finish(outcome.failed) for watch in watches]
        gpu = max(uses, key=lambda use: (bool(use.xids), use.peak_bytes or 0))
        seen = tuple(xid for use in uses for xid in use.xids or ())
        if any(device.fault for device in devices) or xids.CONTAINED in seen:
            return None, None
        if outcome.failed and xids.may_spoil_a_context(seen):
            outcome = _with_xids(outcome, seen)
        in_doubt = not task.afresh and (not alone or bool(xids.unexplained(seen)))
        return outcome, Placement(label, gpu, in_doubt, card.arch or None)

    def close(self) -> None:
        self._idle.close()


def _out_of_devices(kind: DeviceKind, devices: dict[str, FoundDevice], count: int) -> Outcome:
    """Return the outcome of a step that needs `count` devices, when too few are healthy."""
    faults = [
        f"{uuid} is quarantined: {device.fault}" for uuid, device in devices.items() if device.fault
    ]
    message = "; ".join(faults) or "the card's memory faulted on every try"
    if count > 1:
        return host_trouble(f"too few healthy {kind.name} devices are left", message)
    return host_trouble(f"no healthy {kind.name} device is left", message)


def _with_xids(outcome: Outcome, seen: tuple[int, ...]) -> Outcome:
    names = ", ".join(f"Xid {xid}" for xid in dict.fromkeys(seen))
    line = f"\nmeanwhile the GPU reported {names}"
    return replace(outcome, message=outcome.message + line, diagnostic=outcome.diagnostic + line)
