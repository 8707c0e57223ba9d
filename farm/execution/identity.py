"""What a compiler is, down to its libraries: its executable may be a stub over a 200 MB one."""

import base64
import hashlib
import json
import os
import re
import shutil
import subprocess
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path

import xxhash
from packaging.utils import canonicalize_name

from farm.execution.isolation.template import RUNNERS
from farm.execution.toolchains.toolchain import Toolchain, is_binary
from farm.support.files import digest, file_digest, stamp, write_whole
from farm.targets import Tool
from farm.targets.registry import known_tools
from farm_runners.protocol.actions import Call, Command, Step, files_at

# A line of a wheel's RECORD, for a file that decides what the package does.
_CODE = re.compile(
    r"^([^.,\n][^,\n]*?(?:\.py|\.so(?:\.\d+)*|\.bc|-info/METADATA)),sha256=([\w-]+),", re.MULTILINE
)
_FINDS_CODE = ("PATH", "LD_LIBRARY_PATH", "LD_PRELOAD", "LD_AUDIT")
_SYSTEM = ("/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/")


class Identities:
    """Digests of content, so that they outlast a reinstall. `folder` keeps them between runs."""

    def __init__(self, toolchain: Toolchain, folder: Path | None) -> None:
        self._toolchain, self._folder = toolchain, folder
        self._lock = threading.RLock()
        self._packages: dict[str, tuple[str | None, dict[str, object]]] = {}
        self._digests: dict[str, str] = {}

    def of(self, step: Step, executable: str | None) -> str | None:
        """For the cache: None if it cannot be told. A rebuild during the run is seen too."""
        ambient = {name: os.environ[name] for name in _FINDS_CODE if name in os.environ}
        action, env = step.action, ambient | step.env
        with self._lock, suppress(OSError):
            parts: list[str | None]
            if isinstance(action, Call):
                numerical = filter(self._toolchain.has, ("numpy", "ml-dtypes"))  # every runner's
                parts = [self._loaded(package, env) for package in (*action.packages, *numerical)]
                parts += [None] if step.env.get("PYTHONPATH") else []  # it may bring another build
            else:
                files = _parts_of(action, executable or "", env)
                parts = list(map(self.of_file, files)) if _is_whole(action, files) else [None]
            return None if None in parts else digest([self._runners, sorted(map(str, parts))])
        return None

    def of_command(self, command: Command, executable: str) -> str:
        """Without the system's libraries, which differ between hosts that have one build."""
        files = _parts_of(command, executable, os.environ)
        own = [files[0], *(path for path in files[1:] if not path.startswith(_SYSTEM))]
        return digest(sorted(map(self.of_file, own)))

    def of_package(self, name: str) -> str | None:
        """None for an editable install, and for one that another copy on the path hides."""
        if not (found := self._toolchain.distributions.get(canonicalize_name(name))):
            return None
        home, listed = str(found.locate_file("")), _listed(found.read_text("RECORD") or "")
        is_editable = '"editable"' in (found.read_text("direct_url.json") or "")
        if not listed or is_editable or self._is_hidden(home, listed):
            return None
        stamps = {path: _stamp_or_none(f"{home}/{path}") for path in listed}

        def read() -> str:
            # The installer has hashed what it wrote, so only files changed since then are read.
            record = next(path for path in listed if path.endswith("METADATA"))
            installed = os.stat(f"{home}/{record.removesuffix('METADATA')}RECORD").st_ctime_ns
            changed = {p: now for p, now in stamps.items() if not now or now[2] > installed}
            hashes = {path: now and _as_recorded(f"{home}/{path}") for path, now in changed.items()}
            return digest(listed | hashes)[:32]

        return self._remembered(digest([home, stamps]), read)

    def modules_of(self, name: str) -> list[str]:
        found = self._toolchain.distributions[name]
        home = found.locate_file("")
        return [f"{home}/{path}" for path in _listed(found.read_text("RECORD") or "")]

    def of_file(self, path: str) -> str:
        return self._remembered(digest([path, stamp(path)]), lambda: _quick_digest(path))

    @cached_property
    def _runners(self) -> str:
        return digest([file_digest(path) for path in sorted(RUNNERS.rglob("*.py"))])

    def _loaded(self, package: str, env: Mapping[str, str]) -> str | None:
        """Its thousands of modules are looked at once, and its libraries for every step."""
        if package not in self._packages:
            found = self._toolchain.distributions[canonicalize_name(package)]
            paths = (p for p in _listed(found.read_text("RECORD") or "") if ".so" in p)
            libraries = [str(found.locate_file(path)) for path in paths]
            self._packages[package] = (
                self.of_package(package),
                {path: _stamp_or_none(path) for path in libraries},
            )
        identity, stamps = self._packages[package]
        if not identity or any(_stamp_or_none(path) != then for path, then in stamps.items()):
            return None
        folders = filter(None, env.get("LD_LIBRARY_PATH", "").split(":"))
        rivals = (f"{folder}/{os.path.basename(path)}" for folder in folders for path in stamps)
        return digest([identity, [self.of_file(path) for path in rivals if os.path.isfile(path)]])

    def _is_hidden(self, home: str, listed: Iterable[str]) -> bool:
        modules = [path for path in listed if path.endswith(".py")]
        tops = {path for path in modules if "/" not in path}
        packages = [path for path in modules if path.endswith("/__init__.py")]
        depth = min((path.count("/") for path in packages), default=0)
        tops |= {path for path in packages if path.count("/") == depth}
        for folder in self._toolchain.sys_path:
            if os.path.abspath(folder) == home:
                break
            if any(os.path.exists(f"{folder}/{top}") for top in tops):
                return True
        return False

    def _remembered(self, key: str, compute: Callable[[], str]) -> str:
        with self._lock:
            if key not in self._digests:
                note = self._folder and self._folder / key
                kept = note.read_text(errors="replace") if note and os.path.isfile(note) else ""
                if not re.fullmatch(r"[0-9a-f]{32}", kept):
                    kept = compute()
                    with suppress(OSError):  # a cache that cannot be written only makes runs slower
                        if note:
                            note.parent.mkdir(parents=True, exist_ok=True)
                            write_whole(note, kept)
                self._digests[key] = kept
            return self._digests[key]


@lru_cache(maxsize=512)
def _listed(record: str) -> dict[str, str]:
    return dict(_CODE.findall(record))


def _stamp_or_none(path: str) -> tuple[int, ...] | None:
    with suppress(OSError):
        return stamp(path)
    return None


def _as_recorded(path: str) -> str:
    return base64.urlsafe_b64encode(bytes.fromhex(file_digest(path))).decode().rstrip("=")


def _quick_digest(path: str) -> str:
    """SHA-256 of the compilers' libraries would cost a cold run seconds."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def _parts_of(command: Command, executable: str, env: Mapping[str, str]) -> list[str]:
    """The executable comes first."""
    tool = known_tools().get(command.tool) or Tool(command.tool)
    loader = json.dumps({name: value for name, value in env.items() if name.startswith("LD_")})
    homes = [os.path.dirname(path) for path in (executable, os.path.realpath(executable))]
    search = os.pathsep.join([*homes, env.get("PATH", "")])
    helpers = filter(None, (shutil.which(name, path=search) for name in tool.helpers))
    parts = [file for part in command.parts for file in files_at(Path(part)) or [Path(part)]]
    libraries = _linked(executable, stamp(executable), loader)
    return [executable, *libraries, *helpers, *map(str, parts)]


def _is_whole(command: Command, files: list[str]) -> bool:
    """An executable under a known tool's name may be a launcher for anything."""
    tool = known_tools().get(command.tool) or Tool(command.tool)
    has_its_library = bool(tool.library) and any(tool.library in path for path in files[1:])
    return not tool.package or is_in_its_wheel(tool, files[0]) or has_its_library


def is_in_its_wheel(tool: Tool, executable: str) -> bool:
    return (
        bool(tool.folder) and Path(executable).parent.match(tool.folder) and is_binary(executable)
    )


@lru_cache(maxsize=256)
def _linked(executable: str, _: object, loader: str) -> list[str]:
    if not is_binary(executable):
        return []
    listing = subprocess.run(
        ["ldd", executable], env=os.environ | json.loads(loader), capture_output=True, text=True
    )
    return re.findall(r"(/.*) \(0x", listing.stdout)
