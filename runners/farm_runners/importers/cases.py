"""What importers share: how a case's files are laid out, and how a test is refused."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from farm_runners import tensors
from farm_runners.tensors import Array

Entry = dict[str, Any]
Tolerance = dict[str, float]


class Refused(Exception):
    """The test cannot be a case. Tests that share a reason share its words."""


def entry(name: str, convert: Callable[[], Entry]) -> Entry:
    try:
        return {"name": name, **convert()}
    except Refused as reason:
        return refusal(name, reason)


def refusal(name: str, reason: Refused) -> Entry:
    return {"name": name, "refused": str(reason)}


def save(home: str, folder: Path, arrays: list[Array]) -> list[str]:
    """Returns them as a suite spells them."""
    if arrays:
        tensors.save_all(Path(home, folder), arrays)
    return [f"{tensors.describe(x)}=@{folder}/{at}.npy" for at, x in enumerate(arrays)]


def write(
    home: str,
    file: Path,
    program: bytes,
    inputs: list[Array],
    outputs: list[Array],
    tolerances: list[Tolerance],
) -> Entry:
    """Writes the program as `file`, and its tensors beside it."""
    Path(home, file.parent).mkdir(parents=True)
    Path(home, file).write_bytes(program)
    alike = all(tolerance == tolerances[0] for tolerance in tolerances)
    return {
        "file": str(file),
        "inputs": save(home, file.parent / "inputs", inputs),
        "reference": {"outputs": save(home, file.parent / "expected", outputs)},
        "tolerance": tolerances[0] if alike else tolerances,
    }
