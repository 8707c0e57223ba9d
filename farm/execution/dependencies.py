"""What a recorded step depended on, and whether all of that is still as it was."""

import os
import sys
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from farm.execution.identity import Identities
from farm.execution.isolation.template import RUNNERS
from farm.execution.toolchains.toolchain import Toolchain
from farm.support.files import current_digest, digest, stamp
from farm.targets.registry import compiler_variables
from farm_runners.protocol.messages import Reads

Dependencies = dict[str, str]  # each thing as `KIND NAME`, with its state

# Python and the numerical libraries read these as they load, or in native code.
_READ_EARLY = (
    *("PYTHON", "LD_", "LC_", "LANG", "TZ", "NPY_", "NUMPY_", "OMP_", "MKL_", "OPENBLAS_"),
    *("ATEN_", "DNNL_", "ONEDNN_", "PYTORCH_", "ONNX_", "SYMPY_", "GLIBC_"),
)
_OF_NO_CONSEQUENCE = {"PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED"}
_LARGEST_FILE = 256 << 20


class Unknowable(Exception):
    """Its words say why a step cannot be cached."""


class Surroundings:
    """A toolchain's packages, and the host's files and variables."""

    def __init__(self, toolchain: Toolchain, identities: Identities) -> None:
        self._toolchain, self._identities = toolchain, identities
        self._packages: dict[str, str] = {}
        self._owners: dict[str, str | None] = {}

    @cached_property
    def interpreter(self) -> list[object]:
        """With the names of all that it could import, as one that was absent may have come."""
        folders = filter(os.path.isdir, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        importable = [sorted(set(os.listdir(folder)) - {"__pycache__"}) for folder in folders]
        python = self._identities.of_file(os.path.realpath(self._toolchain.python))
        return [python, sys.version, sorted(self._toolchain.distributions), importable]

    def variables(self) -> dict[str, str]:
        found = compiler_variables(*_READ_EARLY)
        return {name: value for name, value in found.items() if name not in _OF_NO_CONSEQUENCE}

    def noted(self, reads: Reads | None) -> Dependencies:
        if not reads or reads.unknown:
            raise Unknowable(reads.unknown if reads else "what it read was not recorded")
        modules = {file for file in reads.modules if not file.startswith(f"{RUNNERS}/")}
        owners = {file: self._owner(file) for file in modules}
        names = [f"variable {name}" for name in reads.variables]
        names += [f"package {name}" for name in sorted(set(filter(None, owners.values())))]
        names += [f"path {path}" for path in [*reads.paths, *(f for f in owners if not owners[f])]]
        names += [f"folder {path}" for path in reads.listed]
        noted = {name: self._state(name) for name in names}
        for path, then in reads.paths.items():
            if then != _stamp(path):
                raise Unknowable(f"{path} changed while it ran")
        return noted

    def hold(self, noted: Dependencies) -> bool:
        with suppress(Unknowable):
            return all(self._state(name) == state for name, state in noted.items())
        return False

    def _state(self, thing: str) -> str:
        kind, _, name = thing.partition(" ")
        if kind == "variable":  # as a digest, since it may be a secret
            return digest(os.environ.get(name))
        if kind == "package":
            if name not in self._packages:
                self._packages[name] = self._identities.of_package(name) or ""
            if not self._packages[name]:
                raise Unknowable(f"the content of the package {name} cannot be told")
            return self._packages[name]
        try:
            if os.path.isdir(name):
                return digest(sorted(os.listdir(name))) if kind == "folder" else "folder"
            if not os.path.isfile(name) and os.path.exists(name):
                raise Unknowable(f"it reads {name}, which is no plain file")
            if os.path.getsize(name) > _LARGEST_FILE:
                raise Unknowable(f"it reads {name}, which is too large to look at each time")
            return current_digest(name)
        except OSError as error:
            return type(error).__name__

    def _owner(self, file: str) -> str | None:
        """The installed package that has a module, and that vouches for its content."""
        if file not in self._owners:
            name = self._installed.get(file)
            self._owners[file] = name if name and self._is_told(name) else None
        return self._owners[file]

    def _is_told(self, package: str) -> bool:
        with suppress(Unknowable):
            return bool(self._state(f"package {package}"))
        return False

    @cached_property
    def _installed(self) -> dict[str, str]:
        return {
            file: name
            for name in self._toolchain.distributions
            for file in self._identities.modules_of(name)
        }


def _stamp(path: str) -> list[int] | None:
    with suppress(OSError, ValueError):
        return [] if Path(path).is_dir() else list(stamp(path)[:3])
    return None
