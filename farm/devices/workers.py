"""Device workers: fresh interpreters, each bound to one device, that serve until anything fails."""

import os
from contextlib import ExitStack
from typing import Any

from farm.devices.inventory import Device
from farm.isolation.child import Limits, Log
from farm.isolation.template import launcher
from farm.isolation.templates import Templates
from farm_runners.protocol.steps import Ending, Step

_SECONDS_TO_START = 300


def device_env(kind: str, uuid: str) -> dict[str, str]:
    if kind != "cuda":
        return {"FARM_DEVICE": uuid}
    # `cuda` alone: with `cuda,cpu`, JAX takes the CPU in silence when it cannot have the card.
    return {
        "CUDA_VISIBLE_DEVICES": uuid,
        "JAX_PLATFORMS": "cuda",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    }


class Worker:
    def __init__(self, templates: Templates, device: Device, step: Step) -> None:
        self.env, self.served = step.env, 0
        self._device = device
        self._module = step.call.partition(":")[0]
        self._held = ExitStack()
        self.child = self._held.enter_context(templates.fork("plain", {}))

    def start(self, python: str, memory: int, log: Log) -> Ending:
        """Become a new interpreter and open the device. Neither counts against a step's time."""
        limits = Limits(_SECONDS_TO_START, memory)
        env = self.env | device_env(self._device.kind, self._device.uuid)
        argv = launcher(python, "serving")
        become = {"argv": argv, "worker": True, "cwd": os.getcwd(), "env": env}
        ending = self.child.perform(become, limits, log, stay=True)
        if not self.child.alive:
            return ending
        connect = {"call": f"{self._module}:connect", "args": {"device": self._device.kind}}
        return self.child.perform(connect | {"cwd": "/", "env": {}}, limits, log, stay=True)

    def perform(self, request: dict[str, Any], limits: Limits, log: Log) -> Ending:
        self.served += 1
        return self.child.perform(request, limits, log, stay=True)

    def retire(self) -> None:
        self._held.close()
