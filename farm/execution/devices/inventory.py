"""The CUDA and Vulkan devices of this host, looked for when first asked about."""

import re
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from farm.execution.devices.nvml import Card, Driver

_SOFTWARE = re.compile(r"llvmpipe|lavapipe|swiftshader", re.IGNORECASE)


@dataclass(frozen=True)
class Device:
    kind: str
    uuid: str
    name: str
    card: "Card | None"  # a Vulkan device has one too, if it is an NVIDIA GPU

    @property
    def is_software(self) -> bool:
        return bool(_SOFTWARE.search(self.name))

    @property
    def label(self) -> str:
        return f"{self.kind}: {self.name}" + (" [software]" if self.is_software else "")

    @property
    def fault(self) -> str | None:
        return self.card.fault if self.card else None


class Inventory:
    def __init__(self, list_vulkan: Callable[[], list[dict[str, Any]]]) -> None:
        self._list_vulkan = list_vulkan
        self._lock = threading.Lock()
        self._found: dict[str, list[Device]] = {}

    @cached_property
    def driver(self) -> "Driver":
        from farm.execution.devices.nvml import shared_driver

        return shared_driver()

    def of(self, kind: str) -> list[Device]:
        """Quarantined ones too: a host whose cards are all sick is not a host without any."""
        with self._lock:
            if kind not in self._found:
                finders = {"cuda": self._cuda, "vulkan": self._vulkan, "cuda-sim": self._software}
                self._found[kind] = finders[kind]()
            return self._found[kind]

    def _cuda(self) -> list[Device]:
        return [Device("cuda", card.uuid, card.name or "GPU", card) for card in self.driver.cards]

    def _software(self) -> list[Device]:
        return [Device("cuda-sim", "software", "software CUDA device", None)]

    def _vulkan(self) -> list[Device]:
        cards = {_bare(card.uuid): card for card in self.driver.cards}
        devices = {}
        for entry in self._list_vulkan():
            if (bare := _bare(entry["path"])) not in map(_bare, self.driver.hidden):
                card = cards.get(bare)
                name = re.sub(r"^(llvmpipe \(.*?\)) .*", r"\1", entry["name"])
                devices[bare] = Device("vulkan", card.uuid if card else f"GPU-{bare}", name, card)
        return [d for d in devices.values() if not d.is_software] or list(devices.values())


def _bare(uuid: str) -> str:
    """IREE writes a UUID with dashes up to 3.11, and as `GPU-` and bare digits from 3.12 on."""
    return uuid.removeprefix("GPU-").replace("-", "")
