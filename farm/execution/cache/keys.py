"""A step's key: a digest of the step, the files that it reads, its software and its variables."""

import os
import sys
from collections.abc import Mapping
from functools import cache, cached_property
from pathlib import Path

from farm.execution.cache.dependencies import Unknowable
from farm.execution.cache.named_files import files_named_by, names_an_undeclared_file
from farm.execution.identity import Identities
from farm.support import machine
from farm.support.files import digest, file_digest
from farm.targets.environment import FLAG_VARIABLES
from farm.targets.registry import compiler_variables, known_tools
from farm_runners.protocol.actions import IDLE_VARIABLES, Call, Step, files_at

_MOST_RECORDED_BYTES = 256 << 20  # past which reading and writing an entry saves nothing
# Python and the numerical libraries read variables that begin so as they load, or in native code.
_READ_EARLY = (
    *("PYTHON", "LD_", "LC_", "LANG", "TZ", "NPY_", "NUMPY_", "OMP_", "MKL_", "OPENBLAS_"),
    *("ATEN_", "DNNL_", "ONEDNN_", "PYTORCH_", "ONNX_", "SYMPY_", "GLIBC_"),
)


class Keys:
    """Makes the keys of the steps that run under one toolchain."""

    def __init__(self, identities: Identities, salt: str) -> None:
        self._identities, self._salt = identities, salt
        self._variables_by_software: dict[object, dict[str, str]] = {}

    def of(self, step: Step, executable: str | None, folder: Path, owner: str) -> str:
        """Return the step's key. A recorded step's begins with `owner`, the digest of its case.

        Raises Unknowable if its output may depend on more than can be seen from here.
        """
        software_name = step.is_recorded, step.action.tool, step.action.packages
        if software_name not in self._variables_by_software:
            self._variables_by_software[software_name] = _variables_of(step)
        variables = self._variables_by_software[software_name]
        if not step.under_test:  # a reference is not given the shell's value of what it sets
            variables = {name: value for name, value in variables.items() if name not in step.env}
        files = [file for name in step.reads for file in files_at(folder / name)]
        if step.is_recorded:
            files = [file for file in files if file.parent.name != "__pycache__"]
            refuse_large(files)
        elif step.under_test:
            ambient_flags = [variables.get(name, "") for name in FLAG_VARIABLES]
            is_call = isinstance(step.action, Call)
            if names_an_undeclared_file(step, folder, ambient_flags if is_call else []):
                raise Unknowable("it names a file that it does not declare")
        software = self._identities.of(step, executable)
        if not software:
            raise Unknowable("the content of its packages cannot be told")
        contents = {str(file).removeprefix(str(folder)): file_digest(file) for file in files}
        try:  # a variable may name a linker, a plug-in or a preloaded library
            for path in files_named_by(variables.values()):
                contents[path] = self._identities.of_file(path)
        except OSError as error:
            raise Unknowable(str(error)) from error
        parts = [self._salt, repr(step), contents, software, variables, _cpu()]
        if step.is_recorded:
            return f"{owner}-{digest([parts, self._interpreter])}"
        return digest(parts)

    @cached_property
    def _interpreter(self) -> str:
        """Identify Python and what it can import, so that a newly installed module is a miss."""
        toolchain = self._identities.toolchain
        folders = filter(os.path.isdir, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        importable = [sorted(set(os.listdir(folder)) - {"__pycache__"}) for folder in folders]
        python = self._identities.of_file(os.path.realpath(toolchain.python))
        return digest([python, sys.version, sorted(toolchain.distributions), importable])


def _variables_of(step: Step) -> dict[str, str]:
    """The variables that the step's software may read unseen."""
    if step.is_recorded:
        return _relevant(compiler_variables(*_READ_EARLY))
    if not isinstance(step.action, Call):
        tool = known_tools().get(step.action.tool)
        if not tool or not tool.package:  # nothing is known of what it reads
            return _relevant(os.environ)
    return compiler_variables("LD_", "PYTHONPATH")


def _relevant(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if name not in IDLE_VARIABLES}


def refuse_large(files: list[Path]) -> None:
    if sum(file.stat().st_size for file in files) > _MOST_RECORDED_BYTES:
        raise Unknowable("its files are too large for the cache to be of use")


@cache
def _cpu() -> str:
    return digest(machine.cpu())
