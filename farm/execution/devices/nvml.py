"""Reads the state of GPUs through NVML. It changes nothing, and any reading may be missing."""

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
_MOST_EVENTS_PER_CHECK = 1000
# The queries that go to a MIG instance. All others go to its whole GPU.
_INSTANCE_QUERIES = {"GetName", "GetMemoryInfo", "GetComputeRunningProcesses"}


class Card:
    """A GPU, or one of its MIG instances, which has its own memory and shares the GPU's health."""

    def __init__(self, handle: Any, uuid: str, whole: Any = None) -> None:
        self.uuid = uuid
        self._handle = handle
        self._whole = handle if whole is None else whole
        self._lock = threading.RLock()
        self.fault: str | None = None  # why it is quarantined
        self.xids: list[int] = []
        self._unexplained_failures = 0
        self.name: str | None = self._ask("GetName")
        self.capability: int | None = None
        if capability := self._ask("GetCudaComputeCapability"):
            self.capability = capability[0] * 10 + capability[1]
        self.arch = f"sm_{self.capability}" if self.capability else ""
        self._ecc_errors = self._uncorrected_errors()
        self._events = _call("nvmlEventSetCreate")
        if self._events is not None:
            self._ask("RegisterEvents", pynvml.nvmlEventTypeXidCriticalError, self._events)
        remapped_rows = self._ask("GetRemappedRows")
        if remapped_rows and remapped_rows[3]:
            self.fault = "it has failed to remap a row of its memory"
        if self._ask("GetComputeMode") == pynvml.NVML_COMPUTEMODE_PROHIBITED:
            self.fault = "its compute mode prohibits every process"
        if whole is None and _has_mig_on(handle):
            self.fault = "MIG is on, and it has no instance that this user may open"
        self.check()

    def _ask(self, what: str, *arguments: Any) -> Any:
        """Call NVML's `nvmlDevice<what>` on this card. Return None if that fails."""
        handle = self._handle if what in _INSTANCE_QUERIES else self._whole
        try:
            return getattr(pynvml, f"nvmlDevice{what}")(handle, *arguments)
        except Exception as error:  # an NVML error must never fail a job
            if getattr(error, "value", None) in _LOST:
                self.fault = self.fault or "it is lost to the driver"
            return None

    def _uncorrected_errors(self) -> int | None:
        kind = pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED
        count: int | None = self._ask("GetTotalEccErrors", kind, pynvml.NVML_VOLATILE_ECC)
        return count

    def check(self, wait_ms: int = 0) -> None:
        """Collect new Xids, and quarantine the card if it shows a fault of its own."""
        with self._lock:
            self._collect_xids(wait_ms)
            if fatal := xids.FATAL.intersection(self.xids):
                self.fault = self.fault or f"it reported Xid {min(fatal)}"
            self.memory()  # any query detects a lost card
            errors = self._uncorrected_errors()
            if errors is not None and self._ecc_errors is not None and errors > self._ecc_errors:
                self.fault = self.fault or "its count of uncorrected ECC errors rose"

    def _collect_xids(self, wait_ms: int) -> None:
        if self._events is None:
            return
        for _ in range(_MOST_EVENTS_PER_CHECK):
            event = _call("nvmlEventSetWait", self._events, wait_ms)
            if event is None:
                break
            self.xids.append(int(event.eventData))
            wait_ms = 0

    def note_job(self, failed: bool, seen: tuple[int, ...]) -> None:
        """Count a job, and quarantine the card if job after job fails with unexplained Xids."""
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
        """Return the used and total bytes of the card's memory."""
        info = self._ask("GetMemoryInfo")
        return None if info is None else (info.used, info.total)

    def process_bytes(self, pid: int) -> int | None:
        # In a container, a driver may report the host's pids, or no sizes.
        processes = self._ask("GetComputeRunningProcesses") or []
        for process in processes:
            if process.pid == pid and process.usedGpuMemory:
                used: int = process.usedGpuMemory
                return used
        return None

    def temperature(self) -> int | None:
        sensor = pynvml.NVML_TEMPERATURE_GPU
        degrees: int | None = self._ask("GetTemperatureV", sensor)
        return degrees or self._ask("GetTemperature", sensor) or None

    def throttles(self) -> set[str] | None:
        bits = self._ask("GetCurrentClocksEventReasons")
        if bits is None:
            bits = self._ask("GetCurrentClocksThrottleReasons")  # the query's older name
        if bits is None:
            return None
        return {reason for bit, reason in _THROTTLES.items() if bits & bit}


class NvmlDriver:
    """The NVIDIA driver and its GPUs.

    `cards` are those within the user's CUDA_VISIBLE_DEVICES, which NVML itself ignores.
    """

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
                uuid = pynvml.nvmlDeviceGetUUID(handle)
            except Exception as error:
                uuids.append(None)
                troubles.append(f"NVML cannot open GPU {index}: {error}")
                continue
            uuids.append(uuid)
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
    """Return the process's one driver, so that a quarantine lasts as long as a cluster worker."""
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
    if not _has_mig_on(whole):
        return []
    instances = []
    for index in range(_call("nvmlDeviceGetMaxMigDeviceCount", whole) or 0):
        handle = _call("nvmlDeviceGetMigDeviceHandleByIndex", whole, index)
        if handle is None:
            continue
        if uuid := _call("nvmlDeviceGetUUID", handle):
            instances.append(Card(handle, uuid, whole))
    return instances


def _visible(by_index: list[str | None], uuids: list[str], mask: str | None) -> list[str]:
    """Return the UUIDs that a CUDA_VISIBLE_DEVICES mask selects.

    Like CUDA, it reads indices or UUID prefixes, and stops at the first invalid one.
    """
    if mask is None:
        return list(filter(None, by_index))
    chosen: list[str | None] = []
    for entry in map(str.strip, mask.split(",")):
        if entry.isdecimal():
            found = by_index[int(entry) : int(entry) + 1]
        elif entry.startswith(("GPU-", "MIG-")):
            found = [uuid for uuid in uuids if uuid.startswith(entry)]
        else:
            break
        if len(found) != 1 or (found[0] and found[0] in chosen):
            break
        chosen += found
    return list(filter(None, chosen))
