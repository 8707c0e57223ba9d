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
_MOST_THINNED = 16  # the longest span from which inner operations are also dropped


@dataclass(frozen=True)
class Located:
    """A failing part of a program, with its first wrong operation if one was found."""

    cause: Literal["operation", "together", "rounding"]
    span: list[int]  # the operations of the small case
    probe: Probe
    wrong: tuple[int, Error] | None = None


class Search:
    """A search of a program's graph, in which an operation is named by its index."""

    def __init__(self, prober: Prober) -> None:
        self._prober = prober
        self._graph = prober.graph
        self.operations = [
            at for at, operation in enumerate(self._graph.operations) if not operation.is_helper
        ]
        self.growth: dict[int, float] = {}  # the error after each operation that was looked at
        self.smallest: Located | None = None
        self._has_vanished = False  # the mismatch went away when more values were exposed
        self._tolerance: Tolerance | None = None
        self._least_error = 0.0

    def run(self) -> None:
        """Run the search. `smallest` always holds the best so far, in case time runs out."""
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
        worst = max(whole.errors[name].total for name in whole.wrong)
        self._least_error = min(worst / 10, 1e-2)
        self._cut_the_end()
        self._cut_the_start()

    def _first_wrong(self, window: list[int]) -> tuple[int, Error] | None:
        """Return the first operation in `window` whose own error is more than rounding."""
        size = 1 if len(window) <= _MOST_AT_ONCE else math.ceil(len(window) / _PIECES)
        pieces = [window[at : at + size] for at in range(0, len(window), size)]
        ends = [self._graph.escaping(piece) for piece in pieces]
        _, window_inputs = self._graph.cut(set(window), [])
        incoming = [name for name in window_inputs if name not in self._graph.inputs]
        outgoing = [name for end in ends for name in end]
        exposed = dict.fromkeys([*self._graph.outputs, *incoming, *outgoing])
        probe = self._prober.run(self.operations, list(exposed), window)
        if not set(probe.wrong) & set(self._graph.outputs):
            self._has_vanished = True
            return None
        errors = [[probe.errors[name] for name in end] for end in ends]
        for piece, piece_errors in zip(pieces, errors, strict=True):
            if piece_errors:
                self.growth[piece[-1]] = max(error.total for error in piece_errors)
        for piece, end in zip(pieces, ends, strict=True):
            error = next((probe.errors[name] for name in end if _is_wrong(probe, name)), None)
            if not error:
                continue
            if size == 1:
                self.smallest = Located("operation", self.operations, probe, (piece[0], error))
                return piece[0], error
            wrong = self._first_wrong(piece)
            if wrong or self._has_vanished:
                return wrong
        return None

    def _isolate(self, wrong: int, error: Error) -> None:
        """Shrink the case to the wrong operation, and as few earlier ones as it needs to fail."""
        assert self.smallest is not None
        if self.smallest.probe.result.bound != "derived":
            bound = float(f"{error.rounding:.0e}") if error.rounding else 0
            self._tolerance = Tolerance(rtol=bound, atol=float(f"{bound * error.scale:.0e}"))
        before = self.operations[: self.operations.index(wrong) + 1]
        if not self._fails([wrong]) and self._fails(before):
            self._cut_the_start()

    def _fails(self, span: list[int]) -> bool:
        """Whether `span` still fails by itself. If so, it becomes `smallest`."""
        assert self.smallest is not None
        wrong = self.smallest.wrong
        outputs = self._graph.escaping(span)
        if not outputs or (wrong and wrong[0] not in span):
            return False
        probe = self._prober.run(span, outputs, tolerance=self._tolerance)
        suspects = self._graph.operations[wrong[0]].results if wrong else outputs
        errors = (probe.errors[name].total for name in probe.wrong if name in suspects)
        if not any(error >= self._least_error for error in errors):
            return False
        self.smallest = Located(self.smallest.cause, span, probe, wrong)
        return True

    @property
    def _span(self) -> list[int]:
        return self.smallest.span if self.smallest else []

    def _cut_the_end(self) -> None:
        too_short = 0
        while len(self._span) - too_short > 1:
            middle = (too_short + len(self._span)) // 2
            if not self._fails(self._span[:middle]):
                too_short = middle

    def _cut_the_start(self) -> None:
        too_short = 0
        while len(self._span) - too_short > 1:
            # Short spans first, since they are the likelier and the quicker to compile.
            length = min(2 * too_short + 1, (too_short + len(self._span)) // 2)
            if not self._fails(self._span[-length:]):
                too_short = length
        span = self._span
        if 2 < len(span) <= _MOST_THINNED:
            shrink_list(span[1:-1], lambda kept: self._fails([span[0], *kept, span[-1]]))


def _is_wrong(probe: Probe, name: str) -> bool:
    """Whether a value has more error than rounding explains, given that those before it do not."""
    if probe.result.bound == "derived":
        return name in probe.wrong
    # A written tolerance was meant for the outputs alone.
    return probe.errors[name].own > probe.errors[name].rounding


def _why_not_shown(whole: Probe) -> str:
    if whole.result.status != "pass":
        return f"the mismatch does not show here; what happens is {wording.headline(whole.result)}"
    return (
        "the compiled program agrees with its own operations, run one at a time. Either the"
        " mismatch does not show here, or the case's reference is wrong, or the fault needs what"
        " is lost in taking a program apart, such as a donated argument"
    )
