"""Device workers: fresh interpreters, each bound to one device, that serve until anything fails."""

import os
import threading
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from farm.execution.devices.inventory import Device
from farm.execution.isolation.child import Limits, Log
from farm.execution.isolation.template import launcher
from farm.execution.isolation.templates import Templates
from farm.support import machine
from farm_runners.protocol.processes import private_bytes
from farm_runners.protocol.steps import Ending, Step

_SECONDS_TO_START = 300
_IDLE_SECONDS = 5
_MOST_KEPT_BYTES = 1 << 30  # of a card's memory, beyond what the worker started with


def device_env(kind: str, uuid: str) -> dict[str, str]:
    if kind != "cuda":
        return {"FARM_DEVICE": uuid}
    return {
        "CUDA_VISIBLE_DEVICES": uuid,
        # `cuda` alone: with `cuda,cpu`, JAX takes the CPU in silence when it cannot have the card.
        "JAX_PLATFORMS": "cuda",
        "JAX_SKIP_CUDA_CONSTRAINTS_CHECK": os.environ.get("JAX_SKIP_CUDA_CONSTRAINTS_CHECK", ""),
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        # XLA's own pool would keep one job's memory, and hide the next job's use of it.
        "XLA_PYTHON_CLIENT_ALLOCATOR": "platform",
    }


class Worker:
    def __init__(self, templates: Templates, device: Device, step: Step) -> None:
        self.env, self.served = step.env, 0
        self.device, self.module = device, step.call.partition(":")[0]
        self._held = ExitStack()
        self.child = self._held.enter_context(templates.fork("plain", {}))

    def start(self, python: str, memory: int, log: Log) -> Ending:
        """Become a new interpreter and open the device. Neither counts against a step's limits."""
        limits = Limits(_SECONDS_TO_START, max(memory, machine.memory()))
        env = self.env | device_env(self.device.kind, self.device.uuid)
        argv = launcher(python, "serving")
        become = {"argv": argv, "worker": True, "cwd": os.getcwd(), "env": env}
        ending = self.child.perform(become, limits, log, stay=True)
        if not self.child.alive:
            return ending
        connect = {"call": f"{self.module}:connect", "args": {"device": self.device.kind}}
        ending = self.child.perform(connect | {"cwd": "/", "env": {}}, limits, log, stay=True)
        self._card_bytes_at_start = self._card_bytes()
        return ending

    def perform(self, request: dict[str, Any], limits: Limits, log: Log) -> Ending:
        self.served += 1
        # CUDA's libraries map gigabytes, which are neither the job's doing nor a cost to the host.
        before = private_bytes(self.child.pid)
        limits = replace(limits, memory_of=lambda pid: private_bytes(pid) - before)
        return self.child.perform(request, limits, log, stay=True)

    @property
    def is_bloated(self) -> bool:
        return self._card_bytes() - self._card_bytes_at_start > _MOST_KEPT_BYTES

    def _card_bytes(self) -> int:
        card = self.device.card
        return (card and card.process_bytes(self.child.pid)) or 0

    def retire(self) -> None:
        self._held.close()


class IdleWorkers:
    """Workers between jobs. One that waits long on a card retires, and frees its memory there."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._timers: dict[Worker, threading.Timer] = {}

    def put(self, worker: Worker) -> None:
        timer = threading.Timer(_IDLE_SECONDS, self._expire, [worker])
        timer.daemon = True
        with self._lock:
            self._timers[worker] = timer
            if worker.device.card:
                timer.start()

    def take(self, device: Device, module: str) -> Worker | None:
        with self._lock:
            worker = next(
                (w for w in self._timers if (w.device, w.module) == (device, module)), None
            )
            if worker:
                self._timers.pop(worker).cancel()
            return worker

    def _expire(self, worker: Worker) -> None:
        with self._lock:
            # A timer may fire just as its worker is taken, and put back with another.
            if self._timers.get(worker) is threading.current_thread():
                del self._timers[worker]
                worker.retire()

    def close(self) -> None:
        with self._lock:
            while self._timers:
                worker, timer = self._timers.popitem()
                timer.cancel()
                worker.retire()
