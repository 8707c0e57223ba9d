"""What a card did during one step."""

from typing import TYPE_CHECKING

from farm.runs.results import GpuUse

if TYPE_CHECKING:
    from farm.execution.devices.nvml import Card

_XID_DELAY_MS = 200  # an Xid may come a moment after the failure that it explains


class Watch:
    """Memory counts from the step's start, so a worker's context is no part of a job's peak."""

    def __init__(self, card: "Card", pid: int, limit: int | None, alone: bool) -> None:
        self._card, self._pid, self._limit, self._alone = card, pid, limit, alone
        self._first_xid = len(card.xids)
        self._before = card.memory()
        self._process_before = card.process_bytes(pid) or 0
        self._process_peak: int | None = None
        self._device_peak: int | None = None
        self._temperature: int | None = None
        self._throttles: set[str] | None = None

    def sample(self) -> str | None:
        """Returns words for the limit, if the step is past it."""
        if (used := self._card.process_bytes(self._pid)) is not None:
            self._process_peak = max(self._process_peak or 0, used - self._process_before)
        elif self._before and (now := self._card.memory()) and now[0] > self._before[0]:
            self._device_peak = max(self._device_peak or 0, now[0] - self._before[0])
        if (degrees := self._card.temperature()) is not None:
            self._temperature = max(self._temperature or 0, degrees)
        if (throttles := self._card.throttles()) is not None:
            self._throttles = (self._throttles or set()) | throttles
        # The whole device's rise is only this step's if no other step shares the card.
        peak = self._process_peak or (self._device_peak if self._alone else None)
        if self._limit and peak and peak > self._limit:
            return f"took more than {self._limit >> 20} MiB of GPU memory"
        return None

    def finish(self, failed: bool) -> GpuUse:
        self._card.check(_XID_DELAY_MS if failed else 0)
        xids = tuple(self._card.xids[self._first_xid :])
        self._card.note_job(failed, xids)
        is_own = self._process_peak is not None
        return GpuUse(
            uuid=self._card.uuid,
            name=self._card.name,
            peak_bytes=self._process_peak if is_own else self._device_peak,
            scope="process" if is_own else "device" if self._device_peak else None,
            xids=xids if xids or self._card.reports_xids else None,
            temperature=self._temperature,
            throttled=None if self._throttles is None else tuple(sorted(self._throttles)),
        )
