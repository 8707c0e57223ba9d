"""The generated programs of one seed, and the cases that run them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from farm.execution.executor import Executor
from farm.suite.case import Case
from farm.suite.catalog import Catalog
from farm.suite.resolve import resolve
from farm.support.documents import Keys
from farm.support.exits import Mistake, NoAnswer
from farm.targets.generators import GENERATORS
from farm_runners.protocol.actions import Step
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
        self._made: dict[int, Specimen] = {}

    def __getitem__(self, number: int) -> Specimen:
        if number not in self._made:
            numbers = range(number, number + _BATCH)
            self._made |= zip(numbers, self._generate(list(numbers)), strict=True)
        return self._made[number]

    def forget_before(self, number: int) -> None:
        self._made = {kept: program for kept, program in self._made.items() if kept >= number}

    def _generate(self, numbers: list[int]) -> list[Specimen]:
        campaign = self._campaign
        call = GENERATORS[campaign.frontend].call(
            "generate", seed=campaign.seed, numbers=numbers, is_dynamic=campaign.is_dynamic
        )
        outcome = self._executor.call(Step("generate", "reference", call, under_test=False))
        if outcome.status != "done":
            raise NoAnswer(f"no programs can be generated: {outcome.message}")
        return [Specimen(**data) for data in outcome.value]
