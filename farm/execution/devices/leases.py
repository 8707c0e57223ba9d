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
        self._make_folder()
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

    @contextmanager
    def take_several(self, usable: Callable[[], Sequence[str]], count: int) -> Iterator[list[str]]:
        """Wait for `count` whole devices. Gives none once too few are usable."""
        self._make_folder()
        with ExitStack() as held:
            # One job gathers devices at a time, so that no two can each hold some and wait.
            with ExitStack() as turn:
                while not self._try(turn, "gathering", 0):
                    self._pause()
                taken: list[str] = []

                def others() -> list[str]:
                    rest = [device for device in usable() if device not in taken]
                    return rest if len(taken) + len(rest) >= count else []

                while len(taken) < count and (lease := held.enter_context(self.take(others, True))):
                    taken.append(lease[0])
            yield taken if len(taken) == count else []

    def _make_folder(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        with suppress(PermissionError):  # then another user made it, and did this
            os.chmod(self._folder, 0o777)

    def _try(self, held: ExitStack, device: str, slot: int) -> bool:
        from filelock import FileLock, Timeout  # slow to import, and a CPU run needs none

        lock = FileLock(self._folder / f"{device}.{slot}.lock", mode=0o666, timeout=0)
        with suppress(Timeout):
            held.enter_context(lock)
        return lock.is_locked

    def _pause(self) -> None:
        if self._cancelled.wait(_POLL_SECONDS):
            raise Cancelled
