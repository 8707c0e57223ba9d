"""Passes over most programs that a target would only refuse again, or fail in a known way.

The programs themselves depend on nothing but the seed. Only which of them a target is given
depends on its answers so far.
"""

import random
from collections import Counter, defaultdict

from farm_runners.protocol.specimens import Specimen

_RARELY = 0.1  # some are still run, since one program does not show where a refusal ends


class Steering:
    """Decides which programs one target is given."""

    def __init__(self) -> None:
        self._triggers: set[frozenset[str]] = set()
        # For each dtype, how many programs with it worked and how many did not.
        self._by_dtype = defaultdict[str, Counter[bool]](Counter)

    def avoid(self, trigger: frozenset[str]) -> None:
        """Give the target fewer programs that have all these traits."""
        self._triggers.add(trigger)

    def note(self, program: Specimen, worked: bool) -> None:
        for dtype in _dtypes(program):
            self._by_dtype[dtype][worked] += 1

    def admits(self, number: int, program: Specimen) -> bool:
        # One number decides for every target, so that they run the same programs where they can.
        return random.Random(f"admit {number}").random() < self._chance(program)

    def _chance(self, program: Specimen) -> float:
        traits = set(program.traits)
        if any(trigger <= traits for trigger in self._triggers):
            return _RARELY
        # A target that lacks a dtype refuses it in every operation, each of which is a trigger of
        # its own. So a dtype whose programs mostly fail is also run less.
        counts = (self._by_dtype[dtype] for dtype in _dtypes(program))
        share = min(((each[True] + 1) / (each.total() + 1) for each in counts), default=1)
        return max(min(2 * share, 1), _RARELY)


def _dtypes(program: Specimen) -> set[str]:
    return {dtype for dtypes in program.dtypes.values() for dtype in dtypes}
