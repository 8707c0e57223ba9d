"""Saves a reference's outputs, with the name that each tensor has in the nested result."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from farm_runners.calls.nesting import leaves
from farm_runners.protocol.outcomes import Broken
from farm_runners.tensors import Array, save, save_all

_NAMES = "names.json"
_REMARKS = "remarks.json"


@dataclass(frozen=True)
class Remarks:
    """What a reference has to say of its outputs."""

    open_points: Sequence[str] = ()  # what the specification leaves open, of all that it met
    fallbacks: Sequence[str] = ()  # the operations that it left to another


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


def save_remarks(folder: str, remarks: Remarks, open_elements: Sequence[Array]) -> None:
    """Save a reference's remarks, with a mask for each output of the elements that are open."""
    if remarks.open_points or remarks.fallbacks:
        Path(folder, _REMARKS).write_text(json.dumps(asdict(remarks)))
    for at, mask in enumerate(open_elements):
        if mask.any():
            path = open_elements_of(Path(folder, f"{at}.npy"))
            path.parent.mkdir(exist_ok=True)
            save(path, mask)


def remarks_in(folder: str) -> Remarks:
    file = Path(folder, _REMARKS)
    return Remarks(**json.loads(file.read_text())) if file.exists() else Remarks()


def open_elements_of(output: Path) -> Path:
    """Return the file that marks the elements of an expected output which have no one value."""
    return output.parent / "open" / output.name
