"""Loads a suite's Python program."""

import random
import sys
import types
from pathlib import Path
from typing import Any

import numpy as np
import numpy.random

from farm_runners.protocol.outcomes import Broken


def reseed(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)


def load(program: str, seed: int) -> types.ModuleType:
    """Seeded, so that the reference and the compiler see the same weights."""
    reseed(seed)
    path = Path(program).absolute()
    sys.path.insert(0, str(path.parent))
    module = sys.modules[path.stem] = types.ModuleType(path.stem)
    module.__file__ = str(path)
    exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    return module


def function(module: types.ModuleType, name: str) -> Any:
    if not callable(found := getattr(module, name, None)):
        raise Broken(f"the {module.__name__} defines no function `{name}`")
    return found


def load_entry(program: str, entry: str, seed: int) -> Any:
    return function(load(program, seed), entry)
