"""Runs a step on a leased device, and tells the program's faults from the card's."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

from farm.config import Config
from farm.devices import xids
from farm.devices.inventory import Device, Inventory
from farm.devices.leases import Leases
from farm.devices.watch import Watch
from farm.devices.workers import Worker
from farm.isolation.child import Limits
from farm.isolation.templates import Templates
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
        self._idle: dict[tuple[str, str, int, str], Worker] = {}  # each is its lease holder's

    def perform(
        self, step: Step, request: dict[str, Any], limits: Limits, log: CappedLog, afresh: bool
    ) -> tuple[Outcome, Visit | None]:
        """`afresh` asks for a new worker, and the whole device for it."""
        devices = {device.uuid: device for device in self._inventory.of(step.device)}

        def usable() -> list[str]:
            return [uuid for uuid, device in devices.items() if not device.fault]

        for _ in range(len(devices) + _MOST_CONTAINED_FAULTS):
            with self._leases.take(usable, alone=afresh) as lease:
                if lease is None:
                    break
                device = devices[lease[0]]
                if answer := self._visit(device, lease[1], step, request, limits, log, afresh):
                    return answer
                log.write(f"\n[{device.uuid} was at fault, so the step is run again]\n".encode())
        faults = [f"{uuid} is quarantined: {d.fault}" for uuid, d in devices.items() if d.fault]
        message = "; ".join(faults) or "the card's memory faulted on every try"
        return Outcome("broken", f"no healthy {step.device} device is left", message), None

    def _visit(
        self,
        device: Device,
        slot: int,
        step: Step,
        request: dict[str, Any],
        limits: Limits,
        log: CappedLog,
        afresh: bool,
    ) -> tuple[Outcome, Visit | None] | None:
        """None if the card was at fault."""
        settings, card = self._config.devices, device.card
        key = (device.kind, device.uuid, slot, step.call.partition(":")[0])
        if card:
            card.check()  # so that what came before the lease is not laid on this step
        worker = self._idle.pop(key, None)
        if worker and (afresh or device.fault or worker.env != step.env or not worker.child.alive):
            worker.retire()
            worker = None
        if device.fault:
            return None

        alone = afresh or settings.slots == 1
        watch = Watch(card, self._config.limits.gpu_memory, alone) if card else None
        worker = worker or Worker(self._templates, device, step)
        with ExitStack() as retirement:
            retirement.callback(worker.retire)
            in_doubt = bool(worker.served) or not alone
            if not worker.served and (trouble := self._start(worker, step, limits, log)):
                if watch:
                    watch.finish(failed=True)
                return None if device.fault else (trouble, None)

            outcome = self._watched(worker, watch, step, request, limits, log)
            gpu = watch.finish(outcome.failed) if watch else None
            seen = (gpu and gpu.xids) or ()
            if device.fault or xids.CONTAINED in seen:
                return None
            if (xid := xids.against_the_job(seen)) and outcome.status not in ("timeout", "oom"):
                outcome, in_doubt = _crashed(outcome, xid), in_doubt or xid in xids.UNCLEAR
            if outcome.status == "done" and not settings.fresh_workers:
                self._idle[key] = worker
                retirement.pop_all()
            return outcome, Visit(device.label, gpu, in_doubt and not afresh)

    def _start(self, worker: Worker, step: Step, limits: Limits, log: CappedLog) -> Outcome | None:
        """What kept it from starting, which is no fault of the program's."""
        ending = worker.start(self._python, limits.memory, log)
        outcome = judge_step(replace(step, under_test=False), ending, log.text(), True)
        return None if outcome.status == "done" else outcome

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
            limits = replace(limits, device_memory=lambda: watch.sample(worker.child.pid))
        ending = worker.perform(request, limits, log)
        if not ending.limit and (words := limits.device_memory()):  # a short step has had no sample
            ending = Ending(limit="oom", limit_text=words)
        return judge_step(step, ending, log.text(), True)

    def close(self) -> None:
        while self._idle:
            self._idle.popitem()[1].retire()


def _crashed(outcome: Outcome, xid: int) -> Outcome:
    signature = f"Xid {xid}" + (f": {outcome.signature}" if outcome.signature else "")
    message = f"the GPU reported Xid {xid}\n{outcome.message}".strip()
    return replace(outcome, status="crash", signature=signature, message=message)
