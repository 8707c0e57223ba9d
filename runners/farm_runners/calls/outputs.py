"""Saves a reference's outputs, with the name that each tensor has in the nested result."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from farm_runners.calls.nesting import leaves
from farm_runners.protocol.outcomes import Broken
from farm_runners.tensors import save_all

_NAMES = "names.json"


def save_reference(folder: str, values: list[Any], names: Sequence[str] = ()) -> None:
    """Save a reference's outputs. `names` say where each lies in the program's result."""
    if not values:
        raise Broken("the reference has no outputs, so there is nothing to compare")
    save_all(folder, values)
    if any(name not in ("result", f"result[{at}]") for at, name in enumerate(names)):
        Path(folder, _NAMES).write_text(json.dumps(names))


def save_result(folder: str, result: Any) -> None:
    named = leaves(result)
    save_reference(folder, [leaf for _, leaf in named], [name for name, _ in named])


def names_in(folder: str) -> list[str]:
    file = Path(folder, _NAMES)
    if not file.exists():
        return []
    names: list[str] = json.loads(file.read_text())
    return names
