"""The folder of entries. Each is one zip file, named by its key, whose checksums show damage."""

import json
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from farm.support.files import digest, locked, replacing, write_whole

SALT = ".salt"
_NOTE = ".note.json"
_NAME = re.compile(r"(?:[0-9a-f]*-)?[0-9a-f]{64}\.zip")
DAMAGE = (OSError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, KeyError)


@dataclass(frozen=True)
class Note:
    """What an entry holds beside the step's files."""

    cost: dict[str, float] = field(default_factory=dict)
    dependencies: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Entry:
    """An open entry. Damage to a file of it shows once that file is read, by raising DAMAGE."""

    note: Note
    archive: zipfile.ZipFile

    @property
    def names(self) -> list[str]:
        return [name for name in self.archive.namelist() if name != _NOTE]

    def extract(self, folder: Path) -> None:
        self.archive.extractall(folder, self.names)
        with suppress(OSError):  # pruning drops the entries that were used longest ago
            os.utime(str(self.archive.filename))

    def has_exactly(self, files: dict[str, Path]) -> bool:
        return set(self.names) == files.keys() and all(
            self.archive.read(name) == path.read_bytes() for name, path in files.items()
        )

    def close(self) -> None:
        self.archive.close()


class Entries:
    def __init__(self, folder: Path, max_size: int) -> None:
        self._folder, self._max_size = folder, max_size
        self._bytes_since_pruning = 0

    @cached_property
    def salt(self) -> str:
        """Random text in every digest of this cache, so that none can be looked up in a table."""
        file = self._folder / SALT
        with suppress(OSError):  # a cache that cannot be written only makes runs slower
            self._folder.mkdir(parents=True, exist_ok=True)
            with locked(self._folder, wait=True):
                if not file.exists():
                    write_whole(file, os.urandom(16).hex())
                return file.read_text(errors="replace")
        return os.urandom(16).hex()

    @cached_property
    def owners(self) -> set[str]:
        """The digests of the cases that had entries when this was first asked."""
        with suppress(OSError):
            return {name.partition("-")[0] for name in os.listdir(self._folder)} - {""}
        return set()

    def open(self, key: str) -> Entry | None:
        """Return the entry with this key, unless there is none or its list of files is damaged."""
        try:
            archive = zipfile.ZipFile(self._folder / f"{key}.zip")
        except DAMAGE:
            return None
        with suppress(*DAMAGE):
            if archive.comment == _seal(key, archive.namelist()):
                return Entry(Note(**json.loads(archive.read(_NOTE))), archive)
        archive.close()
        return None

    def write(self, key: str, files: dict[str, Path], note: Note) -> None:
        with suppress(OSError):  # a cache that cannot be written only makes runs slower
            self._folder.mkdir(parents=True, exist_ok=True)
            with replacing(self._folder / f"{key}.zip") as draft:
                with zipfile.ZipFile(draft, "w") as archive:
                    for name, path in files.items():
                        archive.write(path, name)
                    archive.writestr(_NOTE, json.dumps(vars(note)))
                    archive.comment = _seal(key, archive.namelist())
                self._bytes_since_pruning += draft.stat().st_size
        if self._bytes_since_pruning > self._max_size // 10:
            self.prune()

    def prune(self) -> None:
        """Drop the entries that were used longest ago, down to the size allowed."""
        if not self._bytes_since_pruning:
            return
        self._bytes_since_pruning = total = 0
        for path, status in sorted(self._stats(), key=lambda entry: -entry[1].st_mtime):
            total += status.st_size
            if total > self._max_size and is_entry(path):
                with suppress(OSError):
                    path.unlink()

    def _stats(self) -> Iterator[tuple[Path, os.stat_result]]:
        for path in self._folder.glob("*.zip"):
            with suppress(OSError):  # another run may be pruning too
                if _NAME.fullmatch(path.name):
                    yield path, path.stat()


def is_entry(path: Path) -> bool:
    """Whether the farm wrote this file, as its name and its seal show."""
    if _NAME.fullmatch(path.name):
        with suppress(*DAMAGE), zipfile.ZipFile(path) as archive:
            return archive.comment == _seal(path.stem, archive.namelist())
    return False


def _seal(key: str, names: list[str]) -> bytes:
    return digest([key, names]).encode()
