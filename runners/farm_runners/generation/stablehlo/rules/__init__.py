"""How to write each operation. Each file has a family of rules, which it adds to `table`."""

from farm_runners.generation.dice import Dice
from farm_runners.generation.stablehlo.builder import Rule
from farm_runners.generation.stablehlo.rules import (  # noqa: F401
    contractions,
    control,
    elementwise,
    indexing,
    reductions,
    shapes,
)
from farm_runners.generation.stablehlo.rules.table import WEIGHTED_RULES

_RULES_IN_A_PROGRAM = 12


def rules_for(dice: Dice) -> list[Rule]:
    """Choose the few rules of one program, so that it meets the same operations more than once."""
    ordered = sorted(WEIGHTED_RULES, key=lambda each: each.family)  # whatever was imported first
    weights = [each.weight for each in ordered]
    return [each.write for each in dice.choices(ordered, weights, k=_RULES_IN_A_PROGRAM)]
