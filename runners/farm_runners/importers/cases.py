"""What importers share: how a case's files are laid out, and how a test is refused."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from farm_runners import tensors
from farm_runners.tensors import Array

Entry = dict[str, Any]
Tolerance = dict[str, float]


class Refused(Exception):
    """The test cannot be a case. Tests that are refused for one reason have the same message."""


def entry(name: str, convert: Callable[[], Entry]) -> Entry:
    try:
        return {"name": name, **convert()}
    except Refused as reason:
        return refusal(name, reason)


def refusal(name: str, reason: Refused) -> Entry:
    return {"name": name, "refused": str(reason)}


def save(home: str, folder: Path, arrays: list[Array]) -> list[str]:
    """Save arrays under `home`, and return the spec by which a suite names each."""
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
    """Write the program as `file` with its tensors beside it, and return the case's fields."""
    Path(home, file.parent).mkdir(parents=True)
    Path(home, file).write_bytes(program)
    alike = all(tolerance == tolerances[0] for tolerance in tolerances)
    return {
        "file": str(file),
        "inputs": save(home, file.parent / "inputs", inputs),
        "reference": {"outputs": save(home, file.parent / "expected", outputs)},
        "tolerance": tolerances[0] if alike else tolerances,
    }
