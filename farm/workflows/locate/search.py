"""Searches a program for its first wrong operation, and for the smallest part that fails.

The whole program is compiled with more of its values as outputs: at first those between a few long
pieces, and then those within a piece that went wrong, until the pieces are single operations.
"""

import math
from dataclasses import dataclass
from typing import Literal

from farm.reports import wording
from farm.suite.schema import Tolerance
from farm.support.exits import NoAnswer
from farm.workflows.locate.probes import Probe, Prober
from farm.workflows.triage.shrinking import shrink_list
from farm_runners.protocol.graph import Error

_PIECES = 16
_MOST_AT_ONCE = 48  # operations whose results are all exposed together
_MOST_THINNED = 16  # operations of a span, from which some in the middle are then taken


@dataclass(frozen=True)
class Located:
    cause: Literal["operation", "together", "rounding"]
    span: list[int]  # the operations of the small case
    probe: Probe
    wrong: tuple[int, Error] | None = None


class Search:
    def __init__(self, prober: Prober) -> None:
        self._prober, self._graph = prober, prober.graph
        self.operations = [at for at, x in enumerate(self._graph.operations) if not x.is_helper]
        self.growth: dict[int, float] = {}  # the error after each operation that was looked at
        self.smallest: Located | None = None
        self._has_vanished = False
        self._tolerance: Tolerance | None = None
        self._least_error = 0.0

    def run(self) -> None:
        """`smallest` is kept up to date, for a search that is cut short."""
        if wrong := self._first_wrong(self.operations):
            self._isolate(*wrong)
            return
        whole = self._prober.run(self.operations, self._graph.outputs)
        if not whole.wrong:
            raise NoAnswer(_why_not_shown(whole))
        self.smallest = Located(
            "together" if self._has_vanished else "rounding", self.operations, whole
        )
        # Rounding elsewhere must not pass for a gross fault.
        self._least_error = min(max(whole.errors[name].total for name in whole.wrong) / 10, 1e-2)
        self._cut_the_end()
        self._cut_the_start()

    def _first_wrong(self, window: list[int]) -> tuple[int, Error] | None:
        size = 1 if len(window) <= _MOST_AT_ONCE else math.ceil(len(window) / _PIECES)
        pieces = [window[at : at + size] for at in range(0, len(window), size)]
        ends = [self._graph.escaping(piece) for piece in pieces]
        given = [x for x in self._graph.cut(set(window), [])[1] if x not in self._graph.inputs]
        exposed = dict.fromkeys([*self._graph.outputs, *given, *(x for end in ends for x in end)])
        probe = self._prober.run(self.operations, list(exposed), window)
        if not set(probe.wrong) & set(self._graph.outputs):
            self._has_vanished = True
            return None
        errors = [[probe.errors[name] for name in end] for end in ends]
        for piece, each in zip(pieces, errors, strict=True):
            self.growth |= {piece[-1]: max(error.total for error in each)} if each else {}
        for piece, each in zip(pieces, errors, strict=True):
            if error := next((error for error in each if error.own > error.rounding), None):
                if size == 1:
                    self.smallest = Located("operation", self.operations, probe, (piece[0], error))
                    return piece[0], error
                if (wrong := self._first_wrong(piece)) or self._has_vanished:
                    return wrong
        return None

    def _isolate(self, wrong: int, error: Error) -> None:
        """The operation alone, or with as few of those before it as it needs to go wrong."""
        bound = float(f"{error.rounding:.0e}") if error.rounding else 0
        self._tolerance = Tolerance(rtol=bound, atol=float(f"{bound * error.scale:.0e}"))
        before = self.operations[: self.operations.index(wrong) + 1]
        if not self._fails([wrong]) and self._fails(before):
            self._cut_the_start()

    def _fails(self, span: list[int]) -> bool:
        assert self.smallest is not None
        wrong = self.smallest.wrong
        if not (outputs := self._graph.escaping(span)) or (wrong and wrong[0] not in span):
            return False
        probe = self._prober.run(span, outputs, tolerance=self._tolerance)
        suspects = self._graph.operations[wrong[0]].results if wrong else outputs
        if not any(
            probe.errors[x].total >= self._least_error for x in probe.wrong if x in suspects
        ):
            return False
        self.smallest = Located(self.smallest.cause, span, probe, wrong)
        return True

    @property
    def _span(self) -> list[int]:
        return self.smallest.span if self.smallest else []

    def _cut_the_end(self) -> None:
        too_short = 0
        while len(self._span) - too_short > 1:
            if not self._fails(self._span[: (middle := (too_short + len(self._span)) // 2)]):
                too_short = middle

    def _cut_the_start(self) -> None:
        too_short = 0
        while len(self._span) - too_short > 1:
            # Short spans first, since they are the likelier and the quicker to compile.
            length = min(2 * too_short + 1, (too_short + len(self._span)) // 2)
            if not self._fails(self._span[-length:]):
                too_short = length
        if 2 < len(span := self._span) <= _MOST_THINNED:
            shrink_list(span[1:-1], lambda kept: self._fails([span[0], *kept, span[-1]]))


def _why_not_shown(whole: Probe) -> str:
    if whole.result.status != "pass":
        return f"the mismatch does not show here; what happens is {wording.headline(whole.result)}"
    return (
        "the compiled program agrees with its own operations, run one at a time. Either the"
        " mismatch does not show here, or the case's reference is wrong, or the fault needs what"
        " is lost in taking a program apart, such as a donated argument"
    )
