"""One file lock for each slot of a device: shared by threads and processes, freed by death."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from farm.execution.isolation.templates import Cancelled

_POLL_SECONDS = 0.02


class Leases:
    def __init__(self, folder: Path, slots: int, cancelled: threading.Event) -> None:
        self._folder, self._slots, self._cancelled = folder, slots, cancelled

    @contextmanager
    def take(
        self, usable: Callable[[], Sequence[str]], alone: bool = False
    ) -> Iterator[tuple[str, int] | None]:
        """Wait for a slot of any device that is `usable`, or for all its slots if `alone`.

        Gives the device and the slot, or None once no device is usable.
        """
        self._folder.mkdir(parents=True, exist_ok=True)
        with suppress(PermissionError):  # then another user made it, and did this
            os.chmod(self._folder, 0o777)
        with ExitStack() as held:
            while devices := usable():
                slots = [(d, s) for s in range(1 if alone else self._slots) for d in devices]
                if taken := next((slot for slot in slots if self._try(held, *slot)), None):
                    # Always in this order, so two who each want a whole device cannot deadlock.
                    for slot in range(1, self._slots if alone else 1):
                        while not self._try(held, taken[0], slot):
                            self._pause()
                    yield taken
                    return
                self._pause()
            yield None

    def _try(self, held: ExitStack, device: str, slot: int) -> bool:
        from filelock import FileLock, Timeout  # slow to import, and a CPU run needs none

        lock = FileLock(self._folder / f"{device}.{slot}.lock", mode=0o666, timeout=0)
        with suppress(Timeout):
            held.enter_context(lock)
        return lock.is_locked

    def _pause(self) -> None:
        if self._cancelled.wait(_POLL_SECONDS):
            raise Cancelled
