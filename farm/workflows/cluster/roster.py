"""The workers that a run may use. One whose compilers differ from the run's is refused."""

import sys
import time
from dataclasses import replace
from typing import Any

from farm.runs.identity import INSTALLED
from farm.support.text import for_log
from farm.targets.registry import known_packages
from farm.workflows.cluster import tasks
from farm.workflows.cluster.tasks import Survey

_NOT_COMPILERS = {"numpy", "ml-dtypes"}


class Roster:
    """The cluster's admitted and refused workers, by address."""

    def __init__(
        self,
        client: Any,
        run: tasks.ClusterRun,
        versions: dict[str, str],
        builds: dict[str, str] | None = None,
    ) -> None:
        self._client = client
        self._run = run
        self._builds = dict(builds or {})
        self.versions = dict(versions)
        self.members: dict[str, Survey] = {}
        self.refused: dict[str, str] = {}
        self.threads = 0
        self._asked: dict[str, Any] = {}  # the futures of pending surveys

    def assemble(self, patience: float) -> None:
        """Wait for every worker's survey, and up to `patience` seconds for a first worker."""
        deadline = time.monotonic() + patience
        self.refresh()
        while self._asked or (
            not self.members and not self.refused and time.monotonic() < deadline
        ):
            time.sleep(0.1)
            self.refresh()
        # For a package that the client lacks, the run takes the workers' version.
        for address, survey in sorted(self.members.items()):
            if self._admit(address, survey):
                self.versions = survey.versions | self.versions

    def refresh(self) -> None:
        """Drop lost workers, survey new ones, and admit or refuse those that have answered."""
        alive: dict[str, int] = self._client.nthreads()
        self.members = {
            address: survey for address, survey in self.members.items() if address in alive
        }
        newcomers = alive.keys() - self.members.keys() - self.refused.keys() - self._asked.keys()
        for address in newcomers:
            self._asked[address] = self._client.submit(
                tasks.survey, self._run, workers=[address], pure=False, priority=10
            )
        for address, future in list(self._asked.items()):
            if address not in alive:
                self._asked.pop(address).cancel()
            elif future.done():
                del self._asked[address]
                try:
                    self._admit(address, future.result(timeout=10))
                except Exception as error:
                    self._refuse(address, f"it cannot run the farm ({error})")
        self.threads = sum(alive[address] for address in self.members if address in alive)

    def _admit(self, address: str, survey: Survey) -> bool:
        """Admit a worker if its versions and builds match the run's, and return whether they do."""
        theirs = survey.versions | {"compiler-farm": survey.farm}
        ours = self.versions | {"compiler-farm": tasks.farm_build()}
        differing = [
            f"{name} {theirs[name]}, not {version}"
            for name, version in ours.items()
            if name not in _NOT_COMPILERS and theirs.get(name, version) != version
        ]
        own_builds = {
            name: build for name, build in survey.builds.items() if not name.startswith(INSTALLED)
        }
        for name, build in own_builds.items():
            if self._builds.get(name, build) != build:
                differing.append(f"a difference in {name}")
        if differing:
            self._refuse(address, f"it has {'; '.join(differing)}")
        else:
            # A new dict, since another thread may be going through the old one.
            self.members = self.members | {address: survey}
            self._builds = own_builds | self._builds
        return not differing

    def _refuse(self, address: str, why: str) -> None:
        self.members.pop(address, None)
        self.refused[address] = why
        print(for_log(f"farm: the worker {address} is refused: {why}"), file=sys.stderr)

    def having(self, kind: str) -> list[str]:
        """Return the workers that have a healthy device of this kind."""
        return [address for address, survey in self.members.items() if kind in survey.kinds]

    def give_up(self, address: str, kind: str) -> bool:
        """Send a worker no more work for a kind of device, if another worker can take it."""
        if not set(self.having(kind)) - {address}:
            return False
        if survey := self.members.get(address):
            self.members[address] = replace(survey, kinds=survey.kinds - {kind})
        return True

    def builders(self) -> list[str]:
        """Return the workers with all of the run's compilers, without GPU hosts if possible."""
        device_packages = {
            package.name for package in known_packages().values() if package.is_for_a_device
        }
        needed = self.versions.keys() - device_packages
        able = [
            address for address, survey in self.members.items() if needed <= survey.versions.keys()
        ]
        return [address for address in able if address not in self.having("cuda")] or able
