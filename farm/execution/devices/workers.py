"""Device workers: fresh interpreters, each bound to one device, that serve until anything fails."""

import os
import signal
import threading
from contextlib import ExitStack, suppress
from dataclasses import replace

from farm.execution.devices.inventory import FoundDevice
from farm.execution.isolation.child import Log, ProcessLimits
from farm.execution.isolation.template import launcher
from farm.execution.isolation.templates import Recipe, Templates
from farm.support import machine
from farm_runners.protocol import poison
from farm_runners.protocol.messages import CallRequest, Ending, ExecRequest, Request
from farm_runners.protocol.processes import private_bytes

_SECONDS_TO_START = 300
_IDLE_SECONDS = 5
_MOST_KEPT_BYTES = 1 << 30  # of a card's memory, beyond what the worker started with


class Worker:
    """A process that keeps a device open, and runs steps on it."""

    def __init__(
        self,
        templates: Templates,
        recipe: Recipe,
        device: FoundDevice,
        module: str,
        env: dict[str, str],
    ) -> None:
        self.recipe = recipe
        self.device = device
        self.module = module
        self.env = env
        self._card_bytes_at_start = 0
        self._held = ExitStack()
        self.child = self._held.enter_context(templates.fork(recipe))

    def start(self, log: Log) -> Ending:
        """Exec a new interpreter and open the device. Neither counts against a step's limits."""
        limits = ProcessLimits(_SECONDS_TO_START, machine.memory())
        argv = launcher(self.recipe.python, "process.serving")
        become = ExecRequest(os.getcwd(), poison.ENV | self.env, argv, serves=True)
        ending = self.child.perform(become, limits, log, stay=True)
        if not self.child.alive:
            return ending
        connect = CallRequest("/", {}, f"{self.module}:connect", {"device": self.device.kind})
        ending = self.child.perform(connect, limits, log, stay=True)
        self._card_bytes_at_start = self._card_bytes()
        return ending

    def perform(self, request: Request, limits: ProcessLimits, log: Log) -> Ending:
        # CUDA's libraries map gigabytes, which are neither the job's doing nor a cost to the host.
        before = private_bytes(self.child.pid)
        limits = replace(limits, memory_of=lambda pid: private_bytes(pid) - before)
        return self.child.perform(request, limits, log, stay=True)

    @property
    def is_bloated(self) -> bool:
        """Whether it holds too much of the card's memory to be kept for another job."""
        return self._card_bytes() - self._card_bytes_at_start > _MOST_KEPT_BYTES

    def _card_bytes(self) -> int:
        card = self.device.card
        if not card:
            return 0
        return card.process_bytes(self.child.pid) or 0

    def set_paused(self, is_paused: bool) -> None:
        """Stop or continue the process, if its device is a software one."""
        # A software driver's threads spin as they wait, which would take a core from the run.
        if self.device.is_software and self.child.alive:
            with suppress(ProcessLookupError):
                os.kill(self.child.pid, signal.SIGSTOP if is_paused else signal.SIGCONT)

    def retire(self) -> None:
        self._held.close()


class IdleWorkers:
    """The workers that are between jobs. One that idles on a card retires, to free its memory."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._timers: dict[Worker, threading.Timer] = {}

    def put(self, worker: Worker) -> None:
        timer = threading.Timer(_IDLE_SECONDS, self._expire, [worker])
        timer.daemon = True
        worker.set_paused(True)
        with self._lock:
            self._timers[worker] = timer
            if worker.device.card:
                timer.start()

    def take(self, device: FoundDevice, module: str) -> Worker | None:
        with self._lock:
            for worker in self._timers:
                if (worker.device, worker.module) == (device, module):
                    self._timers.pop(worker).cancel()
                    worker.set_paused(False)
                    return worker
            return None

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
