"""This host's devices of each kind, looked for when first asked about."""

import threading
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from farm import targets
from farm.support import machine
from farm.support.exits import NoAnswer
from farm.targets import CPU, DeviceKind
from farm_runners.protocol.outcomes import Outcome, Stop

if TYPE_CHECKING:
    from farm.execution.devices.nvml import Card, NvmlDriver


@dataclass(frozen=True)
class FoundDevice:
    kind: str
    uuid: str
    name: str
    card: "Card | None"  # if NVML knows it, whichever driver it is used through
    is_software: bool = False

    @property
    def label(self) -> str:
        """As results name it: `cuda: NVIDIA H100`."""
        return self.description if self.name == self.kind else f"{self.kind}: {self.description}"

    @property
    def description(self) -> str:
        if self.is_software and "software" not in self.name:
            return f"{self.name} [software]"
        return self.name

    @property
    def fault(self) -> str | None:
        return self.card.fault if self.card else None


class Inventory:
    def __init__(
        self, kinds: Callable[[], dict[str, DeviceKind]], host: Callable[[], targets.Host]
    ) -> None:
        self._kinds, self._host = kinds, host
        self._lock = threading.Lock()
        self._known: dict[str, DeviceKind] = {}
        self._found: dict[str, list[FoundDevice]] = {}
        self._troubles: dict[str, Outcome] = {}

    @cached_property
    def driver(self) -> "NvmlDriver":
        from farm.execution.devices.nvml import shared_driver

        return shared_driver()

    def kind(self, name: str) -> DeviceKind:
        if name not in self._known:
            self._known = self._kinds()
        return self._known[name]

    def of(self, kind: str) -> list[FoundDevice]:
        """Quarantined ones too: a host whose cards are all sick is not a host without any."""
        with self._lock if kind not in self._found else nullcontext():
            if kind not in self._found:
                try:
                    self._found[kind] = self._find(self.kind(kind))
                except Stop as stop:
                    self._troubles[kind], self._found[kind] = stop.outcome, []
            return self._found[kind]

    def trouble(self, kind: str) -> Outcome | None:
        """Why there is none, if that is something other than their absence."""
        self.of(kind)
        return self._troubles.get(kind)

    def _find(self, kind: DeviceKind) -> list[FoundDevice]:
        found = kind.find(self._host())
        cards = {_digits(card.uuid): card for card in self.driver.cards}
        hidden = set(map(_digits, self.driver.hidden))
        devices = {}
        for device in (device for device in found if _digits(device.id) not in hidden):
            card = cards.get(_digits(device.id))
            uuid = card.uuid if card else device.id
            devices[uuid] = FoundDevice(kind.name, uuid, device.name, card, device.is_software)
        return list(devices.values())

    def describe(self, kinds: Iterable[str]) -> list[str]:
        found = [device for kind in sorted(set(kinds) - {CPU.name}) for device in self.of(kind)]
        return [cpu_label(), *(f"{device.label} ({device.uuid})" for device in found)]

    def require(self, kinds: Iterable[str]) -> None:
        for kind in map(self.kind, kinds):
            if all(device.fault for device in self.of(kind.name)):
                faults = "; ".join(
                    f"{device.uuid}: {device.fault}" for device in self.of(kind.name)
                )
                trouble = self.trouble(kind.name)
                why = faults or (trouble and trouble.message) or kind.why_none(self._host())
                raise NoAnswer(
                    f"{kind.title} is required, and there is no usable {kind.noun} ({why})"
                )


def cpu_label() -> str:
    return f"cpu: {machine.cpu()[0]}"


def _digits(uuid: str) -> str:
    """Drivers write one UUID with or without its dashes, and with or without `GPU-`."""
    return uuid.removeprefix("GPU-").replace("-", "")
