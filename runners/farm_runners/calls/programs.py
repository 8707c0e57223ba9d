"""Loads a suite's Python program."""

import pkgutil
import random
import sys
import types
from pathlib import Path
from typing import Any

import numpy as np
import numpy.random

from farm_runners.protocol.outcomes import Broken

_program_folders: set[str] = set()  # those that this process has put on its path


def reseed(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)


def load(program: str, seed: int) -> types.ModuleType:
    """Execute a program's file, and return it as a module."""
    reseed(seed)  # so that the reference and the compiler see the same weights
    path = Path(program).absolute()
    _import_from(path.parent)
    module = sys.modules[path.stem] = types.ModuleType(path.stem)
    module.__file__ = str(path)
    exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    return module


def _import_from(folder: Path) -> None:
    """Put a program's folder first on the import path, in place of any earlier program's."""
    for earlier in _program_folders - {str(folder)}:  # a device's worker serves case after case
        _forget(earlier)
    if str(folder) in _program_folders:
        return
    for helper in pkgutil.iter_modules([str(folder)]):
        is_taken = helper.name in sys.modules or helper.name in sys.builtin_module_names
        if is_taken and helper.name not in ("program", "reference"):
            raise Broken(
                f"the helper `{helper.name}` has the name of a module that is loaded already\n"
                "That one would be imported in its place. Rename the helper."
            )
    _program_folders.add(str(folder))
    sys.path.insert(0, str(folder))


def _forget(folder: str) -> None:
    """Take a folder off the import path, and unload the modules that came from it."""

    def is_from_there(module: types.ModuleType) -> bool:
        attributes = getattr(module, "__dict__", {})
        places = [attributes.get("__file__"), *getattr(attributes.get("__path__"), "_path", ())]
        return any(str(place).startswith(f"{folder}/") for place in places)

    stale = [name for name, module in list(sys.modules.items()) if is_from_there(module)]
    for name in stale:
        del sys.modules[name]
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    _program_folders.remove(folder)


def function(module: types.ModuleType, name: str) -> Any:
    found = getattr(module, name, None)
    if not callable(found):
        raise Broken(f"the {module.__name__} defines no function `{name}`")
    return found


def load_entry(program: str, entry: str, seed: int) -> Any:
    return function(load(program, seed), entry)
