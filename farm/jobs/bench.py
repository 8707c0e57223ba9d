"""A case's working folder, and the steps performed in it. A step that jobs share runs once."""

import shutil
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from farm.jobs import plan
from farm.jobs.failures import culprit
from farm.jobs.host import Host, Performed
from farm.suite.case import Case
from farm_runners.protocol.registry import TARGETS
from farm_runners.protocol.steps import Step

Trail = tuple[Performed, ...]  # a job's steps so far; only the last can be other than `done`


@dataclass(frozen=True)
class Built:
    """A case's building steps, as another host performed them."""

    trails: dict[str, Trail]  # by target
    versions: dict[str, str]
    folder: Path  # what those steps wrote

    def trail(self, target: str) -> Trail:
        return self.trails.get(target) or self.trails[TARGETS[target].like]


class Bench:
    def __init__(
        self,
        host: Host,
        case: Case,
        built: Built | None = None,
        afresh: bool = False,
        triage: bool = True,
    ) -> None:
        self.host, self.case, self.built = host, case, built
        self._afresh, self._triage = afresh, triage
        self.folder = Path(tempfile.mkdtemp(dir=host.scratch))
        self.unreported: list[Performed] = []  # since a job last took them for its timings
        self._performed: dict[str, Performed] = {}
        if built:
            shutil.copytree(built.folder, self.folder, dirs_exist_ok=True)
        else:
            case.lay_out(self.folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def build(self, target: str) -> Trail:
        """All that needs no device, for a host that may have one."""
        site = replace(self.host.sites[TARGETS[target].like or target], absent="building")
        return self._advance((), plan.building(self.case, target, self.host.config, site))

    def run(self, target: str, afresh: bool = False) -> Trail:
        """`afresh` does the running steps again, in a new worker."""
        config, site = self.host.config, self.host.sites[target]
        running = plan.running(self.case, target, config, site)
        for step in running if afresh else ():
            self._performed.pop(step.name, None)
        if self.built:
            return self._advance(self.built.trail(target), running, afresh)
        building = plan.building(
            self.case, target, config, self.host.sites[TARGETS[target].like or target]
        )
        return self._advance((), building + running, afresh)

    def _advance(self, trail: Trail, steps: list[Step], afresh: bool = False) -> Trail:
        if trail and trail[-1].outcome.status != "done":
            return trail
        # First, so that a job which cannot finish here does not take on a shared step's failure.
        for step in steps:
            if obstacle := self.host.obstacle(step, self.case.path.parent):
                return (*trail, Performed(step, obstacle))
        for step in steps:
            if step.name not in self._performed:
                self._performed[step.name] = self._perform(step, afresh)
                self.unreported.append(self._performed[step.name])
            trail = (*trail, self._performed[step.name])
            if trail[-1].outcome.status != "done":
                break
        return trail

    def _perform(self, step: Step, afresh: bool) -> Performed:
        home, seconds = self.case.path.parent, self.case.timeout
        performed = self.host.perform(step, self.folder, home, seconds, afresh or self._afresh)
        if performed.outcome.failed and (self._triage or culprit.decides_signature(performed)):
            return culprit.name_pass(self.host, performed, self.folder, seconds)
        return performed
