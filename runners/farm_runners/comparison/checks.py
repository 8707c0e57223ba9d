"""What a program's own `check.*` operations were given. Executing records it, for comparing."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from farm_runners import tensors
from farm_runners.tensors import Array


@dataclass(frozen=True)
class Check:
    actual: Array
    expected: Array
    tolerance: dict[str, Any]


def save(outputs: str, checks: list[Check]) -> None:
    folder = Path(outputs, "checks")
    tensors.save_all(folder / "actual", (check.actual for check in checks))
    tensors.save_all(folder / "expected", (check.expected for check in checks))
    (folder / "tolerances.json").write_text(json.dumps([check.tolerance for check in checks]))


def saved(outputs: str) -> list[tuple[Path, Path, dict[str, Any]]]:
    if not (folder := Path(outputs, "checks")).is_dir():
        return []
    actual, expected = tensors.paths(folder / "actual"), tensors.paths(folder / "expected")
    tolerances = json.loads((folder / "tolerances.json").read_text())
    return list(zip(actual, expected, tolerances, strict=True))
