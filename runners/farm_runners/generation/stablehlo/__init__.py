"""Generates and shrinks StableHLO.

`rules` write operations through `builder`, and `edits` take them out again. Both work on a
`program`, which executes each operation with the evaluator while `definedness` watches.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from jaxlib.mlir import ir

from farm_runners.frameworks import stablehlo
from farm_runners.generation import drafts
from farm_runners.generation.dice import Dice
from farm_runners.generation.drafts import Draft
from farm_runners.generation.exactness import Undefined
from farm_runners.generation.simplifying import Edit
from farm_runners.generation.stablehlo import edits, traits
from farm_runners.generation.stablehlo.builder import Builder
from farm_runners.generation.stablehlo.program import (
    EMPTY,
    StablehloProgram,
    has_uses,
    set_results,
    unknown_axes,
)
from farm_runners.generation.stablehlo.rules import rules_for
from farm_runners.protocol.dtypes import DTYPES
from farm_runners.protocol.specimens import Specimen
from farm_runners.tensors import Array


class StablehloDraft(Draft):
    dtypes = tuple(DTYPES)

    def __init__(self, program: StablehloProgram) -> None:
        self._program = program

    @staticmethod
    @contextmanager
    def session() -> Iterator[None]:
        with stablehlo.parse_text("").context, ir.Location.unknown():
            yield

    @classmethod
    def written(cls, dice: Dice) -> "StablehloDraft":
        program = StablehloProgram(EMPTY, "main", [], is_strict=True)
        builder = Builder(dice=dice, program=program, rules=rules_for(dice), block=program.block)
        # Compilers refuse so much that is dynamic that a long program would seldom get through.
        builder.write(dice.randint(1, 4) if dice.is_dynamic else dice.randint(2, 14))
        values = [x.value for x in builder.pool]
        # Erase what failed rules left, so that it does not count as a use of anything.
        set_results(program.block, values)
        program.prune()
        set_results(program.block, [])
        results = [value for value in values if not has_uses(value) or dice.chance(0.1)]
        set_results(program.block, results)
        return cls(program)

    @classmethod
    def read(cls, text: str, entry: str, inputs: list[Array], is_strict: bool) -> "StablehloDraft":
        try:
            program = StablehloProgram(text, entry, inputs, is_strict)
        except (ir.MLIRError, KeyError) as error:
            raise Undefined(str(error)) from error
        program.execute_all()
        return cls(program)

    def keep(self, kept: Collection[int]) -> None:
        edits.keep(self._program, kept)

    def edits(self) -> Iterator[Edit]:
        return edits.edits_of(self._program)

    def finish(self, originals: list[Array]) -> Specimen:
        program = self._program
        program.prune()
        program.held.clear()
        program.execute_all()
        dynamic = [unknown_axes(argument.type) for argument in program.block.arguments]
        return Specimen(
            program.text(),
            drafts.describe_inputs(program.inputs, dynamic, originals),
            len(edits.removable(program)),
            traits.traits_of(program),
            traits.dtypes_of(program),
        )


generate: Any = partial(drafts.generate, StablehloDraft)
study: Any = partial(drafts.study, StablehloDraft)
keeping: Any = partial(drafts.keeping, StablehloDraft)
simpler: Any = partial(drafts.simpler, StablehloDraft)
