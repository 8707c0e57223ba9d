"""What a compiler is, down to its libraries: its executable may be a stub over a 200 MB one."""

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
from packaging.utils import canonicalize_name

from farm.execution.isolation.template import RUNNERS
from farm.execution.toolchains.toolchain import Toolchain, is_binary
from farm.support.files import digest, file_digest, write_whole
from farm.targets import Tool
from farm.targets.registry import known_tools
from farm_runners.protocol.actions import Call, Command, Step, files_at


class Identities:
    def __init__(self, toolchain: Toolchain, folder: Path) -> None:
        self._toolchain, self._folder = toolchain, folder
        self._lock = threading.Lock()
        self._files: dict[object, list[str] | None] = {}
        self._digests: dict[str, str] = {}

    def of(self, step: Step, executable: str | None) -> str | None:
        """None if it cannot be told. Files are looked at each time, in case of a rebuild."""
        action = step.action
        loader = {key: value for key, value in step.env.items() if key.startswith("LD_")}
        owner = action.module if isinstance(action, Call) else action.parts
        key = (executable, json.dumps(loader), action.packages, owner)
        with self._lock:
            if key not in self._files:
                self._files[key] = (
                    self._packaged(action)
                    if isinstance(action, Call)
                    else _parts_of(action, executable or "", loader)
                )
            if (files := self._files[key]) is None:
                return None
            with suppress(OSError):
                return digest([self._runners, sorted(map(self._digest, files))])
            return None

    @cached_property
    def _runners(self) -> list[str]:
        return [file_digest(path) for path in sorted(RUNNERS.rglob("*.py"))]

    def _packaged(self, call: Call) -> list[str] | None:
        """Its packages' libraries and metadata, and the Python of a plug-in's own runner."""
        top = call.module.partition(".")[0]
        own = rf"|{top}(?:/.*)?\.py" if top else ""
        pattern = rf"^([^,\n]*(?:\.so(?:\.\d+)*|-info/METADATA){own}),"
        files = []
        for package in call.packages:
            found = self._toolchain.distributions[canonicalize_name(package)]
            record = found.read_text("RECORD")
            if not record or '"editable"' in (found.read_text("direct_url.json") or ""):
                return None
            files += [str(found.locate_file(n)) for n in re.findall(pattern, record, re.MULTILINE)]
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


def _parts_of(command: Command, executable: str, loader: dict[str, str]) -> list[str] | None:
    tool = known_tools().get(command.tool) or Tool(command.tool)
    try:
        libraries = _linked(executable, loader) if is_binary(executable) else []
    except OSError:
        return None
    # An executable under a known tool's name may be a launcher for anything.
    is_in_its_wheel = bool(tool.folder) and Path(executable).parent.match(tool.folder)
    has_its_library = bool(tool.library) and any(tool.library in path for path in libraries)
    if tool.package and not is_in_its_wheel and not has_its_library:
        return None
    helpers = [path for name in tool.helpers if (path := Path(executable).with_name(name)).exists()]
    parts = [file for part in command.parts for file in files_at(Path(part)) or [Path(part)]]
    return [executable, *libraries, *map(str, helpers + parts)]


def _linked(executable: str, loader: dict[str, str]) -> list[str]:
    listing = subprocess.run(
        ["ldd", executable], env=os.environ | loader, capture_output=True, text=True
    )
    return re.findall(r"(/.*) \(0x", listing.stdout)
