"""The steps that generate and shrink programs, for any language that gives them a `Draft`."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import asdict, dataclass, replace
from itertools import count, islice
from pathlib import Path
from typing import Any, Self

from farm_runners.calls.inputs import make
from farm_runners.generation.dice import Dice
from farm_runners.generation.exactness import MOST_ELEMENTS, Undefined, require
from farm_runners.generation.simplifying import Edit, described
from farm_runners.protocol.specimens import Input, Specimen
from farm_runners.tensors import Array

Data = dict[str, Any]  # a Specimen, as JSON can carry it


class Draft(ABC):
    """A program that can be changed. Any of its methods may raise Undefined."""

    dtypes: tuple[str, ...]  # those that programs are written with

    @staticmethod
    def session() -> AbstractContextManager[None]:
        """Return the context within which drafts are used."""
        return nullcontext()

    @classmethod
    @abstractmethod
    def written(cls, dice: Dice) -> Self:
        """Write a random program."""

    @classmethod
    @abstractmethod
    def read(cls, text: str, entry: str, inputs: list[Array], is_strict: bool) -> Self:
        """Read and execute a program. If `is_strict`, it and its edits must have one answer."""

    @abstractmethod
    def keep(self, kept: Collection[int]) -> None:
        """Keep only these operations. What they took from the others becomes an input."""

    @abstractmethod
    def edits(self) -> Iterator[Edit]:
        """Yield the edits that would make it simpler. At most one may be applied."""

    @abstractmethod
    def finish(self, originals: list[Array]) -> Specimen:
        """Execute the program as it now is, and describe it."""


def generate(kind: type[Draft], seed: int, numbers: list[int], is_dynamic: bool) -> list[Data]:
    """Return the programs with these numbers. Each depends on only its number and the seed."""
    with kind.session():
        return [asdict(_generated(kind, f"{seed}/{number}", is_dynamic)) for number in numbers]


def _generated(kind: type[Draft], key: str, is_dynamic: bool) -> Specimen:
    for attempt in count():
        with suppress(Undefined):
            dice = Dice(f"{key}/{attempt}", list(kind.dtypes), is_dynamic)
            specimen = kind.written(dice).finish([])
            if not is_dynamic or any(trait.endswith(": dynamic") for trait in specimen.traits):
                return specimen
    raise AssertionError


@dataclass(frozen=True)
class _Original:
    """The program that is being shrunk."""

    kind: type[Draft]
    text: str
    entry: str
    inputs: list[Array]
    is_strict: bool

    def draft(self) -> Draft:
        return self.kind.read(self.text, self.entry, self.inputs, self.is_strict)


def _open(kind: type[Draft], program: str, entry: str, inputs: list[Input]) -> _Original:
    """Read a program. If it has one right answer, so must all that is made from it."""
    arrays = [make(spec, key="") for spec in inputs]
    original = _Original(kind, Path(program).read_text(), entry, arrays, is_strict=True)
    try:
        original.draft().finish(arrays)
    except Undefined:
        return replace(original, is_strict=False)
    return original


def study(kind: type[Draft], **program: Any) -> Data | None:
    """Describe a program, or return None if it cannot be executed one operation at a time."""
    with kind.session(), suppress(Undefined):
        original = _open(kind, **program)
        return asdict(original.draft().finish(original.inputs))
    return None


def keeping(kind: type[Draft], kept: list[int], **program: Any) -> Data | None:
    """Return a program with only some of its operations, or None if that is not valid."""
    with kind.session(), suppress(Undefined):
        original = _open(kind, **program)
        draft = original.draft()
        draft.keep(kept)
        return asdict(draft.finish(original.inputs))
    return None


def simpler(kind: type[Draft], tried: list[str], **program: Any) -> Data | None:
    """Return the first valid simplification of a program that is not among those `tried`."""
    with kind.session():
        original = _open(kind, **program)
        before = original.draft().finish(original.inputs)
        names = [edit.name for edit in original.draft().edits()]
        for at, name in enumerate(names):
            if name not in tried:
                with suppress(Undefined):
                    return asdict(replace(_edited(original, at, before), edit=name))
    return None


def _edited(original: _Original, at: int, before: Specimen) -> Specimen:
    draft = original.draft()
    (edit,) = islice(draft.edits(), at, at + 1)
    edit.apply()
    after = draft.finish(original.inputs)
    require(after.size, "it has no operation left")
    require((after.source, after.inputs) != (before.source, before.inputs), "nothing changed")
    # A new trait, such as an empty tensor, might bring a fault other than the one being shrunk.
    require(edit.may_add_traits or set(after.traits) <= set(before.traits), "it is no simpler")
    return after


def describe_inputs(
    arrays: Sequence[Array], dynamic: Sequence[Sequence[int]], originals: Sequence[Array]
) -> list[Input | int]:
    """Describe each array with its unknown dimensions, or say which original it still is."""
    inputs: list[Input | int] = []
    for array, axes in zip(arrays, dynamic, strict=True):
        same = [at for at, original in enumerate(originals) if original is array]
        if same and array.size > MOST_ELEMENTS:
            inputs.append(same[0])
        else:
            require(array.size <= MOST_ELEMENTS, "an input is too large to write out")
            inputs.append(described(array, axes))
    return inputs
