"""Digests of software: packages, modules, and executables with their libraries.

An executable alone would not do, since it may be a stub over a library of 200 MB.
"""

import base64
import hashlib
import json
import marshal
import os
import re
import shutil
import subprocess
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import xxhash
from packaging.utils import canonicalize_name

from farm.config import DIGESTS, CacheSettings
from farm.execution.isolation.template import RUNNERS
from farm.execution.toolchains.toolchain import Toolchain, Toolchains, is_binary
from farm.support.files import digest, file_digest, stamp, write_whole
from farm.targets import Tool
from farm.targets.registry import known_tools
from farm_runners.protocol.actions import Call, Command, Step

# A line of a wheel's RECORD, for a file that decides what the package does.
_CODE = re.compile(
    r"^([^.,\n][^,\n]*?(?:\.py|\.so(?:\.\d+)*|\.bc|-info/METADATA)),sha256=([\w-]+),", re.MULTILINE
)
_CHANGE_TIME = 2  # its place in a file's stamp
_LIBRARY = re.compile(r"\.so(?:\.\d+)*$")
_MODULE = re.compile(r"\.(?:py|so(?:\.\d+)*)$")
_FINDS_CODE = ("PATH", "LD_LIBRARY_PATH", "LD_PRELOAD", "LD_AUDIT")
_SYSTEM = ("/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/")


class Identities:
    """Digests of one toolchain's content, which outlast a reinstall. `folder` keeps them."""

    def __init__(self, toolchain: Toolchain, folder: Path | None) -> None:
        self.toolchain, self._folder = toolchain, folder
        self._lock = threading.RLock()
        self._packages: dict[str, tuple[str | None, dict[str, object]]] = {}
        self._package_digests: dict[str, str | None] = {}
        self._modules: dict[str, str] = {}
        self._digests: dict[str, str] = {}

    def of(self, step: Step, executable: str | None) -> str | None:
        """Identify all the software of a step, if that can be done. A rebuild is seen at once."""
        ambient = {name: os.environ[name] for name in _FINDS_CODE if name in os.environ}
        action, env = step.action, ambient | step.env
        with self._lock, suppress(OSError):
            if isinstance(action, Call):
                parts = self._parts_of_call(action, env)
            else:
                parts = self._parts_of_command(action, executable or "", env)
            # A case's own path may bring another build of any package.
            is_redirected = isinstance(action, Call) and step.env.get("PYTHONPATH")
            if all(parts) and not is_redirected:
                return digest([runners_digest(), parts])
        return None

    def of_command(self, command: Command, executable: str) -> str:
        """Digest a command's files but for the system's libraries, which differ between hosts."""
        executable, *others = _files_of(command, executable, os.environ)
        own = [path for path in others if not path.startswith(_SYSTEM)]
        return digest(sorted(map(self.of_file, [executable, *own])))

    def of_package(self, name: str) -> str | None:
        """Digest a package's code, unless it is editable or another copy on the path hides it."""
        if name not in self._package_digests:
            return self._package_digests.setdefault(name, self._digest_package(name))
        return self._package_digests[name]

    def look_again(self) -> None:
        """Have `of_package` look at each package's files anew."""
        self._package_digests.clear()

    def _digest_package(self, name: str) -> str | None:
        found = self.toolchain.distributions.get(canonicalize_name(name))
        if not found:
            return None
        home, listed = str(found.locate_file("")), _listed(found.read_text("RECORD") or "")
        is_editable = '"editable"' in (found.read_text("direct_url.json") or "")
        if not listed or is_editable or self.toolchain.is_hidden(name):
            return None
        stamps = {path: _stamp_or_none(f"{home}/{path}") for path in listed}

        def read() -> str:
            # The installer has hashed what it wrote, so only files changed since then are read.
            record = next(path for path in listed if path.endswith("METADATA"))
            installed = os.stat(f"{home}/{record.removesuffix('METADATA')}RECORD").st_ctime_ns
            hashes: dict[str, str | None] = {}
            for path, now in stamps.items():
                if not now:
                    hashes[path] = None
                elif now[_CHANGE_TIME] > installed:
                    hashes[path] = _as_recorded(f"{home}/{path}")
            return digest(listed | hashes)[:32]

        return self._remembered(_digest_of_stamps(home, stamps), read)

    def as_released(self, name: str) -> str:
        """What `of_package` gives for a package that nobody has edited since it was installed."""
        found = self.toolchain.distributions[canonicalize_name(name)]
        return _digest_of_listed(found.read_text("RECORD") or "")

    def files_of(self, package: str) -> list[str]:
        found = self.toolchain.distributions[package]
        home = found.locate_file("")
        return [f"{home}/{path}" for path in _listed(found.read_text("RECORD") or "")]

    def of_module(self, name: str, first: Iterable[str] = ()) -> str:
        """Digest the code that a top-level name leads to now. `first` goes before the path."""
        locations = self.toolchain.locations(name, first)
        stamps = {file: _stamp_or_none(file) for place in locations for file in code_at(place)}

        def read() -> str:
            contents = [
                {file.removeprefix(place): _quick_digest(file) for file in code_at(place)}
                for place in locations
            ]
            return digest(contents)[:32]

        identity = self._remembered(_digest_of_stamps(locations, stamps), read)
        if not first:
            self._modules.setdefault(name, identity)
        return identity

    def has_changed(self, module: str) -> bool:
        """Whether a module's code differs from what it was when this run first looked at it."""
        return self.of_module(module) != self._modules[module]

    def of_file(self, path: str) -> str:
        return self._remembered(digest([path, stamp(path)]), lambda: _quick_digest(path))

    def _parts_of_call(self, call: Call, env: Mapping[str, str]) -> list[str | None]:
        # What a case `requires` may be no package's name, and is recorded as its step runs.
        required = [name for name in call.packages if not call.recorded or self.toolchain.has(name)]
        numerical = filter(self.toolchain.has, ("numpy", "ml-dtypes"))  # every runner uses these
        return [self._loaded(package, env) for package in (*required, *numerical)]

    def _parts_of_command(
        self, command: Command, executable: str, env: Mapping[str, str]
    ) -> list[str | None]:
        files = _files_of(command, executable, env)
        if not _is_whole(command, files):
            return [None]
        tool = known_tools().get(command.tool) or Tool(command.tool)
        files += filter(None, (shutil.which(name, path=env.get("PATH")) for name in tool.may_run))
        return [f"{os.path.basename(file)} {self.of_file(file)}" for file in files]

    def _loaded(self, package: str, env: Mapping[str, str]) -> str | None:
        """Identify a package. Its thousands of modules are looked at once, its libraries always."""
        if package not in self._packages:
            files = self.files_of(canonicalize_name(package)) if self.toolchain.has(package) else []
            stamps = {file: _stamp_or_none(file) for file in files if _LIBRARY.search(file)}
            self._packages[package] = self.of_package(package), dict(stamps)
        identity, libraries = self._packages[package]
        if not identity or any(_stamp_or_none(path) != then for path, then in libraries.items()):
            return None
        folders = filter(None, env.get("LD_LIBRARY_PATH", "").split(":"))
        rivals = (f"{folder}/{os.path.basename(path)}" for folder in folders for path in libraries)
        return digest([identity, [self.of_file(path) for path in rivals if os.path.isfile(path)]])

    def _remembered(self, key: str, compute: Callable[[], str]) -> str:
        with self._lock:
            if key not in self._digests:
                self._digests[key] = self._stored(key) or self._store(key, compute())
            return self._digests[key]

    def _stored(self, key: str) -> str | None:
        with suppress(OSError):
            if self._folder:
                stored = (self._folder / key).read_text(errors="replace")
                return stored if re.fullmatch(r"[0-9a-f]{32}", stored) else None
        return None

    def _store(self, key: str, identity: str) -> str:
        with suppress(OSError):  # a cache that cannot be written only makes runs slower
            if self._folder:
                self._folder.mkdir(parents=True, exist_ok=True)
                write_whole(self._folder / key, identity)
        return identity


class Software:
    """The identities of each of a run's toolchains, by its name."""

    def __init__(self, toolchains: Toolchains, cache: CacheSettings) -> None:
        self._toolchains = toolchains
        self._folder = cache.root / DIGESTS if cache.enabled or cache.audit else None
        self._identities: dict[str | None, Identities] = {}

    def __getitem__(self, toolchain: str | None) -> Identities:
        if toolchain not in self._identities:
            identities = Identities(self._toolchains[toolchain], self._folder)
            self._identities.setdefault(toolchain, identities)
        return self._identities[toolchain]

    def look_again(self) -> None:
        for identities in list(self._identities.values()):
            identities.look_again()


@cache
def runners_digest() -> str:
    """Digest the farm's own code that runs inside steps."""
    return digest([file_digest(path) for path in sorted(RUNNERS.rglob("*.py"))])


def code_at(location: str) -> list[str]:
    """The Python files and native libraries of a module, which is a file or a folder."""
    return [file for file in _files_through_links(location) if _MODULE.search(file)]


def _files_through_links(path: str) -> list[str]:
    if not os.path.isdir(path):
        return [path]
    files: list[str] = []
    seen = set()
    for parent, folders, names in os.walk(path, followlinks=True):
        real = os.path.realpath(parent)
        if real in seen:
            folders.clear()
            continue
        seen.add(real)
        folders.sort()
        files += filter(os.path.isfile, (f"{parent}/{name}" for name in sorted(names)))
    return files


@lru_cache(maxsize=512)
def _listed(record: str) -> dict[str, str]:
    return dict(_CODE.findall(record))


@lru_cache(maxsize=512)
def _digest_of_listed(record: str) -> str:
    return digest(_listed(record))[:32]


def _stamp_or_none(path: str) -> tuple[int, ...] | None:
    with suppress(OSError):
        return stamp(path)
    return None


def _digest_of_stamps(*stamps: Any) -> str:
    # Version 2 of marshal writes equal values as equal bytes, and is far quicker than JSON.
    return hashlib.sha256(marshal.dumps(stamps, 2)).hexdigest()


def _as_recorded(path: str) -> str:
    """Return a file's hash as a wheel's RECORD spells it."""
    return base64.urlsafe_b64encode(bytes.fromhex(file_digest(path))).decode().rstrip("=")


def _quick_digest(path: str) -> str:
    """Digest a file by xxHash, since SHA-256 of the compilers' libraries would take seconds."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def _files_of(command: Command, executable: str, env: Mapping[str, str]) -> list[str]:
    """The files that a command is made of, with its executable first."""
    tool = known_tools().get(command.tool) or Tool(command.tool)
    loader = json.dumps({name: value for name, value in env.items() if name.startswith("LD_")})
    homes = [os.path.dirname(path) for path in (executable, os.path.realpath(executable))]
    search = os.pathsep.join([*homes, env.get("PATH", "")])
    helpers = filter(None, (shutil.which(name, path=search) for name in tool.helpers))
    parts = [file for part in command.parts for file in _files_through_links(part)]
    libraries = _linked(executable, stamp(executable), loader)
    return [executable, *libraries, *helpers, *parts]


def _is_whole(command: Command, files: list[str]) -> bool:
    """Whether these are all of a command's files. A known tool's name may be a mere launcher's."""
    tool = known_tools().get(command.tool) or Tool(command.tool)
    has_its_library = bool(tool.library) and any(tool.library in path for path in files[1:])
    return not tool.package or is_in_its_wheel(tool, files[0]) or has_its_library


def is_in_its_wheel(tool: Tool, executable: str) -> bool:
    return (
        bool(tool.folder) and Path(executable).parent.match(tool.folder) and is_binary(executable)
    )


@lru_cache(maxsize=256)
def _linked(executable: str, _: object, loader: str) -> list[str]:
    """List the libraries that an executable links. The unused stamp is for the memo's key."""
    if not is_binary(executable):
        return []
    listing = subprocess.run(
        ["ldd", executable], env=os.environ | json.loads(loader), capture_output=True, text=True
    )
    return re.findall(r"(/.*) \(0x", listing.stdout)
