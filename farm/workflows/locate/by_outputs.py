"""For MLIR of any dialect, whose operations no reference can run one at a time.

It keeps the wrong output, the others that the fault needs, and the operations that lead to them.
"""

import re
from dataclasses import replace
from pathlib import Path

from farm.jobs.host import LocalHost
from farm.reports import wording
from farm.runs.results import Result
from farm.suite.case import Case
from farm.support.exits import NoAnswer
from farm.workflows.triage import ir_edits
from farm.workflows.triage.shrinking import shrink_list
from farm.workflows.triage.stored_failure import expecting, saved, with_weights
from farm_runners.protocol.actions import EXPECTED
from farm_runners.protocol.graph import Operation

_NAME = re.compile(r'(?:.*?= )?\s*"?([\w.]+)')


class OutputSearch:
    def __init__(self, case: Case, result: Result, host: LocalHost, folder: Path) -> None:
        files = dict(case.attachments)
        self._expected = saved(folder, EXPECTED, files)
        self._written = self.smallest = replace(case, attachments=files)
        self._wrong, self._host, self._folder = result.locatable_outputs[0], host, folder
        self.compiles = 0

    def run(self) -> None:
        if self._wrong not in (again := self._run(self._written)).locatable_outputs:
            raise NoAnswer(f"the mismatch does not show here; it is {wording.headline(again)}")
        if "memref<" not in (self._written.source or ""):  # with buffers, any operation may count
            others = [at for at in range(len(self._expected)) if at != self._wrong]
            self._fails(others)
            shrink_list(others, self._fails)

    def span(self) -> list[Operation]:
        """Those of the small case, where the user's own program has them."""
        text, kept = self._written.source or "", set((self.smallest.source or "").split("\n"))
        lines, found = text.split("\n"), ir_edits.operations(text, self._written.entry)
        inner = [each for each in found if lines[each.lines.start][:1].isspace()]
        depth = min((each.depth for each in inner), default=0)
        starts = [each.lines.start for each in inner if each.depth == depth]
        return [
            Operation(name[1], [], [], [f"{self._written.program}:{at + 1}"])
            for at in starts
            if lines[at] in kept and (name := _NAME.match(lines[at])) and "constant" not in name[1]
        ]

    def _fails(self, others: list[int]) -> bool:
        case, kept = self._written, sorted([self._wrong, *others])
        text, before = ir_edits.keeping_results(case.source or "", case.entry, kept), ""
        while text != before:
            defining = [each for each in ir_edits.operations(text, case.entry) if each.defines]
            before, text = text, ir_edits.without(text, defining, None)
        tolerance = case.calls[0].tolerance
        if isinstance(tolerance, tuple):
            tolerance = tuple(tolerance[at] for at in kept)
        reference = expecting(self._expected[at] for at in kept)
        calls = case.calls_with(reference=reference, tolerance=tolerance)
        part = replace(case, source=ir_edits.without_unused_resources(text), calls=calls)
        if has_failed := kept.index(self._wrong) in self._run(part).locatable_outputs:
            self.smallest = part
        return has_failed

    def _run(self, case: Case) -> Result:
        self.compiles += 1
        (finding,) = self._host.runner.run_case(with_weights(case, self._folder), None)
        return finding.result
