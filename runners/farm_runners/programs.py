"""Loads a suite's Python program."""

import random
import sys
import types
from pathlib import Path
from typing import Any

import numpy as np
import numpy.random

from farm_runners.protocol.outcomes import Broken


def load_entry(program: str, entry: str, seed: int) -> Any:
    """Seeded, so that the reference and the compiler see the same weights."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    path = Path(program).absolute()
    sys.path.insert(0, str(path.parent))
    module = sys.modules[path.stem] = types.ModuleType(path.stem)
    module.__file__ = str(path)
    exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    if not callable(found := getattr(module, entry, None)):
        raise Broken(f"the {path.stem} defines no function `{entry}`")
    return found
