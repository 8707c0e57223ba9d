"""GPUs as NVML sees them. It only ever reads, and any reading may be missing."""

import os
import threading
from typing import Any

import pynvml

from farm.devices import xids

_LOST = (pynvml.NVML_ERROR_GPU_IS_LOST, pynvml.NVML_ERROR_RESET_REQUIRED)
_THROTTLES = {
    0x4: "power cap",
    0x8: "slowdown",
    0x20: "thermal",
    0x40: "thermal",
    0x80: "power brake",
}


class Card:
    def __init__(self, handle: Any, uuid: str) -> None:
        self.uuid, self._handle = uuid, handle
        self._lock = threading.RLock()
        self.fault: str | None = None  # why it is quarantined
        self.xids: list[int] = []
        self.name: str | None = self._ask("GetName")
        whole = self._ask("GetDeviceHandleFromMigDeviceHandle") if uuid[:4] == "MIG-" else handle
        capability = _call("nvmlDeviceGetCudaComputeCapability", whole)
        self.capability: int | None = capability and capability[0] * 10 + capability[1]
        self._ecc_errors = self._uncorrected_errors()
        self._events = _call("nvmlEventSetCreate")
        if self._events is not None:
            self._ask("RegisterEvents", pynvml.nvmlEventTypeXidCriticalError, self._events)
        if (rows := self._ask("GetRemappedRows")) and rows[3]:
            self.fault = "it has failed to remap a row of its memory"
        self.check()

    def _ask(self, what: str, *arguments: Any) -> Any:
        try:
            return getattr(pynvml, f"nvmlDevice{what}")(self._handle, *arguments)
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
            if (xid := xids.against_the_card(self.xids)) is not None:
                self.fault = self.fault or f"it reported Xid {xid}"
            self.memory()  # which finds out a lost card
            errors = self._uncorrected_errors()
            if errors is not None and self._ecc_errors is not None and errors > self._ecc_errors:
                self.fault = self.fault or "its count of uncorrected ECC errors rose"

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


class Driver:
    """`cards` are those within the user's CUDA_VISIBLE_DEVICES, which NVML itself ignores."""

    def __init__(self) -> None:
        self.trouble: str | None = None
        try:
            pynvml.nvmlInit()
        except pynvml.NVMLError as error:
            self.trouble = f"NVML: {error}"
        self.version: str | None = _call("nvmlSystemGetDriverVersion")
        count = _call("nvmlDeviceGetCount") or 0
        handles = [_call("nvmlDeviceGetHandleByIndex", index) for index in range(count)]
        uuids = [None if h is None else _call("nvmlDeviceGetUUID", h) for h in handles]
        visible = _visible(uuids, os.environ.get("CUDA_VISIBLE_DEVICES"))
        self.hidden: list[str] = [uuid for uuid in uuids if uuid and uuid not in visible]
        by_uuid = dict(zip(uuids, handles, strict=True))
        by_uuid |= {u: _call("nvmlDeviceGetHandleByUUID", u) for u in visible if u not in by_uuid}
        self.cards = [Card(by_uuid[uuid], uuid) for uuid in visible if by_uuid[uuid] is not None]
        if not self.cards and self.hidden:
            self.trouble = "CUDA_VISIBLE_DEVICES hides every GPU"


def _call(function: str, *arguments: Any) -> Any:
    try:
        return getattr(pynvml, function)(*arguments)
    except Exception:
        return None


def _visible(uuids: list[str | None], mask: str | None) -> list[str]:
    """As CUDA reads the mask: indices or UUID prefixes, up to the first that is no good."""
    if mask is None:
        return list(filter(None, uuids))
    chosen: list[str | None] = []
    for entry in (entry.strip() for entry in mask.split(",")):
        if entry.isdecimal():
            found = uuids[int(entry) : int(entry) + 1]
        elif entry.startswith("MIG-"):
            found = [entry]
        else:
            found = [u for u in uuids if u and entry.startswith("GPU-") and u.startswith(entry)]
        if len(found) != 1 or found[0] in chosen:
            break
        chosen += found
    return list(filter(None, chosen))
