"""The operands of a program's own `check.*` operations, saved by `execute` for `compare`."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from farm_runners import tensors
from farm_runners.tensors import Array


@dataclass(frozen=True)
class Check:
    """One executed `check.*` operation: its two operands and its tolerance."""

    actual: Array
    expected: Array
    tolerance: dict[str, Any]


def save(outputs: str, checks: list[Check]) -> None:
    folder = Path(outputs, "checks")
    tensors.save_all(folder / "actual", (check.actual for check in checks))
    tensors.save_all(folder / "expected", (check.expected for check in checks))
    (folder / "tolerances.json").write_text(json.dumps([check.tolerance for check in checks]))


def saved(outputs: str) -> list[tuple[Path, Path, dict[str, Any]]]:
    """Return the actual file, the expected file and the tolerance of each saved check."""
    folder = Path(outputs, "checks")
    if not folder.is_dir():
        return []
    actual, expected = tensors.paths(folder / "actual"), tensors.paths(folder / "expected")
    tolerances = json.loads((folder / "tolerances.json").read_text())
    return list(zip(actual, expected, tolerances, strict=True))
