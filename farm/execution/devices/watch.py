"""Monitors a card during one step."""

from typing import TYPE_CHECKING, Literal

from farm.runs.results import GpuUse

if TYPE_CHECKING:
    from farm.execution.devices.nvml import Card

_XID_DELAY_MS = 200  # an Xid may come a moment after the failure that it explains


class Watch:
    """A record of a card's memory, temperature, throttling and Xids during one step.

    Memory counts from the step's start, so a worker's context is no part of a job's peak.
    """

    def __init__(self, card: "Card", pid: int, limit: int | None, alone: bool) -> None:
        self._card = card
        self._pid = pid
        self._limit = limit
        self._alone = alone
        self._first_xid = len(card.xids)
        self._before = card.memory()
        self._process_before = card.process_bytes(pid) or 0
        self._process_peak: int | None = None
        self._device_peak: int | None = None
        self._temperature: int | None = None
        self._throttles: set[str] | None = None

    def sample(self) -> str | None:
        """Take a reading, and return a message if the step is past its GPU memory limit."""
        self._sample_memory()
        degrees = self._card.temperature()
        if degrees is not None:
            self._temperature = max(self._temperature or 0, degrees)
        throttles = self._card.throttles()
        if throttles is not None:
            self._throttles = (self._throttles or set()) | throttles
        peak = self._process_peak
        # The whole device's rise is only this step's if no other step shares the card.
        if not peak and self._alone:
            peak = self._device_peak
        if self._limit and peak and peak > self._limit:
            return f"took more than {self._limit >> 20} MiB of GPU memory"
        return None

    def _sample_memory(self) -> None:
        """Update the process's peak, or the whole device's if the driver reports no process."""
        used = self._card.process_bytes(self._pid)
        if used is not None:
            self._process_peak = max(self._process_peak or 0, used - self._process_before)
        elif self._before:
            now = self._card.memory()
            if now and now[0] > self._before[0]:
                self._device_peak = max(self._device_peak or 0, now[0] - self._before[0])

    def finish(self, failed: bool) -> GpuUse:
        self._card.check(_XID_DELAY_MS if failed else 0)
        xids = tuple(self._card.xids[self._first_xid :])
        self._card.note_job(failed, xids)
        scope: Literal["process", "device"] | None
        if self._process_peak is not None:
            peak: int | None = self._process_peak
            scope = "process"
        else:
            peak = self._device_peak
            scope = "device" if peak else None
        return GpuUse(
            uuid=self._card.uuid,
            name=self._card.name,
            peak_bytes=peak,
            scope=scope,
            xids=xids if xids or self._card.reports_xids else None,
            temperature=self._temperature,
            throttled=None if self._throttles is None else tuple(sorted(self._throttles)),
        )
