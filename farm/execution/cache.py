"""What steps made from known bytes. Only successes are kept, and a damaged entry is a miss.

An entry is one zip file, named by its key, whose checksums show any damage. One for an import or a
reference also lists what that step was seen to read, and is a miss once any of that has changed.
"""

import json
import os
import shutil
import threading
import weakref
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

from farm.config import CacheSettings
from farm.execution.dependencies import Dependencies, Surroundings, Unknowable
from farm.execution.identity import Identities
from farm.execution.named_files import files_named_by, names_an_undeclared_file
from farm.execution.toolchains.toolchain import Toolchain
from farm.support import machine
from farm.support.files import digest, file_digest, replacing
from farm.targets.environment import FLAG_VARIABLES
from farm.targets.registry import compiler_variables
from farm_runners.protocol.actions import Call, Step, files_at
from farm_runners.protocol.messages import Reads

PARTS = ("steps", "digests", "toolchains", "built")

_NOTE = ".note.json"
_MOST_RECORDED_BYTES = 256 << 20  # past which reading and writing an entry saves nothing
_DAMAGE = (OSError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, KeyError)


@dataclass(frozen=True)
class Note:
    """What an entry holds beside the step's files."""

    cost: dict[str, float] = field(default_factory=dict)
    dependencies: Dependencies = field(default_factory=dict)


class Cache:
    def __init__(self, settings: CacheSettings) -> None:
        self._folder, self._max_size = settings.root / "steps", settings.max_size
        self._digests = settings.root / "digests"
        self._is_enabled, self._audits = settings.enabled, settings.audit
        self._toolchains: dict[int, tuple[Identities, Surroundings]] = {}
        self._guard = threading.Lock()
        self._locks = weakref.WeakValueDictionary[str, threading.Lock]()
        self._unpruned = 0

    def takes(self, step: Step) -> bool:
        return self.audits(step) or (
            self._is_enabled and (step.action.hermetic or step.is_recorded)
        )

    def audits(self, step: Step) -> bool:
        """If so, the step is always performed, and its entry is held to what it makes."""
        return self._audits and step.is_recorded

    def key(
        self,
        step: Step,
        toolchain: Toolchain,
        executable: str | None,
        folder: Path,
        owner: str = "",
    ) -> str:
        """Raises Unknowable for a step whose output may depend on more than can be seen from here.

        A recorded step's key begins with the digest of its case, `owner`.
        """
        identities, surroundings = self._of(toolchain)
        files = [file for name in step.reads for file in files_at(folder / name)]
        if step.is_recorded:
            ambient, more = surroundings.variables(), surroundings.interpreter
            files = [file for file in files if file.parent.name != "__pycache__"]
            if sum(file.stat().st_size for file in files) > _MOST_RECORDED_BYTES:
                raise Unknowable("its files are too large for the cache to be of use")
        else:
            ambient, more = compiler_variables("LD_", "PYTHONPATH"), []
            flags = [ambient.get(n, "") for n in FLAG_VARIABLES if isinstance(step.action, Call)]
            if step.under_test and names_an_undeclared_file(step, folder, flags):
                raise Unknowable("it names a file that it does not declare")
        if not (identity := identities.of(step, executable)):
            raise Unknowable("the content of its packages cannot be told")
        read = {str(file.relative_to(folder)): file_digest(file) for file in files}
        try:  # a variable may name a linker, a plug-in or a preloaded library
            read |= {path: identities.of_file(path) for path in files_named_by(ambient.values())}
        except OSError as error:
            raise Unknowable(str(error)) from error
        key = digest([repr(step), read, identity, ambient, more, _cpu()])
        return f"{owner}-{key}" if step.is_recorded else key

    def _of(self, toolchain: Toolchain) -> tuple[Identities, Surroundings]:
        with self._guard:
            if id(toolchain) not in self._toolchains:
                identities = Identities(toolchain, self._digests)
                self._toolchains[id(toolchain)] = identities, Surroundings(toolchain, identities)
            return self._toolchains[id(toolchain)]

    def dependencies(self, toolchain: Toolchain, reads: Reads | None) -> Dependencies:
        return self._of(toolchain)[1].noted(reads)

    def has_seen(self, owner: str) -> bool:
        """Whether this case's imports and references are likely to be hits."""
        return not self._audits and owner in self._owners

    @cached_property
    def _owners(self) -> set[str]:
        with suppress(OSError):
            return {name.partition("-")[0] for name in os.listdir(self._folder)} - {""}
        return set()

    def turn(self, key: str) -> threading.Lock:
        """Held while an entry is made, so that equal IR compiles once."""
        with self._guard:
            return self._locks.setdefault(key, threading.Lock())

    def restore(self, key: str, toolchain: Toolchain, folder: Path) -> Note | None:
        with suppress(*_DAMAGE), self._opened(key, toolchain) as (archive, note):
            archive.extractall(folder, [name for name in archive.namelist() if name != _NOTE])
            with suppress(OSError):
                os.utime(self._folder / f"{key}.zip")
            return note
        return None

    def differs(self, key: str, toolchain: Toolchain, step: Step, folder: Path) -> bool:
        """Whether an entry would be a hit, and holds other files than the step has just made."""
        made = {str(path.relative_to(folder)): path for path in _written(step, folder)}
        with suppress(*_DAMAGE), self._opened(key, toolchain) as (archive, _):
            return set(archive.namelist()) != {*made, _NOTE} or any(
                archive.read(name) != path.read_bytes() for name, path in made.items()
            )
        return False

    @contextmanager
    def _opened(self, key: str, toolchain: Toolchain) -> Iterator[tuple[zipfile.ZipFile, Note]]:
        with zipfile.ZipFile(self._folder / f"{key}.zip") as archive:
            if archive.comment != _seal(key, archive.namelist()) or archive.testzip():
                raise ValueError("damaged")
            note = Note(**json.loads(archive.read(_NOTE)))
            if not self._of(toolchain)[1].hold(note.dependencies):
                raise ValueError("out of date")
            yield archive, note

    def store(self, key: str, step: Step, folder: Path, note: Note) -> None:
        files = _written(step, folder)
        if step.is_recorded and sum(file.stat().st_size for file in files) > _MOST_RECORDED_BYTES:
            raise Unknowable("its files are too large for the cache to be of use")
        with suppress(OSError):  # a cache that cannot be written only makes runs slower
            self._folder.mkdir(parents=True, exist_ok=True)
            with replacing(self._folder / f"{key}.zip") as draft:
                with zipfile.ZipFile(draft, "w") as archive:
                    for path in files:
                        archive.write(path, path.relative_to(folder))
                    archive.writestr(_NOTE, json.dumps(vars(note)))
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


@cache
def _cpu() -> str:
    return digest(machine.cpu())


def _written(step: Step, folder: Path) -> list[Path]:
    return list(dict.fromkeys(file for name in step.writes for file in files_at(folder / name)))


def _stats(folder: Path) -> list[tuple[Path, os.stat_result]]:
    found = []
    for path in folder.rglob("*"):
        with suppress(OSError):  # another run may be pruning too
            found += [(path, path.stat())] if path.is_file() else []
    return found


def _seal(key: str, names: list[str]) -> bytes:
    return digest([key, names]).encode()
