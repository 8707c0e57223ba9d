"""The Python, packages and executables that steps run with."""

import importlib.metadata
import json
import os
import re
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from packaging.utils import canonicalize_name

from farm.config import Config
from farm.support.exits import Mistake
from farm.targets.protocol.software import Tool
from farm.targets.registry import known_tools, standard_packages


@dataclass(frozen=True)
class Toolchain:
    python: str
    sys_path: tuple[str, ...]  # the overlay first, if there is one
    overlay: Path | None = None
    tools: dict[str, str] = field(default_factory=dict)

    @cached_property
    def distributions(self) -> dict[str, importlib.metadata.Distribution]:
        """By name, which is read off the folder: opening every package's metadata is slow."""
        return {
            _package_of(info): importlib.metadata.Distribution.at(info)
            for folder in reversed(self.sys_path)
            for info in Path(folder).glob("*-info")
        }

    def has(self, package: str) -> bool:
        return canonicalize_name(package) in self.distributions

    def version(self, package: str) -> str | None:
        """The version that really runs, if it can be told."""
        name = canonicalize_name(package)
        if name not in self._versions:
            found = self.distributions.get(name)
            self._versions[name] = found.version if found else None
            for tool in known_tools().values():
                if tool.package == name and tool.version_pattern and tool.name in self.tools:
                    self._versions[name] = _reported(tool, self.tools[tool.name])
        return self._versions[name]

    @cached_property
    def _versions(self) -> dict[str, str | None]:
        return {}

    def versions(self, more: Iterable[str] = ()) -> dict[str, str]:
        """Of the packages that every run records, those that `--with` brought, and `more`."""
        standard = (package.name for package in standard_packages())
        names = dict.fromkeys([*standard, *self.laid_over(), *more])
        return {name: version for name in names if (version := self.version(name))}

    def laid_over(self) -> dict[str, str]:
        """The versions of the packages that `--with` brought."""
        names = map(_package_of, self.overlay.glob("*-info") if self.overlay else [])
        return {name: version for name in names if (version := self.version(name))}

    @property
    def env(self) -> dict[str, str]:
        return self.env_with({})

    def env_with(self, env: dict[str, str]) -> dict[str, str]:
        """The overlay stays first on the path, whatever PYTHONPATH a case sets."""
        paths = [str(self.overlay), env.get("PYTHONPATH", os.environ.get("PYTHONPATH", ""))]
        return env | {"PYTHONPATH": os.pathsep.join(filter(None, paths))} if self.overlay else env

    def find(self, tool: str, home: Path | None = None) -> str | None:
        """By --tool, in the environment, on PATH, or else beside the suite at `home`."""
        if tool in self.tools:
            return self.tools[tool]
        if (found := self._found.get(tool)) and os.access(found, os.X_OK):
            return found
        candidates = [folder / tool for folder in self._folders(tool) if "/" not in tool]
        if found := next((str(p.absolute()) for p in candidates if shutil.which(p)), None):
            self._found[tool] = found
            return found
        beside = ((home or Path("/")) / tool).absolute()
        return str(beside) if (home or tool.startswith("/")) and shutil.which(beside) else None

    @cached_property
    def _found(self) -> dict[str, str]:
        return {}

    def _folders(self, name: str) -> Iterator[Path]:
        tool = known_tools().get(name) or Tool(name)
        if tool.package in self.distributions:
            yield Path(str(self.distributions[tool.package].locate_file(tool.folder)))
        if self.overlay:
            yield self.overlay / "bin"
        yield Path(self.python).parent
        yield from map(Path, os.get_exec_path())
        if tool.folder and not tool.package:
            yield from (found for entry in self.sys_path for found in Path(entry).glob(tool.folder))


class Toolchains:
    """The run's own, and those that its targets name, each opened when it is first needed."""

    def __init__(self, config: Config, own: Toolchain) -> None:
        self._config = config
        self._lock = threading.Lock()
        self._open: dict[str | None, Toolchain] = {None: own}

    def __getitem__(self, name: str | None) -> Toolchain:
        with self._lock if name else nullcontext():
            if name not in self._open:
                self._open[name] = open_toolchain(self._config.overridden(toolchain=name))
            return self._open[name]


def open_toolchain(config: Config) -> Toolchain:
    """The chosen toolchain, its releases installed if they are not yet."""
    settings = config.chosen_toolchain
    tools = {name: _executable(f"tool {name}", path) for name, path in settings.tools.items()}
    python = _executable("python", str(settings.python)) if settings.python else sys.executable
    own_path = [entry for entry in sys.path if entry not in ("", os.getcwd())]
    base = Toolchain(python, tuple(_path_of(python) if settings.python else own_path), None, tools)
    if not settings.releases:
        return base
    from farm.execution.toolchains.overlay import install

    present = {name: found.version for name, found in base.distributions.items()}
    overlay = install(settings.releases, present, python, config.cache.root / "toolchains")
    return Toolchain(python, (str(overlay), *base.sys_path), overlay, tools)


def is_binary(path: str) -> bool:
    """Not a script, which might run anything."""
    with open(path, "rb") as file:
        return file.read(4) == b"\x7fELF"


def _package_of(info: Path) -> str:
    return canonicalize_name(info.stem.partition("-")[0])


def _executable(what: str, path: str) -> str:
    if not (found := shutil.which(path) or shutil.which(os.path.abspath(path))):
        raise Mistake(f"{what}: `{path}` is not an executable file")
    return os.path.abspath(found)


def _path_of(python: str) -> list[str]:
    script = "import json, sys; print(json.dumps(sys.path))"
    done = subprocess.run([python, "-P", "-c", script], capture_output=True, text=True)
    if done.returncode or not done.stdout.endswith("]\n"):
        raise Mistake(f"python: `{python}` is not a Python of version 3.11 or later")
    return list(json.loads(done.stdout.splitlines()[-1]))


def _reported(tool: Tool, own_build: str) -> str | None:
    if not is_binary(own_build):
        return None
    done = subprocess.run([own_build, "--version"], capture_output=True, errors="replace")
    found = re.search(tool.version_pattern, done.stdout)
    return found[1] if found else None
