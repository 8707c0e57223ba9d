"""The Python, packages and executables that steps run with."""

import difflib
import importlib.metadata
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import cached_property
from importlib.machinery import PathFinder
from itertools import takewhile
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from farm.config import TOOLCHAINS, Config
from farm.support.exits import Mistake
from farm.targets.protocol.software import Tool
from farm.targets.registry import how_to_install, known_tools, standard_packages


@dataclass(frozen=True)
class Toolchain:
    """A Python with its packages, and the executables that the user has named."""

    python: str
    sys_path: tuple[str, ...]  # the overlay first, if there is one
    overlay: Path | None = None
    tools: dict[str, str] = field(default_factory=dict)
    named: tuple[str, ...] = ()  # the packages whose releases the user chose

    @cached_property
    def distributions(self) -> dict[str, importlib.metadata.Distribution]:
        """The installed packages. Names are read off their folders, since metadata is slow."""
        return {
            _package_of(info): importlib.metadata.Distribution.at(info)
            for folder in reversed(self.sys_path)
            for info in Path(folder).glob("*-info")
        }

    def has(self, package: str) -> bool:
        return canonicalize_name(package) in self.distributions

    def unmet(self, requirement: str) -> str | None:
        """Why a requirement does not hold, if it does not. It may name a package or a module."""
        if self.has(requirement):
            return None
        wanted = Requirement(requirement)
        if wanted.marker and not wanted.marker.evaluate():
            return None
        packages = [wanted.name] if self.has(wanted.name) else self.packages_with(wanted.name)
        if not packages and not self._has_module(wanted.name):
            near = difflib.get_close_matches(wanted.name.lower(), self.distributions, 1, 0.85)
            advice = f", or did you mean `{near[0]}`?" if near else ""
            return how_to_install(wanted.name) + advice
        for package in packages:
            version = self.version(package)
            if version and not wanted.specifier.contains(version, prereleases=True):
                return f"{requirement} is required, and {package} is {version}"
        return None

    def _has_module(self, name: str) -> bool:
        top, *inner = name.split(".")
        if top in sys.stdlib_module_names:
            return True
        places = [Path(location, *inner) for location in self.locations(top)]
        return any(
            place.is_file() or place.with_suffix(".py").is_file() or any(place.rglob("*.py"))
            for place in places
        )

    def locations(self, module: str, first: Iterable[str] = ()) -> list[str]:
        """The file or the folders that a step would import a top-level module from."""
        spec = PathFinder.find_spec(module, [*first, *self.sys_path])
        if not spec and self.python == sys.executable and module not in sys.stdlib_module_names:
            with suppress(ImportError, ValueError):  # an editable install may have its own finder
                spec = importlib.util.find_spec(module)
        if not spec:
            return []
        return list(spec.submodule_search_locations or filter(None, [spec.origin]))

    def packages_with(self, module: str) -> list[str]:
        """The installed packages that have files in a module."""
        return [name for name in self.distributions if module in self.modules_of(name)]

    def modules_of(self, package: str) -> set[str]:
        """The top-level modules that an installed package has, or would have by its name."""
        name = canonicalize_name(package)
        if name not in self._modules:
            self._modules[name] = _modules_of(self.distributions[name]) or {name.replace("-", "_")}
        return self._modules[name]

    @cached_property
    def _modules(self) -> dict[str, set[str]]:
        return {}

    def is_own_build(self, package: str) -> bool:
        """Whether it came from no index, or another copy of it comes first on the path."""
        found = self.distributions[canonicalize_name(package)]
        return bool(found.read_text("direct_url.json")) or self.is_hidden(package)

    def is_hidden(self, package: str) -> bool:
        """Whether a step would import another copy of an installed package."""
        found = self.distributions[canonicalize_name(package)]
        home = str(found.locate_file(""))
        before_it = takewhile(lambda folder: os.path.abspath(folder) != home, self.sys_path)
        earlier = [folder for folder in before_it if _may_hold_packages(folder)]
        if not earlier:
            return False
        modules = re.findall(r"^([^.,\n][^,\n]*\.py),", found.read_text("RECORD") or "", re.M)
        # Only the outermost are looked for, since a namespace such as `iree` is shared.
        packages = [path for path in modules if path.endswith("/__init__.py")]
        depth = min((path.count("/") for path in packages), default=0)
        outermost = {path for path in packages if path.count("/") == depth}
        outermost |= {path for path in modules if "/" not in path}
        if depth == 1:  # a single file of its name hides a package too
            outermost |= {path.replace("/__init__.py", ".py") for path in outermost}
        return any(os.path.exists(f"{folder}/{path}") for folder in earlier for path in outermost)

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
        """Return the versions of the standard packages, of those of `--with`, and of `more`."""
        standard = (package.name for package in standard_packages())
        names = dict.fromkeys([*standard, *self.laid_over(), *more])
        return {name: version for name in names if (version := self.version(name))}

    def laid_over(self) -> dict[str, str]:
        """The versions of the packages that `--with` named or brought."""
        names = [
            *self.named,
            *map(_package_of, self.overlay.glob("*-info") if self.overlay else []),
        ]
        return {name: version for name in names if (version := self.version(name))}

    def env_with(self, env: dict[str, str]) -> dict[str, str]:
        """Return a step's variables, with the overlay first on whatever PYTHONPATH it sets."""
        if not self.overlay:
            return env
        paths = [str(self.overlay), env.get("PYTHONPATH", os.environ.get("PYTHONPATH", ""))]
        return env | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}

    def find(self, tool: str, home: Path | None = None) -> str | None:
        """Look for an executable: by --tool, in the environment, on PATH, then in `home`."""
        if tool in self.tools:
            return self.tools[tool]
        if tool in self._found and os.access(self._found[tool], os.X_OK):
            return self._found[tool]
        if "/" not in tool:
            for folder in self._folders(tool):
                if shutil.which(folder / tool):
                    self._found[tool] = str((folder / tool).absolute())
                    return self._found[tool]
        if home is None and not os.path.isabs(tool):
            return None
        beside = ((home or Path("/")) / tool).absolute()
        return str(beside) if shutil.which(beside) else None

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
    """Return the config's chosen toolchain, first installing its releases if need be."""
    settings = config.chosen_toolchain
    tools = {name: _executable(f"tool {name}", path) for name, path in settings.tools.items()}
    python = _executable("python", str(settings.python)) if settings.python else sys.executable
    base = Toolchain(
        python, tuple(_path_of(python) if settings.python else _own_path()), None, tools
    )
    if not settings.releases:
        return base
    from farm.execution.toolchains.overlay import Environment, install, named_releases

    named = named_releases(settings.releases)
    versions = {name: found.version for name, found in base.distributions.items()}
    own_builds = frozenset(filter(base.is_own_build, versions))
    overlay = install(
        named, Environment(python, versions, own_builds), config.cache.root / TOOLCHAINS
    )
    return Toolchain(python, (str(overlay), *base.sys_path), overlay, tools, tuple(named))


def _own_path() -> list[str]:
    """Return the path that a step has: ours, without the script's folder and the current one."""
    first = []
    if pythonpath := os.environ.get("PYTHONPATH"):
        first = [os.path.abspath(entry) for entry in pythonpath.split(os.pathsep)]
    only_ours = ("", os.getcwd(), os.path.dirname(os.path.realpath(sys.argv[0])))
    rest = [entry for entry in sys.path if entry not in only_ours]
    return list(dict.fromkeys([*first, *rest]))


def _may_hold_packages(folder: str) -> bool:
    """Whether an entry of Python's path is a folder, and is not one of the standard library's."""
    is_standard = folder.endswith("lib-dynload") or os.path.isfile(f"{folder}/os.py")
    return os.path.isdir(folder) and not is_standard


def _modules_of(package: importlib.metadata.Distribution) -> set[str]:
    record = package.read_text("RECORD") or ""
    modules = set(re.findall(r"^(\w+)(?:/[^,\n]*|\.[^,/\n]*)?\.(?:py|so),", record, re.MULTILINE))
    modules.update((package.read_text("top_level.txt") or "").split())
    # An editable install lists only a file that adds its checkout to the path.
    for name in re.findall(r"^([^/,\n]+\.pth),", record, re.MULTILINE):
        with suppress(OSError):
            for line in Path(str(package.locate_file(name))).read_text().splitlines():
                if os.path.isabs(line):
                    modules.update(init.parent.name for init in Path(line).glob("*/__init__.py"))
    return modules


def is_binary(path: str) -> bool:
    """Whether an executable is native code. A script might run anything."""
    with open(path, "rb") as file:
        return file.read(4) == b"\x7fELF"


def _package_of(info: Path) -> str:
    return canonicalize_name(info.stem.partition("-")[0])


def _executable(what: str, path: str) -> str:
    found = shutil.which(path) or shutil.which(os.path.abspath(path))
    if not found:
        raise Mistake(f"{what}: `{path}` is not an executable file")
    return os.path.abspath(found)


def _path_of(python: str) -> list[str]:
    script = "import json, sys; print(json.dumps(sys.path))"
    done = subprocess.run([python, "-P", "-c", script], capture_output=True, text=True)
    if done.returncode or not done.stdout.endswith("]\n"):
        raise Mistake(f"python: `{python}` is not a Python of version 3.11 or later")
    return list(json.loads(done.stdout.splitlines()[-1]))


def _reported(tool: Tool, own_build: str) -> str | None:
    """Return the version that a build of a tool says that it has."""
    if not is_binary(own_build):
        return None
    done = subprocess.run([own_build, "--version"], capture_output=True, errors="replace")
    found = re.search(tool.version_pattern, done.stdout)
    return found[1] if found else None
