"""The files in which derived bounds go from the step that derives them to the comparison."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from farm_runners.comparison.stored import Stored
from farm_runners.protocol.actions import UNDERIVED
from farm_runners.tensors import Array

_INDEX = "bounds.json"


@dataclass(frozen=True)
class DerivedBound:
    """What one output may be. An integer that rounding cannot change needs none of this."""

    truth: Array | None = None
    bound: Array | None = None  # for each element. It is NaN for one that is not judged
    others: Sequence[Array] = ()  # the answers that overflow or flushed subnormals give
    mean_share: float = 1  # the most that the errors may be on average, as a share of the bounds
    independent: float = 1  # about how many of its errors are independent


@dataclass(frozen=True)
class StoredBound:
    """A DerivedBound as it is read back. The first of `answers` is the truth."""

    answers: list[Stored]
    bound: Stored
    mean_share: float
    independent: float


def save(folder: Path, outputs: Sequence[DerivedBound]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    index = []
    for at, output in enumerate(outputs):
        answers = []
        if output.truth is not None and output.bound is not None:
            answers = [output.truth, *output.others]
            np.save(folder / f"{at}-bound.npy", np.asarray(output.bound, np.float64, order="C"))
        for number, answer in enumerate(answers):
            np.save(folder / f"{at}-answer-{number}.npy", np.asarray(answer, order="C"))
        index.append([len(answers), output.mean_share, output.independent])
    (folder / _INDEX).write_text(json.dumps(index))


def save_refusal(folder: Path, why: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / UNDERIVED).write_text(why)


def load(folder: Path) -> list[StoredBound | None] | str:
    """Return the bound of each output of a call, or why the call has none."""
    # The calls of a program with a state have one refusal, in the folder above theirs.
    for refusal in (folder / UNDERIVED, folder.parent / UNDERIVED):
        if refusal.exists():
            return refusal.read_text()
    bounds: list[StoredBound | None] = []
    for at, (count, *figures) in enumerate(json.loads((folder / _INDEX).read_text())):
        answers = [Stored(folder / f"{at}-answer-{number}.npy") for number in range(count)]
        if answers:
            bounds.append(StoredBound(answers, Stored(folder / f"{at}-bound.npy"), *figures))
        else:
            bounds.append(None)
    return bounds
