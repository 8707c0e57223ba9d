"""What a compiler is, down to its libraries: `iree-compile` is a stub over a 200 MB one."""

import hashlib
import json
import os
import re
import subprocess
import threading
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import xxhash

from farm.execution.isolation.template import RUNNERS
from farm.execution.toolchains.toolchain import Toolchain, is_binary
from farm.support.files import digest, file_digest, write_whole
from farm_runners.protocol.steps import Step


class Identities:
    def __init__(self, toolchain: Toolchain, folder: Path) -> None:
        self._toolchain, self._folder = toolchain, folder
        self._lock = threading.Lock()
        self._files: dict[tuple[str, ...], list[str] | None] = {}
        self._digests: dict[str, str] = {}

    def of(self, step: Step, executable: str | None) -> str | None:
        """None if it cannot be told. Files are looked at each time, in case of a rebuild."""
        loader = {key: value for key, value in step.env.items() if key.startswith("LD_")}
        key = (executable, json.dumps(loader)) if executable else step.packages
        with self._lock:
            if key not in self._files:
                self._files[key] = (
                    _linked(executable, loader) if executable else self._packaged(step)
                )
            if (files := self._files[key]) is None:
                return None
            with suppress(OSError):
                return digest([self._runners, sorted(map(self._digest, files))])
            return None

    @cached_property
    def _runners(self) -> list[str]:
        return [file_digest(path) for path in sorted(RUNNERS.rglob("*.py"))]

    def _packaged(self, step: Step) -> list[str] | None:
        files = []
        for package in step.packages:
            found = self._toolchain.distributions[package]
            record = found.read_text("RECORD")
            if not record or '"editable"' in (found.read_text("direct_url.json") or ""):
                return None
            names = re.findall(r"^([^,]*(?:\.so(?:\.\d+)*|-info/METADATA)),", record, re.MULTILINE)
            files += [str(found.locate_file(name)) for name in names]
        return files

    def _digest(self, path: str) -> str:
        """Of the content, so that a cache outlives a reinstall; kept by the file's stamps."""
        s = os.stat(path)
        stamp = digest([path, s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino])
        if stamp not in self._digests:
            note = self._folder / stamp
            kept = note.read_text(errors="replace") if note.exists() else ""
            if not re.fullmatch(r"[0-9a-f]{32}", kept):
                self._folder.mkdir(parents=True, exist_ok=True)
                write_whole(note, kept := _quick_digest(path))
            self._digests[stamp] = kept
        return self._digests[stamp]


def _quick_digest(path: str) -> str:
    """SHA-256 of the compilers' libraries would cost a cold run seconds."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def _linked(executable: str, loader: dict[str, str]) -> list[str] | None:
    with suppress(OSError):
        if is_binary(executable):
            listing = subprocess.run(
                ["ldd", executable], env=os.environ | loader, capture_output=True, text=True
            )
            libraries = re.findall(r"(/.*) \(0x", listing.stdout)
            linker = Path(executable).with_name("iree-lld")
            # Without IREE's or MLIR's code in sight, it may be a launcher for anything.
            if (
                listing.returncode == 0
                and sum(map(os.path.getsize, [executable, *libraries])) > 30 << 20
            ):
                return [executable, *libraries, *([str(linker)] if linker.exists() else [])]
    return None
