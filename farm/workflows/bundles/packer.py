"""Writes a bundle."""

import json
import os
import threading
import zipfile
from pathlib import Path
from typing import IO, Self

from farm.jobs.bench import Bench
from farm.jobs.host import Host
from farm.suite.case import Case
from farm.support import machine
from farm.support.files import file_digest
from farm.workflows.bundles import manifest
from farm.workflows.bundles.manifest import Entry, Manifest


class Packer:
    def __init__(self, file: Path | IO[bytes], host: Host) -> None:
        self._host = host
        self._archive = zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False)
        self._lock = threading.Lock()
        self._entries: list[Entry] = []

    def __enter__(self) -> Self:
        return self

    def add(self, case: Case) -> Entry:
        """Build a case, and put in all that its steps wrote. Threads may call this at once."""
        with Bench(self._host, case) as bench:
            trails = {target: bench.build(target) for target in case.targets}
            found = (
                Path(parent, name) for parent, _, names in os.walk(bench.folder) for name in names
            )
            paths = {str(path.relative_to(bench.folder)): path for path in found if path.is_file()}
            files = {
                name: file_digest(path)
                for name, path in paths.items()
                if not name.startswith("tmp/") and "__pycache__" not in name
            }
            with self._lock:
                entry = Entry(
                    case=case, trails=trails, folder=f"cases/{len(self._entries)}", files=files
                )
                for name in files:
                    self._archive.write(paths[name], f"{entry.folder}/{name}")
                self._entries.append(entry)
        return entry

    def __exit__(self, *_: object) -> None:
        model, features = machine.cpu()
        with self._lock, self._archive:
            contents = Manifest(
                format=manifest.FORMAT,
                seed=self._host.config.seed,
                versions=self._host.toolchain.versions(),
                cpu=model,
                cpu_features=features,
                entries=sorted(
                    self._entries,
                    key=lambda entry: (entry.case.path, entry.case.line, entry.case.key),
                ),
            )
            entries = [
                entry.model_dump(mode="json", exclude_defaults=True) for entry in contents.entries
            ]
            written = contents.model_dump(mode="json", exclude={"entries"}) | {"entries": entries}
            self._archive.writestr(manifest.NAME, json.dumps(written))
