"""Runs a step on a leased device, and tells the program's faults from the card's."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, replace
from typing import Any

from farm.config import Config
from farm.execution.devices import xids
from farm.execution.devices.inventory import Device, Inventory
from farm.execution.devices.leases import Leases
from farm.execution.devices.watch import Watch
from farm.execution.devices.workers import IdleWorkers, Worker
from farm.execution.isolation.child import Limits
from farm.execution.isolation.templates import Templates
from farm.runs.results import GpuUse
from farm_runners.protocol.blame import judge_step
from farm_runners.protocol.logs import CappedLog
from farm_runners.protocol.steps import Ending, Outcome, Step

_MOST_CONTAINED_FAULTS = 3


@dataclass(frozen=True)
class Visit:
    """Where a step ran."""

    device: str
    gpu: GpuUse | None = None
    in_doubt: bool = False  # a failure may be the doing of another job, before or beside it


class Pool:
    def __init__(
        self, config: Config, inventory: Inventory, templates: Templates, python: str
    ) -> None:
        self._config, self._inventory = config, inventory
        self._templates, self._python = templates, python
        self._leases = Leases(config.devices.lease_dir, config.devices.slots, templates.cancelled)
        self._idle = IdleWorkers()
        self._unopenable: set[tuple[str, str]] = set()  # each a device, and a runner's module

    def perform(
        self, step: Step, request: dict[str, Any], limits: Limits, log: CappedLog, afresh: bool
    ) -> tuple[Outcome, Visit | None]:
        """`afresh` asks for a new worker, and the whole device for it."""
        devices = {device.uuid: device for device in self._inventory.of(step.device)}
        module = step.call.partition(":")[0]
        refusals: dict[str, Outcome] = {}  # of the devices that this step's worker could not open

        def usable() -> list[str]:
            healthy = [u for u, d in devices.items() if not d.fault and u not in refusals]
            return [uuid for uuid in healthy if (uuid, module) not in self._unopenable] or healthy

        for _ in range(len(devices) + _MOST_CONTAINED_FAULTS):
            with self._lease(step, devices, usable, afresh) as lease:
                if lease is None:
                    break
                device = devices[lease[0]]
                worker = self._worker(device, step, limits, log, afresh)
                if isinstance(worker, Outcome):
                    refusals[device.uuid] = worker
                elif worker and (answer := self._visit(worker, step, request, limits, log, afresh)):
                    self._unopenable |= {(uuid, module) for uuid in refusals}
                    return answer
                # The step's own words would be mistaken for those of the try that follows.
                if usable():
                    log.clear()
                    log.write(f"[{device.uuid} could not serve, so this is another try]\n".encode())
        if refusal := next((o for uuid, o in refusals.items() if not devices[uuid].fault), None):
            return refusal, None
        faults = [f"{uuid} is quarantined: {d.fault}" for uuid, d in devices.items() if d.fault]
        message = "; ".join(faults) or "the card's memory faulted on every try"
        return Outcome("broken", f"no healthy {step.device} device is left", message), None

    def _lease(
        self, step: Step, devices: dict[str, Device], usable: Callable[[], list[str]], afresh: bool
    ) -> AbstractContextManager[tuple[str, int] | None]:
        if step.device == "cuda-sim":  # each worker has a software device of its own
            return nullcontext(next(((uuid, 0) for uuid in usable()), None))
        is_exclusive = any(d.card and d.card.is_exclusive for d in devices.values())
        return self._leases.take(usable, alone=afresh or is_exclusive)

    def _worker(
        self, device: Device, step: Step, limits: Limits, log: CappedLog, afresh: bool
    ) -> Worker | Outcome | None:
        """Or what kept one from starting, which the program did not. None on a sick card."""
        if device.card:
            device.card.check()  # so that what came before the lease is not laid on this step
        if worker := self._idle.take(device, step.call.partition(":")[0]):
            if not afresh and not device.fault and worker.env == step.env and worker.child.alive:
                return worker
            worker.retire()
        if device.fault:
            return None
        worker = Worker(self._templates, device, step)
        with ExitStack() as retirement:
            retirement.callback(worker.retire)
            ending = worker.start(self._python, limits.memory, log)
            outcome = judge_step(replace(step, under_test=False), ending, log.text(), True)
            if outcome.status != "done":
                if device.card:
                    device.card.check()
                return outcome
            retirement.pop_all()
        return worker

    def _visit(
        self,
        worker: Worker,
        step: Step,
        request: dict[str, Any],
        limits: Limits,
        log: CappedLog,
        afresh: bool,
    ) -> tuple[Outcome, Visit | None] | None:
        """None if the card was at fault."""
        settings, device, card = self._config.devices, worker.device, worker.device.card
        is_exclusive = bool(card and card.is_exclusive)
        alone = afresh or is_exclusive or settings.slots == 1 or device.kind == "cuda-sim"
        in_doubt = bool(worker.served) or not alone
        with ExitStack() as retirement:
            retirement.callback(worker.retire)
            most = self._config.limits.gpu_memory
            watch = Watch(card, worker.child.pid, most, alone) if card else None
            outcome = self._watched(worker, watch, step, request, limits, log)
            gpu = watch.finish(outcome.failed) if watch else None
            seen = (gpu and gpu.xids) or ()
            if device.fault or xids.CONTAINED in seen:
                return None
            if outcome.failed and xids.may_spoil_a_context(seen):
                outcome, in_doubt = (
                    _with_xids(outcome, seen),
                    in_doubt or bool(xids.unexplained(seen)),
                )
            # On an exclusive card, an idle worker would lock out the lease's next holder.
            must_go = settings.fresh_workers or is_exclusive or xids.may_spoil_a_context(seen)
            if outcome.status == "done" and not must_go and not worker.is_bloated:
                self._idle.put(worker)
                retirement.pop_all()
            return outcome, Visit(device.label, gpu, in_doubt and not afresh)

    @staticmethod
    def _watched(
        worker: Worker,
        watch: Watch | None,
        step: Step,
        request: dict[str, Any],
        limits: Limits,
        log: CappedLog,
    ) -> Outcome:
        if watch:
            limits = replace(limits, device_memory=watch.sample)
        ending = worker.perform(request, limits, log)
        if not ending.limit and (words := limits.device_memory()):  # a short step has had no sample
            ending = Ending(limit="oom", limit_text=words)
        return judge_step(step, ending, log.text(), True)

    def close(self) -> None:
        self._idle.close()


def _with_xids(outcome: Outcome, seen: tuple[int, ...]) -> Outcome:
    line = f"\nmeanwhile the GPU reported {', '.join(f'Xid {xid}' for xid in dict.fromkeys(seen))}"
    return replace(outcome, message=outcome.message + line, diagnostic=outcome.diagnostic + line)
