"""Saves what a reference gave, with the name of each tensor within that."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from farm_runners.calls.nesting import leaves
from farm_runners.protocol.outcomes import Broken
from farm_runners.tensors import save_all

_NAMES = "names.json"


def save_reference(folder: str, values: list[Any], names: Sequence[str] = ()) -> None:
    """`names` say where each value lies in what the program gave."""
    if not values:
        raise Broken("the reference has no outputs, so there is nothing to compare")
    save_all(folder, values)
    if any(name not in ("result", f"result[{at}]") for at, name in enumerate(names)):
        Path(folder, _NAMES).write_text(json.dumps(names))


def save_result(folder: str, result: Any) -> None:
    named = leaves(result)
    save_reference(folder, [leaf for _, leaf in named], [name for name, _ in named])


def names_in(folder: str) -> list[str]:
    return json.loads(file.read_text()) if (file := Path(folder, _NAMES)).exists() else []
