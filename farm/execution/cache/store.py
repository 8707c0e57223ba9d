"""What the executor asks of the cache."""

import threading
import weakref
from contextlib import closing, suppress
from pathlib import Path

from farm.config import STEPS, CacheSettings
from farm.execution.cache.dependencies import Dependencies, Unknowable
from farm.execution.cache.entries import DAMAGE, Entries, Entry, Note
from farm.execution.cache.keys import Keys, refuse_large
from farm.execution.identity import Software
from farm_runners.protocol import redaction
from farm_runners.protocol.actions import Step, files_at
from farm_runners.protocol.messages import Reads


class Cache:
    def __init__(self, settings: CacheSettings, software: Software) -> None:
        self._settings, self._software = settings, software
        self._entries = Entries(settings.root / STEPS, settings.max_size)
        self._by_toolchain: dict[str | None, tuple[Keys, Dependencies]] = {}
        self._guard = threading.Lock()
        self._locks = weakref.WeakValueDictionary[str, threading.Lock]()

    def takes(self, step: Step) -> bool:
        is_cacheable = step.action.hermetic or step.is_recorded
        return self.audits(step) or (self._settings.enabled and is_cacheable)

    def audits(self, step: Step) -> bool:
        """Whether to rerun this step and compare its output with the cached entry."""
        return self._settings.audit and step.is_recorded

    def has_seen(self, owner: str) -> bool:
        """Whether the imports and references of the case with this digest are likely to be hits."""
        return not self._settings.audit and owner in self._entries.owners

    def key(self, step: Step, executable: str | None, folder: Path, owner: str = "") -> str:
        """Return the step's key. Raises Unknowable if it cannot be cached."""
        keys, _ = self._lookups(step)
        return keys.of(step, executable, folder, owner)

    def turn(self, key: str) -> threading.Lock:
        """The lock to hold while an entry is made, so that equal IR compiles once."""
        with self._guard:
            return self._locks.setdefault(key, threading.Lock())

    def restore(self, key: str, step: Step, folder: Path) -> Note | None:
        """Write the entry's files into the folder, and return its note. None is a miss."""
        if entry := self._valid_entry(key, step):
            step.clear_outputs(folder)
            with closing(entry), suppress(*DAMAGE):
                entry.extract(folder)
                return entry.note
        return None

    def differs(self, key: str, step: Step, folder: Path) -> bool:
        """Whether an entry would be a hit, and holds other files than the step has just made."""
        if entry := self._valid_entry(key, step):
            with closing(entry), suppress(*DAMAGE):
                return not entry.has_exactly(_written(step, folder))
        return False

    def store(
        self, key: str, step: Step, folder: Path, cost: dict[str, float], reads: Reads | None
    ) -> None:
        """Keep what a step wrote. Raises Unknowable if what it was seen to do forbids that."""
        files, used = _written(step, folder), {}
        if step.is_recorded:
            _, dependencies = self._lookups(step)
            used = dependencies.of(reads)
            refuse_large(list(files.values()))
        if any(map(redaction.holds_secret, files.values())):
            raise Unknowable("its output has a secret in it")
        self._entries.write(key, files, Note(cost, used))

    def prune(self) -> None:
        self._entries.prune()

    def _valid_entry(self, key: str, step: Step) -> Entry | None:
        entry = self._entries.open(key)
        _, dependencies = self._lookups(step)
        if entry and not dependencies.still_hold(entry.note.dependencies):
            entry.close()
            return None
        return entry

    def _lookups(self, step: Step) -> tuple[Keys, Dependencies]:
        with self._guard:
            if step.toolchain not in self._by_toolchain:
                identities, salt = self._software[step.toolchain], self._entries.salt
                lookups = Keys(identities, salt), Dependencies(identities, salt)
                self._by_toolchain[step.toolchain] = lookups
            return self._by_toolchain[step.toolchain]


def _written(step: Step, folder: Path) -> dict[str, Path]:
    files = (file for name in step.writes for file in files_at(folder / name))
    return {str(file.relative_to(folder)): file for file in files}
