"""The entry point of every runner process: `python -P launch.py MODULE ARGS...` calls MODULE.main.

It loads the package by its path, so that a Python without the farm installed can run it, and sees
nothing else of the supervisor's environment.
"""

import importlib
import importlib.util
import sys
from pathlib import Path

if __name__ == "__main__":
    spec = importlib.util.spec_from_file_location(
        "farm_runners", Path(__file__).with_name("__init__.py")
    )
    assert spec is not None
    sys.modules["farm_runners"] = importlib.util.module_from_spec(spec)
    importlib.import_module(f"farm_runners.{sys.argv[1]}").main(*sys.argv[2:])
