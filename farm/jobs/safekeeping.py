"""Keeps a copy of the files that steps share, and puts back any that a later step has damaged."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from tempfile import SpooledTemporaryFile

from farm_runners.protocol.actions import files_at, make_way

_IN_MEMORY = 4 << 20
_BLOCK = 1 << 20


@dataclass(frozen=True)
class _Copy:
    offset: int
    size: int
    mode: int


class Safekeeping:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # It has no name, so no step can reach it.
        self._store = SpooledTemporaryFile(_IN_MEMORY, dir=str(folder.parent))  # noqa: SIM115
        self._copies: dict[str, _Copy] = {}
        self._stamps: dict[str, object] = {}
        self._closed_folders: set[str] = set()

    def keep(self, names: Iterable[str], closed: bool = False) -> None:
        """Copy these files or folders. `restore` also removes what is added to a `closed` one."""
        for name in names:
            if closed and name.endswith("/"):
                inner = (path.name for path in (self._folder / name).glob("*/"))
                self._closed_folders |= {name, *(f"{name}{part}/" for part in inner)}
            for path in files_at(self._folder / name):
                self._keep(str(path).removeprefix(f"{self._folder}/"), path)

    def forget(self, names: Iterable[str]) -> None:
        """Drop the copies of files that their step is about to write again."""
        starts = tuple(names)
        self._copies = {name: c for name, c in self._copies.items() if not name.startswith(starts)}

    def restore(self) -> None:
        for name in self._copies:
            if self._stamp(name) != self._stamps[name]:
                self._put_back(name)
        for folder in self._closed_folders:
            with suppress(OSError):
                for name in (folder + entry for entry in os.listdir(self._folder / folder)):
                    if name not in self._copies and f"{name}/" not in self._closed_folders:
                        make_way(self._folder, name)

    def close(self) -> None:
        self._store.close()

    def _keep(self, name: str, path: Path) -> None:
        offset, status = self._store.seek(0, os.SEEK_END), path.stat()
        with path.open("rb") as file:
            while block := file.read(_BLOCK):
                self._store.write(block)
        self._copies[name] = _Copy(
            offset, self._store.tell() - offset, stat.S_IMODE(status.st_mode)
        )
        # Through a link, the next step could write to a file that is not ours.
        if status.st_nlink > 1 or self._has_link_in(name):
            self._put_back(name)
        else:
            self._mark(name)

    def _has_link_in(self, name: str) -> bool:
        parts = accumulate(name.split("/"), os.path.join, initial=str(self._folder))
        return any(map(os.path.islink, parts))

    def _put_back(self, name: str) -> None:
        copy, path = self._copies[name], make_way(self._folder, name)
        self._store.seek(copy.offset)
        with path.open("wb") as file:
            for at in range(0, copy.size, _BLOCK):
                file.write(self._store.read(min(_BLOCK, copy.size - at)))
        path.chmod(copy.mode)
        self._mark(name)

    def _mark(self, name: str) -> None:
        """Note the file's stamp, by which a later change to it is seen."""
        # The clock of files ticks slowly, so a write just after this one could leave no trace.
        path = f"{self._folder}/{name}"
        earlier = os.stat(path).st_mtime - 10
        os.utime(path, (earlier, earlier))
        self._stamps[name] = self._stamp(name)

    def _stamp(self, name: str) -> object:
        with suppress(OSError):
            status = os.lstat(f"{self._folder}/{name}")
            return (
                status.st_ino,
                status.st_size,
                status.st_mode,
                status.st_mtime_ns,
                status.st_ctime_ns,
            )
        return None
