"""GPUs as NVML sees them. It only ever reads, and any reading may be missing."""

import os
import threading
from functools import cache
from typing import Any

import pynvml

from farm.execution.devices import xids

_LOST = (pynvml.NVML_ERROR_GPU_IS_LOST, pynvml.NVML_ERROR_RESET_REQUIRED)
_THROTTLES = {
    0x4: "power cap",
    0x8: "slowdown",
    0x20: "thermal",
    0x40: "thermal",
    0x80: "power brake",
}
_MOST_UNEXPLAINED_FAILURES = 5
_OF_AN_INSTANCE = {"GetName", "GetMemoryInfo", "GetComputeRunningProcesses"}


class Card:
    """A GPU, or one of its MIG instances, which has its own memory and shares the GPU's health."""

    def __init__(self, handle: Any, uuid: str, whole: Any = None) -> None:
        self.uuid, self._handle, self._whole = uuid, handle, handle if whole is None else whole
        self._lock = threading.RLock()
        self.fault: str | None = None  # why it is quarantined
        self.xids: list[int] = []
        self._unexplained_failures = 0
        self.name: str | None = self._ask("GetName")
        capability = self._ask("GetCudaComputeCapability")
        self.capability: int | None = capability and capability[0] * 10 + capability[1]
        self._ecc_errors = self._uncorrected_errors()
        self._events = _call("nvmlEventSetCreate")
        if self._events is not None:
            self._ask("RegisterEvents", pynvml.nvmlEventTypeXidCriticalError, self._events)
        if (rows := self._ask("GetRemappedRows")) and rows[3]:
            self.fault = "it has failed to remap a row of its memory"
        if self._ask("GetComputeMode") == pynvml.NVML_COMPUTEMODE_PROHIBITED:
            self.fault = "its compute mode prohibits every process"
        if whole is None and _has_mig_on(handle):
            self.fault = "MIG is on, and it has no instance that this user may open"
        self.check()

    def _ask(self, what: str, *arguments: Any) -> Any:
        handle = self._handle if what in _OF_AN_INSTANCE else self._whole
        try:
            return getattr(pynvml, f"nvmlDevice{what}")(handle, *arguments)
        except Exception as error:  # NVML's trouble must never be a job's
            if getattr(error, "value", None) in _LOST:
                self.fault = self.fault or "it is lost to the driver"
            return None

    def _uncorrected_errors(self) -> int | None:
        kind = pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED
        count: int | None = self._ask("GetTotalEccErrors", kind, pynvml.NVML_VOLATILE_ECC)
        return count

    def check(self, wait_ms: int = 0) -> None:
        """Take in new Xids, and quarantine the card if it shows a fault of its own."""
        with self._lock:
            for _ in range(1000 if self._events is not None else 0):
                if (event := _call("nvmlEventSetWait", self._events, wait_ms)) is None:
                    break
                self.xids.append(int(event.eventData))
                wait_ms = 0
            if fatal := xids.FATAL.intersection(self.xids):
                self.fault = self.fault or f"it reported Xid {min(fatal)}"
            self.memory()  # which finds out a lost card
            errors = self._uncorrected_errors()
            if errors is not None and self._ecc_errors is not None and errors > self._ecc_errors:
                self.fault = self.fault or "its count of uncorrected ECC errors rose"

    def note_job(self, failed: bool, seen: tuple[int, ...]) -> None:
        """A card under which job after job fails, with Xids that no program explains, is sick."""
        with self._lock:
            if not failed:
                self._unexplained_failures = 0
            elif xid := xids.unexplained(seen):
                self._unexplained_failures += 1
                if self._unexplained_failures >= _MOST_UNEXPLAINED_FAILURES:
                    self.fault = self.fault or f"job after job failed on it with Xid {xid}"

    @property
    def is_exclusive(self) -> bool:
        """Whether it admits one process at a time."""
        return bool(self._ask("GetComputeMode") == pynvml.NVML_COMPUTEMODE_EXCLUSIVE_PROCESS)

    @property
    def reports_xids(self) -> bool:
        supported = self._ask("GetSupportedEventTypes") or 0
        return self._events is not None and bool(supported & pynvml.nvmlEventTypeXidCriticalError)

    def memory(self) -> tuple[int, int] | None:
        """Used and total bytes."""
        info = self._ask("GetMemoryInfo")
        return None if info is None else (info.used, info.total)

    def process_bytes(self, pid: int) -> int | None:
        # In a container, a driver may report the host's pids, or no sizes.
        processes = self._ask("GetComputeRunningProcesses") or []
        return next((p.usedGpuMemory for p in processes if p.pid == pid and p.usedGpuMemory), None)

    def temperature(self) -> int | None:
        sensor = pynvml.NVML_TEMPERATURE_GPU
        degrees: int | None = self._ask("GetTemperatureV", sensor)
        return degrees or self._ask("GetTemperature", sensor) or None

    def throttles(self) -> set[str] | None:
        bits = self._ask("GetCurrentClocksEventReasons")
        if bits is None and (bits := self._ask("GetCurrentClocksThrottleReasons")) is None:
            return None
        return {reason for bit, reason in _THROTTLES.items() if bits & bit}


class NvmlDriver:
    """`cards` are those within the user's CUDA_VISIBLE_DEVICES, which NVML itself ignores."""

    def __init__(self) -> None:
        troubles: list[str] = []
        try:
            pynvml.nvmlInit()
        except pynvml.NVMLError as error:
            troubles.append(f"NVML: {error}")
        self.version: str | None = _call("nvmlSystemGetDriverVersion")
        uuids: list[str | None] = []
        cards: dict[str, list[Card]] = {}  # by each UUID that names them
        for index in range(_call("nvmlDeviceGetCount") or 0):
            try:
                handle = pynvml.nvmlDeviceGetHandleByIndex(index)
                uuids.append(uuid := pynvml.nvmlDeviceGetUUID(handle))
            except Exception as error:
                uuids.append(None)
                troubles.append(f"NVML cannot open GPU {index}: {error}")
                continue
            instances = _mig_instances(handle)
            cards |= {instance.uuid: [instance] for instance in instances}
            cards[uuid] = instances or [Card(handle, uuid)]
        mask = os.environ.get("CUDA_VISIBLE_DEVICES")
        visible = _visible(uuids, list(cards), mask)
        self.hidden: list[str] = [uuid for uuid in uuids if uuid and uuid not in visible]
        self.cards = list(dict.fromkeys(card for uuid in visible for card in cards[uuid]))
        if not self.cards and self.hidden:
            troubles.append(f"CUDA_VISIBLE_DEVICES={mask} names no GPU or MIG instance here")
        self.trouble = "; ".join(troubles) or None


@cache
def shared_driver() -> NvmlDriver:
    """One for the process, so that a quarantine lasts for as long as a cluster's worker does."""
    return NvmlDriver()


def _call(function: str, *arguments: Any) -> Any:
    try:
        return getattr(pynvml, function)(*arguments)
    except Exception:
        return None


def _has_mig_on(handle: Any) -> bool:
    modes = _call("nvmlDeviceGetMigMode", handle)
    return bool(modes and modes[0] == pynvml.NVML_DEVICE_MIG_ENABLE)


def _mig_instances(whole: Any) -> list[Card]:
    count = _has_mig_on(whole) and _call("nvmlDeviceGetMaxMigDeviceCount", whole)
    handles = (_call("nvmlDeviceGetMigDeviceHandleByIndex", whole, at) for at in range(count or 0))
    return [
        Card(handle, uuid, whole)
        for handle in handles
        if handle is not None and (uuid := _call("nvmlDeviceGetUUID", handle))
    ]


def _visible(by_index: list[str | None], uuids: list[str], mask: str | None) -> list[str]:
    """As CUDA reads the mask: indices or UUID prefixes, up to the first that is no good."""
    if mask is None:
        return list(filter(None, by_index))
    chosen: list[str | None] = []
    for entry in (entry.strip() for entry in mask.split(",")):
        if entry.isdecimal():
            found = by_index[int(entry) : int(entry) + 1]
        else:
            found = [u for u in uuids if entry[:4] in ("GPU-", "MIG-") and u.startswith(entry)]
        if len(found) != 1 or (found[0] and found[0] in chosen):
            break
        chosen += found
    return list(filter(None, chosen))
