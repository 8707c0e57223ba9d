"""Where a run's cases are run: on this host's threads, or on a cluster."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from farm.config import Config
from farm.execution.toolchains.toolchain import Toolchain
from farm.jobs.builds import Uses
from farm.jobs.host import LocalHost
from farm.jobs.verdicts import Finding
from farm.jobs.workspace import Echo
from farm.suite.case import Case

if TYPE_CHECKING:
    from farm.workflows.bundles.bundle import Bundle


class Engine(Protocol):
    versions: dict[str, str]

    def devices(self, cases: list[Case]) -> list[str]:
        """Those that the cases can run on. Raises NoAnswer if a required one is missing."""

    def builds(self) -> dict[str, str]:
        """The digests of what the jobs use, as it is now."""

    def findings(
        self, cases: list[Case], out: Path, seconds: Mapping[str, float]
    ) -> Generator[Finding, None, None]: ...

    def close(self) -> None: ...


class LocalEngine:
    def __init__(
        self,
        config: Config,
        toolchain: Toolchain,
        scratch: Path,
        bundle: "Bundle | None" = None,
        packages: Sequence[str] = (),
        uses: Uses | None = None,
        echo: Echo | None = None,
    ) -> None:
        self._uses, self._echo = uses or Uses(), echo
        self.host, self._bundle = LocalHost(config, toolchain, scratch), bundle
        self.versions = bundle.versions_with(toolchain) if bundle else toolchain.versions(packages)

    def builds(self) -> dict[str, str]:
        found = self.host.builds.digests(self._uses)
        return found | {"the bundle": self._bundle.digest} if self._bundle else found

    def devices(self, cases: list[Case]) -> list[str]:
        if self._bundle:
            self._bundle.check_runs_on(self.host, cases)
        return self.host.prepare(target for case in cases for target in case.targets)

    def findings(
        self, cases: list[Case], out: Path, seconds: Mapping[str, float]
    ) -> Generator[Finding, None, None]:
        host, bundle = self.host, self._bundle

        def work(case: Case) -> Iterator[Finding]:
            with bundle.unpacked(case, host.scratch) if bundle else nullcontext() as prebuilt:
                yield from host.runner.run_case(case, out, prebuilt, self._echo)

        return host.map(work, cases, seconds, "running" if bundle else None)

    def close(self) -> None:
        self.host.close()
