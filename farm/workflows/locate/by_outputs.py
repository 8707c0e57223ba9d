"""Narrows down a mismatch in MLIR of any dialect by dropping the program's outputs.

No reference can run such operations one at a time. So the search keeps the wrong output, the other
outputs that the fault needs, and the operations that lead to them.
"""

import re
from dataclasses import replace
from pathlib import Path

from farm.jobs.host import LocalHost
from farm.reports import wording
from farm.runs.results import Result
from farm.suite.case import Case, CaseCall
from farm.suite.tensors import Tensor
from farm.support.exits import NoAnswer
from farm.workflows.triage import ir_edits
from farm.workflows.triage.shrinking import shrink_list
from farm.workflows.triage.stored_failure import expecting, saved, with_weights
from farm_runners.protocol.actions import EXPECTED
from farm_runners.protocol.graph import Operation

_NAME = re.compile(r'(?:.*?= )?\s*"?([\w.]+)')


class OutputSearch:
    """A search for the fewest outputs with which a program still mismatches."""

    def __init__(self, case: Case, result: Result, host: LocalHost, folder: Path) -> None:
        files = dict(case.attachments)
        count = result.first_wrong_call + 1  # The calls after the wrong one do not matter.
        self._expected = [
            saved(folder, call.folder(EXPECTED), files) for call in case.invocations[:count]
        ]
        self._written = self.smallest = replace(case, attachments=files, calls=case.calls[:count])
        self._entry = case.calls[count - 1].entry
        self._wrong = result.locatable_outputs[0]
        self._host = host
        self._folder = folder
        self.compiles = 0

    def run(self) -> None:
        again = self._run(self._written)
        if self._wrong not in again.locatable_outputs:
            raise NoAnswer(f"the mismatch does not show here; it is {wording.headline(again)}")
        if "memref<" not in (self._written.source or ""):  # with buffers, any operation may count
            others = [at for at in range(len(self._expected[-1])) if at != self._wrong]
            self._fails(others)
            shrink_list(others, self._fails)

    def span(self) -> list[Operation]:
        """Return the smallest case's operations, with their lines in the original program."""
        text = self._written.source or ""
        lines = text.split("\n")
        kept_lines = set((self.smallest.source or "").split("\n"))
        found = ir_edits.operations(text, self._entry)
        indented = [each for each in found if lines[each.lines.start][:1].isspace()]
        depth = min((each.depth for each in indented), default=0)
        starts = [each.lines.start for each in indented if each.depth == depth]
        span = []
        for at in starts:
            if lines[at] not in kept_lines:
                continue
            name = _NAME.match(lines[at])
            if name and "constant" not in name[1]:
                span.append(Operation(name[1], [], [], [f"{self._written.program}:{at + 1}"]))
        return span

    def _fails(self, others: list[int]) -> bool:
        """Whether the wrong output stays wrong beside only `others`. If so, keep that case."""
        case = self._written
        kept = sorted([self._wrong, *others])
        text = ir_edits.keeping_results(case.source or "", self._entry, kept)
        text = _without_dead_code(text, self._entry)
        calls = tuple(
            _keeping(call, expected, kept) if call.entry == self._entry else call
            for call, expected in zip(case.calls, self._expected, strict=True)
        )
        part = replace(case, source=ir_edits.without_unused_resources(text), calls=calls)
        has_failed = kept.index(self._wrong) in self._run(part).locatable_outputs
        if has_failed:
            self.smallest = part
        return has_failed

    def _run(self, case: Case) -> Result:
        self.compiles += 1
        (finding,) = self._host.runner.run_case(with_weights(case, self._folder), None)
        return finding.result


def _keeping(call: CaseCall, expected: tuple[Tensor, ...], kept: list[int]) -> CaseCall:
    """Return a call that expects only the outputs that are kept."""
    tolerance = call.tolerance
    if isinstance(tolerance, tuple):
        tolerance = tuple(tolerance[at] for at in kept)
    return replace(call, reference=expecting(expected[at] for at in kept), tolerance=tolerance)


def _without_dead_code(text: str, entry: str) -> str:
    before = ""
    while text != before:
        before = text
        defining = [each for each in ir_edits.operations(text, entry) if each.defines]
        text = ir_edits.without(text, defining, None)
    return text
