"""What compilers made from known bytes. Only successes are kept, and a damaged entry is a miss.

An entry is one zip file, named by its key, whose checksums show any damage.
"""

import os
import shutil
import threading
import weakref
import zipfile
import zlib
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from farm.config import CacheSettings
from farm.execution.identity import Identities
from farm.execution.named_files import files_named_by, names_an_undeclared_file
from farm.execution.toolchains.toolchain import Toolchain
from farm.support import machine
from farm.support.files import digest, file_digest, replacing
from farm.targets.environment import FLAG_VARIABLES
from farm.targets.registry import compiler_variables
from farm_runners.protocol.actions import Call, Step, files_at

PARTS = ("steps", "digests", "toolchains", "built")


class Cache:
    def __init__(self, settings: CacheSettings) -> None:
        self._folder, self._max_size = settings.root / "steps", settings.max_size
        self._digests = settings.root / "digests"
        self._identities: dict[str | None, Identities] = {}  # by toolchain
        self._guard = threading.Lock()
        self._locks = weakref.WeakValueDictionary[str, threading.Lock]()
        self._unpruned = 0

    def key(
        self, step: Step, toolchain: Toolchain, executable: str | None, folder: Path
    ) -> str | None:
        """None for a step whose output may depend on more than can be seen from here."""
        ambient = compiler_variables("LD_", "PYTHONPATH")
        flags = [ambient.get(name, "") for name in FLAG_VARIABLES if isinstance(step.action, Call)]
        if not step.action.hermetic or names_an_undeclared_file(step, folder, flags):
            return None
        identities = self._identities.setdefault(
            step.toolchain, Identities(toolchain, self._digests)
        )
        if not (identity := identities.of(step, executable)):
            return None
        files = [file for name in step.reads for file in files_at(folder / name)]
        read = {str(file.relative_to(folder)): file_digest(file) for file in files}
        with suppress(OSError):  # a variable may name a linker, a plug-in or a preloaded library
            read |= {path: identities.of_file(path) for path in files_named_by(ambient.values())}
            return digest([asdict(step), read, identity, ambient, machine.cpu()])
        return None

    def turn(self, key: str) -> threading.Lock:
        """Held while an entry is made, so that equal IR compiles once."""
        with self._guard:
            return self._locks.setdefault(key, threading.Lock())

    def restore(self, key: str, folder: Path) -> bool:
        entry = self._folder / f"{key}.zip"
        try:
            with zipfile.ZipFile(entry) as archive:
                names = archive.namelist()
                if archive.comment != _seal(key, names) or archive.testzip():
                    return False
                archive.extractall(folder)
        except (OSError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError):
            return False
        with suppress(OSError):
            os.utime(entry)
        return True

    def store(self, key: str, step: Step, folder: Path) -> None:
        files = dict.fromkeys(file for name in step.writes for file in files_at(folder / name))
        with suppress(OSError):  # a cache that cannot be written only makes runs slower
            self._folder.mkdir(parents=True, exist_ok=True)
            with replacing(self._folder / f"{key}.zip") as draft:
                with zipfile.ZipFile(draft, "w") as archive:
                    for path in files:
                        archive.write(path, path.relative_to(folder))
                    archive.comment = _seal(key, archive.namelist())
                self._unpruned += draft.stat().st_size
        if self._unpruned > self._max_size // 10:
            self.prune()

    def prune(self) -> None:
        """Drop the entries that were used longest ago, down to the size allowed."""
        if not self._unpruned:
            return
        self._unpruned, total = 0, 0
        for path, status in sorted(_stats(self._folder), key=lambda entry: -entry[1].st_mtime):
            total += status.st_size
            if total > self._max_size:
                with suppress(OSError):
                    path.unlink()


def usage(root: Path, part: str) -> tuple[int, int]:
    """A part's entries and bytes."""
    folder = root / part
    entries = [p for p in folder.glob("[!.]*") if p.suffix not in (".lock", ".draft")]
    return len(entries), sum(status.st_size for _, status in _stats(folder))


def clear(root: Path) -> None:
    for part in PARTS:  # never the root itself, which --cache-dir may share with other things
        if (root / part).exists():
            shutil.rmtree(root / part)


def _stats(folder: Path) -> list[tuple[Path, os.stat_result]]:
    found = []
    for path in folder.rglob("*"):
        with suppress(OSError):  # another run may be pruning too
            found += [(path, path.stat())] if path.is_file() else []
    return found


def _seal(key: str, names: list[str]) -> bytes:
    return digest([key, names]).encode()
