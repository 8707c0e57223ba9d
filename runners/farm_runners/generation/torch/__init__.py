"""Generates and shrinks small torch functions, of one call to a statement.

`rules` write the statements, and `edits` take them out again. Both work on a `program`, which
executes each statement eagerly and has `definedness` check it.
"""

import ast
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from farm_runners import tensors
from farm_runners.frameworks.torch_inputs import to_numpy
from farm_runners.generation import drafts
from farm_runners.generation.dice import Dice
from farm_runners.generation.drafts import Draft
from farm_runners.generation.exactness import Undefined, require
from farm_runners.generation.simplifying import Edit, dtype_traits, value_traits
from farm_runners.generation.torch import edits
from farm_runners.generation.torch.program import TorchProgram, names_called
from farm_runners.generation.torch.rules import rules_for
from farm_runners.generation.torch.writer import Writer
from farm_runners.protocol.specimens import Specimen
from farm_runners.tensors import Array

_TRIES = 12  # for each statement that is wanted


class TorchDraft(Draft):
    dtypes = ("f32", "f64", "f16", "bf16", "i1", "i8", "i16", "i32", "i64", "ui8")

    def __init__(self, program: TorchProgram) -> None:
        self._program = program

    @classmethod
    def written(cls, dice: Dice) -> "TorchDraft":
        program = TorchProgram()
        writer, rules = Writer(dice=dice, program=program), rules_for(dice)
        count = dice.choice((2, 3, 4, 6, 8, 10))
        for _ in range(count * _TRIES):
            if len(program.statements) < count:
                with suppress(Undefined):
                    expression = ast.parse(dice.choice(rules)(writer), mode="eval").body
                    computed = program.execute(expression)
                    name = program.add(expression)
                    program.values[name] = computed
                    writer.pool.append(writer.named(name))
        used = {name for each in program.statements.values() for name in program.operands_of(each)}
        program.results = [n for n in program.statements if n not in used or dice.chance(0.1)]
        return cls(program)

    @classmethod
    def read(cls, text: str, entry: str, inputs: list[Array], is_strict: bool) -> "TorchDraft":
        program = TorchProgram.parsed(text, entry, inputs, is_strict)
        program.execute_all()
        return cls(program)

    def keep(self, kept: Collection[int]) -> None:
        edits.keep(self._program, kept)

    def edits(self) -> Iterator[Edit]:
        return edits.edits_of(self._program)

    def finish(self, originals: list[Array]) -> Specimen:
        program = self._program
        require(len(program.results), "it has no result")
        program.prune()
        program.execute_all()
        traits = set()
        dtypes = defaultdict(set)
        for name, expression in program.statements.items():
            operation = names_called(expression)[0]
            unusual = {node.arg for node in ast.walk(expression) if isinstance(node, ast.keyword)}
            for value in [*program.operands_of(expression), name]:
                array = to_numpy(program.values[value].tensor)
                unusual |= dtype_traits(array.dtype) | value_traits(array)
                dtypes[operation].add(tensors.dtype_name(array))
            traits |= {operation, *(f"{operation}: {each}" for each in unusual)}
        inputs = list(program.inputs.values())
        return Specimen(
            program.text(),
            drafts.describe_inputs(inputs, [()] * len(inputs), originals),
            len(program.statements),
            sorted(traits),
            {operation: sorted(each) for operation, each in dtypes.items()},
        )


generate: Any = partial(drafts.generate, TorchDraft)
study: Any = partial(drafts.study, TorchDraft)
keeping: Any = partial(drafts.keeping, TorchDraft)
simpler: Any = partial(drafts.simpler, TorchDraft)
