"""Leases devices through one file lock for each slot.

The locks work across threads and processes, and are released when their holder dies.
"""

import fcntl
import os
import stat
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from farm.execution.isolation.templates import Cancelled

_POLL_SECONDS = 0.02
_SHARED = 0o777 | stat.S_ISVTX


class Leases:
    """The lock files in one folder, for devices that each have `slots` slots."""

    def __init__(self, folder: Path, slots: int, cancelled: threading.Event) -> None:
        self._folder = folder
        self._slots = slots
        self._cancelled = cancelled

    @contextmanager
    def take(
        self, usable: Callable[[], Sequence[str]], alone: bool = False
    ) -> Iterator[tuple[str, int] | None]:
        """Wait for a slot of any device that is `usable`, or for all its slots if `alone`.

        Yield the device and the slot, or None once no device is usable.
        """
        self._make_folder()
        with ExitStack() as held:
            while devices := usable():
                if taken := self._try_any(held, devices, 1 if alone else self._slots):
                    if alone:
                        # Always in this order, so two that want a whole device cannot deadlock.
                        for slot in range(1, self._slots):
                            self._wait_for(held, taken[0], slot)
                    yield taken
                    return
                self._pause()
            yield None

    @contextmanager
    def take_several(self, usable: Callable[[], Sequence[str]], count: int) -> Iterator[list[str]]:
        """Wait for `count` whole devices, and yield them. Yield none once too few are usable."""
        self._make_folder()
        with ExitStack() as held:
            # One job gathers devices at a time, so that no two can each hold some and wait.
            with ExitStack() as turn:
                self._wait_for(turn, "gathering", 0)
                taken: list[str] = []

                def others() -> list[str]:
                    rest = [device for device in usable() if device not in taken]
                    return rest if len(taken) + len(rest) >= count else []

                while len(taken) < count:
                    lease = held.enter_context(self.take(others, alone=True))
                    if not lease:
                        break
                    taken.append(lease[0])
            yield taken if len(taken) == count else []

    def _make_folder(self) -> None:
        """Create a sticky folder, where every user may add locks and none may remove another's."""
        self._folder.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            self._folder.mkdir()
            self._folder.chmod(_SHARED)
        # A folder that was there already is not opened up, and nor is whatever a link leads to.
        status = self._folder.lstat()
        is_open = stat.S_ISDIR(status.st_mode) and status.st_mode & stat.S_IWOTH
        if is_open and status.st_uid == os.getuid():
            self._folder.chmod(stat.S_IMODE(status.st_mode) | stat.S_ISVTX)

    def _try_any(
        self, held: ExitStack, devices: Sequence[str], slots: int
    ) -> tuple[str, int] | None:
        """Lock the lowest free slot of any device, and return the device and the slot."""
        for slot in range(slots):
            for device in devices:
                if self._try(held, device, slot):
                    return device, slot
        return None

    def _wait_for(self, held: ExitStack, device: str, slot: int) -> None:
        while not self._try(held, device, slot):
            self._pause()

    def _try(self, held: ExitStack, device: str, slot: int) -> bool:
        """Lock a slot until `held` closes, if it is free, and return whether it was."""
        descriptor = _open_lock(self._folder / f"{device}.{slot}.lock")
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return False
        held.callback(os.close, descriptor)
        return True

    def _pause(self) -> None:
        if self._cancelled.wait(_POLL_SECONDS):
            raise Cancelled


def _open_lock(path: Path) -> int:
    """Open a lock's file to read, since it may be another user's. A link is never followed."""
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    try:
        descriptor = os.open(path, flags | os.O_CREAT | os.O_EXCL, 0o644)
    except FileExistsError:  # in a sticky folder, Linux may refuse O_CREAT on another user's file
        return os.open(path, flags)
    os.fchmod(descriptor, 0o644)  # whatever the umask
    return descriptor
