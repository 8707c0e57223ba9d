"""Shrinks a program whose every value the farm can compute: StableHLO, or plain torch.

An operation can then be replaced by an input with its very values, and shapes, dtypes and
attributes can be simplified, since each candidate is executed before a compiler is given it.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from farm.execution.executor import Executor
from farm.jobs.workspace import Workspace
from farm.suite.case import Case
from farm.suite.tensors import Tensor
from farm.targets.generators import GENERATORS
from farm.workflows.triage.shrinking import shrink_list
from farm_runners.protocol.actions import Step
from farm_runners.protocol.specimens import Specimen

_SECONDS = 60  # for one step; a program that takes longer to evaluate is left to other means


class ProgramShrinker:
    """Shrinks a case's program and inputs, keeping each change for which `holds` is true."""

    def __init__(self, case: Case, executor: Executor, holds: Callable[[Case], bool]) -> None:
        self.case = case
        self._executor = executor
        self._holds = holds
        # None if the program cannot be taken apart, and then nothing is changed.
        self.specimen = self._ask("study", case)

    def drop_operations(self) -> None:
        whole = self.case

        def holds(kept: list[int]) -> bool:
            return bool(kept) and self._adopt(whole, self._ask("keeping", whole, kept=kept))

        if self.specimen:
            shrink_list(range(self.specimen.size), holds)

    def simplify(self, is_enough: Callable[[Specimen], bool] = lambda _: False) -> None:
        """Try each simplification once, and stop early at a program that `is_enough`."""
        tried: list[str] = []
        while self.specimen and not is_enough(self.specimen):
            simpler = self._ask("simpler", self.case, tried=tried)
            if not simpler:
                return
            size = self.specimen.size
            if not self._adopt(self.case, simpler):
                tried.append(simpler.edit)
            elif simpler.size > size:  # it has brought out the operations of a loop or a call
                self.drop_operations()

    def _adopt(self, origin: Case, specimen: Specimen | None) -> bool:
        if not specimen:
            return False
        kept = origin.calls[0].tensors
        inputs = tuple(
            kept[each] if isinstance(each, int) else Tensor.model_validate(each)
            for each in specimen.inputs
        )
        candidate = replace(origin, source=specimen.source, calls=origin.calls_with(inputs=inputs))
        if not self._holds(candidate):
            return False
        self.case = candidate
        self.specimen = specimen
        return True

    def _ask(self, function: str, case: Case, **args: Any) -> Specimen | None:
        runner = GENERATORS.get(str(case.frontend))
        if not runner or case.keeps_state or case.options or case.has_layouts:
            return None
        inputs = [tensor.model_dump(exclude_none=True) for tensor in case.calls[0].tensors]
        call = runner.call(function, program=case.program, entry=case.entry, inputs=inputs, **args)
        step = Step("shrink", "reference", call, under_test=False)
        if self._executor.precheck(step):
            return None
        with Workspace(self._executor, case) as workspace:
            outcome = self._executor.perform(step, workspace.folder, seconds=_SECONDS).outcome
        return Specimen(**outcome.value) if outcome.value else None
