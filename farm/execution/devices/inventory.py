"""Finds this host's devices of each kind, on first use."""

import threading
from collections.abc import Callable, Iterable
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
    """A device of this host."""

    kind: str
    uuid: str
    name: str
    card: "Card | None"  # if NVML knows it, whichever driver it is used through
    is_software: bool = False
    arch: str = ""

    @property
    def label(self) -> str:
        """The device's name in results, such as `cuda: NVIDIA H100`."""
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
    """This host's devices, cached by kind."""

    def __init__(
        self, kinds: Callable[[], dict[str, DeviceKind]], host: Callable[[], targets.Host]
    ) -> None:
        self._kinds = kinds
        self._host = host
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
        """Return the devices of a kind, including quarantined ones.

        A host whose cards are all faulty must not look like a host without any.
        """
        if kind in self._found:
            return self._found[kind]
        with self._lock:
            if kind not in self._found:  # another thread may have looked meanwhile
                try:
                    self._found[kind] = self._find(self.kind(kind))
                except Stop as stop:
                    self._troubles[kind] = stop.outcome
                    self._found[kind] = []
            return self._found[kind]

    def trouble(self, kind: str) -> Outcome | None:
        """Return the outcome that stopped the search for devices of a kind, if one did."""
        self.of(kind)
        return self._troubles.get(kind)

    def _find(self, kind: DeviceKind) -> list[FoundDevice]:
        found = kind.find(self._host())
        cards = {_digits(card.uuid): card for card in self.driver.cards}
        hidden = set(map(_digits, self.driver.hidden))
        devices = {}
        for device in found:
            if _digits(device.id) in hidden:
                continue
            card = cards.get(_digits(device.id))
            uuid = card.uuid if card else device.id
            devices[uuid] = FoundDevice(
                kind.name, uuid, device.name, card, device.is_software, device.arch
            )
        return list(devices.values())

    def describe(self, kinds: Iterable[str]) -> list[str]:
        found = [device for kind in sorted(set(kinds) - {CPU.name}) for device in self.of(kind)]
        return [cpu_label(), *(f"{device.label} ({device.uuid})" for device in found)]

    def require(self, kinds: Iterable[str]) -> None:
        """Raise NoAnswer unless there is a healthy device of each kind."""
        for kind in map(self.kind, kinds):
            if all(device.fault for device in self.of(kind.name)):
                why = self._why_unusable(kind)
                raise NoAnswer(
                    f"{kind.title} is required, and there is no usable {kind.noun} ({why})"
                )

    def _why_unusable(self, kind: DeviceKind) -> str:
        if devices := self.of(kind.name):
            return "; ".join(f"{device.uuid}: {device.fault}" for device in devices)
        trouble = self.trouble(kind.name)
        if trouble and trouble.message:
            return trouble.message
        return kind.why_none(self._host())


def cpu_label() -> str:
    return f"cpu: {machine.cpu()[0]}"


def _digits(uuid: str) -> str:
    """Return a UUID without its dashes and `GPU-` prefix, which only some drivers write."""
    return uuid.removeprefix("GPU-").replace("-", "")
