"""Answers what targets ask of this host. See `farm.targets.Host`."""

import os
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name

from farm.config import BUILT
from farm.execution.devices.inventory import Inventory
from farm.execution.executor import Executor
from farm.support.files import mark
from farm.support.text import for_log
from farm.targets import Device
from farm.targets.registry import known_tools
from farm_runners.protocol.actions import Step
from farm_runners.protocol.outcomes import Outcome


class HostView:
    """This host under one toolchain. Planning asks for every job, so the answers are kept."""

    def __init__(
        self,
        executor: Executor,
        inventory: Inventory,
        toolchain: str | None,
        cuda_arch: str | None,
        cache: Path,
    ) -> None:
        self._executor, self._inventory, self._cache = executor, inventory, cache
        self._name, self._toolchain = toolchain, executor.toolchains[toolchain]
        self.cuda_arch = cuda_arch
        self._lock = threading.Lock()
        self._probed: dict[str, Outcome] = {}
        self._found: dict[str, str | None] = {}
        self._told: set[str] = set()

    def nvidia_gpus(self) -> list[Device]:
        cards = self._inventory.driver.cards
        return [
            Device(card.uuid, card.name or "GPU", capability=card.capability, arch=card.arch)
            for card in cards
        ]

    def nvidia_driver(self) -> str | None:
        return self._inventory.driver.version

    def nvidia_trouble(self) -> str | None:
        return self._inventory.driver.trouble

    def version(self, package: str) -> str | None:
        return self._toolchain.version(package)

    def requirements(self, package: str) -> list[str]:
        found = self._toolchain.distributions.get(canonicalize_name(package))
        if not found:
            return []
        return found.requires or []

    def find(self, tool: str) -> str | None:
        if tool not in self._found:
            self._found[tool] = self._toolchain.find(tool)
        return self._found[tool]

    def chosen_tools(self) -> dict[str, str]:
        laid_over = {
            name: binary
            for name, binary in self.installed_tools().items()
            if self._toolchain.overlay and Path(binary).is_relative_to(self._toolchain.overlay)
        }
        return laid_over | self._toolchain.tools

    def installed_tools(self) -> dict[str, str]:
        packaged = [tool for tool in known_tools().values() if self._toolchain.has(tool.package)]
        return {tool.name: binary for tool in packaged if (binary := self.find(tool.name))}

    def probe(self, step: Step, files: Mapping[str, str] | None = None) -> Outcome:
        key = repr([step, files])
        with self._lock:
            if key not in self._probed:
                self._probed[key] = self._executor.call(replace(step, toolchain=self._name), files)
            return self._probed[key]

    def cache_folder(self, name: str) -> Path:
        with suppress(OSError):
            folder = self._cache / BUILT / name
            if not folder.exists():
                mark(folder)
            if os.access(folder, os.W_OK):
                return folder
        folder = self._executor.scratch / name
        folder.mkdir(exist_ok=True)
        return folder

    def notice(self, text: str) -> None:
        with self._lock:
            if text not in self._told:
                self._told.add(text)
                print(for_log(f"farm: {text}"), file=sys.stderr)
