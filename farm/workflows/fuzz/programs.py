"""The generated programs of one seed, and the cases that run them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from farm.execution.executor import Executor
from farm.reports.console import say
from farm.suite.case import Case
from farm.suite.catalog import Catalog
from farm.suite.resolve import resolve
from farm.support.documents import Keys
from farm.support.exits import Mistake, NoAnswer
from farm.targets.generators import GENERATORS
from farm_runners.protocol.actions import Step
from farm_runners.protocol.outcomes import Outcome
from farm_runners.protocol.specimens import Specimen

_BATCH = 20  # programs from one process


@dataclass(frozen=True)
class Campaign:
    """What decides a hunt's programs, and how each is made into a case."""

    frontend: str
    seed: int
    is_dynamic: bool
    suite: Path  # where the cases count as written
    catalog: Catalog
    timeout: float

    def case(self, name: str, source: str, inputs: Sequence[Any], targets: Sequence[str]) -> Case:
        def refuse(_: Keys, problem: str) -> None:
            raise Mistake(f"--frontend {self.frontend}: {problem}")

        written = {"name": name, "frontend": self.frontend, "source": source}
        more = {"inputs": list(inputs), "targets": list(targets), "timeout": self.timeout}
        case = resolve(written | more, {}, self.suite, 0, refuse, self.catalog)
        assert case
        return case


class ProgramStream:
    """The programs of a campaign, by number. They are made in batches, and few are kept."""

    def __init__(self, campaign: Campaign, executor: Executor) -> None:
        self._campaign = campaign
        self._executor = executor
        self._made: dict[int, Specimen | None] = {}

    def get(self, number: int) -> Specimen | None:
        """Return a program, or None if writing it failed, as when eager torch crashes on it."""
        if number not in self._made:
            self._make(list(range(number, number + _BATCH)))
        return self._made[number]

    def forget_before(self, number: int) -> None:
        self._made = {kept: program for kept, program in self._made.items() if kept >= number}

    def _make(self, numbers: list[int]) -> None:
        batch = self._generate(numbers)
        if batch.status == "done":
            self._made |= zip(numbers, (Specimen(**data) for data in batch.value), strict=True)
            return
        alone = {number: self._generate([number]) for number in numbers}
        if not any(outcome.value for outcome in alone.values()):
            raise NoAnswer(f"no programs can be generated: {batch.message}")
        for number, outcome in alone.items():
            self._made[number] = Specimen(**outcome.value[0]) if outcome.value else None
            if not outcome.value:
                say(f"Program {number} could not be written: {outcome.signature}", "yellow")

    def _generate(self, numbers: list[int]) -> Outcome:
        campaign = self._campaign
        call = GENERATORS[campaign.frontend].call(
            "generate", seed=campaign.seed, numbers=numbers, is_dynamic=campaign.is_dynamic
        )
        return self._executor.call(Step("generate", "reference", call, under_test=False))
