"""The Python, packages and executables that steps run with."""

import importlib.metadata
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from packaging.utils import canonicalize_name

from farm.config import Config
from farm.support.exits import Mistake
from farm_runners.protocol.registry import (
    IREE_COMPILER,
    IREE_RUNTIME,
    JAX_CUDA_PLUGINS,
    PACKAGED_TOOLS,
)

# The packages whose versions a run records, each with the extra that installs it.
EXTRAS = {
    "jax": "jax",
    "jaxlib": "jax",
    **dict(zip(JAX_CUDA_PLUGINS, ("cuda12", "cuda13"), strict=True)),
    "torch": "torch",
    "torch-mlir": "mlir",
    IREE_COMPILER: "iree",
    IREE_RUNTIME: "iree-runtime",
    "onnx": "onnx",
    "enzyme-ad": "enzyme",
    "numpy": "",
    "ml-dtypes": "",
}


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
            if name == IREE_COMPILER and (own_build := self.tools.get("iree-compile")):
                self._versions[name] = _reported(own_build)
            else:
                found = self.distributions.get(name)
                self._versions[name] = found.version if found else None
        return self._versions[name]

    @cached_property
    def _versions(self) -> dict[str, str | None]:
        return {}

    def versions(self) -> dict[str, str]:
        laid = self.overlay.glob("*-info") if self.overlay else []
        names = dict.fromkeys([*EXTRAS, *map(_package_of, laid)])
        return {name: version for name in names if (version := self.version(name))}

    @property
    def cuda_plugin(self) -> str | None:
        return next(filter(self.has, JAX_CUDA_PLUGINS), None)

    @property
    def env(self) -> dict[str, str]:
        paths = filter(None, [str(self.overlay or ""), os.environ.get("PYTHONPATH")])
        return {"PYTHONPATH": os.pathsep.join(paths)} if self.overlay else {}

    def find(self, tool: str, home: Path | None = None) -> str | None:
        """By --tool, in the environment, on PATH, or else beside the suite at `home`."""
        if tool in self.tools:
            return self.tools[tool]
        candidates = [folder / tool for folder in self._folders(tool) if "/" not in tool]
        candidates += [(home or Path("/")) / tool] if home or tool.startswith("/") else []
        return next(
            (str(path) for path in map(Path.absolute, candidates) if shutil.which(path)), None
        )

    def _folders(self, tool: str) -> Iterator[Path]:
        package, folder = PACKAGED_TOOLS.get(tool, ("", ""))
        if package in self.distributions:
            yield Path(str(self.distributions[package].locate_file(folder)))
        if self.overlay:
            yield self.overlay / "bin"
        yield Path(self.python).parent
        yield from map(Path, os.get_exec_path())
        if tool == "ptxas":  # where NVIDIA's wheels put it
            yield from (
                found for entry in self.sys_path for found in Path(entry).glob("nvidia/*/bin")
            )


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

    overlay = install(settings.releases, base, config.cache.root / "toolchains")
    return Toolchain(python, (str(overlay), *base.sys_path), overlay, tools)


def how_to_install(package: str) -> str:
    extra = EXTRAS.get(package)
    needs = {"jax": "jax", "cuda12": "'jax[cuda12]'", "cuda13": "'jax[cuda13]'"}
    command = f"pip install {needs.get(extra or '', package)}"
    return f"{package} is not installed: `{command}`" + (f" (the extra `{extra}`)" if extra else "")


def series(version: str) -> str:
    """IREE's compiler and runtime work together if they agree in this much."""
    return ".".join(version.split(".")[:2])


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


def _reported(iree_compile: str) -> str | None:
    if not is_binary(iree_compile):
        return None
    done = subprocess.run([iree_compile, "--version"], capture_output=True, errors="replace")
    found = re.search(r"IREE compiler version (\d\S+)", done.stdout)
    return found[1] if found else None
