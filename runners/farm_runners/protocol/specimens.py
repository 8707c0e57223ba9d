"""A program that was generated or shrunk, as a runner hands it to the supervisor."""

from dataclasses import dataclass
from typing import Any

Input = dict[str, Any]  # a tensor as a suite describes it


@dataclass(frozen=True)
class Specimen:
    """A program and its inputs, with what is known of it from executing it."""

    source: str
    # A number stands for that input of the program from which this one was shrunk.
    inputs: list[Input | int]
    size: int  # how many operations it has that the shrinker can take out
    # What tells its faults from others: its operations, as in `pad`, and whatever is unusual in
    # each, as in `pad: unsigned` or `pad: interior padding`.
    traits: list[str]
    dtypes: dict[str, list[str]]  # those that each of its operations takes or gives
    edit: str = ""  # the simplification that made it
