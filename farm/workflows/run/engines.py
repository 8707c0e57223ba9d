"""The interface of an engine, which runs a run's cases, and the engine for this host."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from farm.config import Config
from farm.execution.toolchains.toolchain import Toolchain
from farm.jobs.backlog import Part
from farm.jobs.builds import Uses
from farm.jobs.host import LocalHost
from farm.jobs.verdicts import Finding
from farm.jobs.workspace import Announce, Echo
from farm.suite.case import Case, packages_of
from farm.support.exits import Mistake
from farm.workflows.loading import Loaded

if TYPE_CHECKING:
    from farm.workflows.bundles.bundle import Bundle


class Engine(Protocol):
    """A way to run cases: on this host's threads, or on a cluster."""

    versions: dict[str, str]

    @property
    def slots(self) -> int:
        """How many cases it runs at a time."""

    def devices(self, cases: list[Case]) -> list[str]:
        """Return the devices that the cases can use. Raise NoAnswer if a required one is absent."""

    def warm_up(self, cases: list[Case]) -> None:
        """Start what these cases will need, so that it loads while the run is being described."""

    def builds(self) -> dict[str, str]:
        """Return the current digests of the builds that the jobs use."""

    def findings(
        self, cases: list[Case], out: Path | None, seconds: Mapping[str, float]
    ) -> Generator[Finding, None, None]:
        """Run cases, and keep their failures' folders under `out` if that is given."""

    def close(self) -> None: ...


class LocalEngine:
    """An engine that runs cases on this host's threads."""

    def __init__(
        self,
        config: Config,
        toolchain: Toolchain,
        scratch: Path,
        bundle: "Bundle | None" = None,
        packages: Sequence[str] = (),
        uses: Uses | None = None,
        echo: Echo | None = None,
        announce: Announce | None = None,
    ) -> None:
        self._uses = uses or Uses()
        self._echo = echo
        self._announce = announce
        self._bundle = bundle
        self._part: Part | None = "running" if bundle else None
        self.host = LocalHost(config, toolchain, scratch)
        if bundle:
            self.versions = bundle.versions_with(toolchain)
        else:
            self.versions = toolchain.versions(packages)

    @property
    def slots(self) -> int:
        return self.host.workers

    def warm_up(self, cases: list[Case]) -> None:
        self.host.warm_up(cases, self._part)

    def builds(self) -> dict[str, str]:
        found = self.host.builds.digests(self._uses)
        if self._bundle:
            return found | {"the bundle": self._bundle.digest}
        return found

    def devices(self, cases: list[Case]) -> list[str]:
        if self._bundle:
            self._bundle.check_runs_on(self.host, cases)
        return self.host.prepare(target for case in cases for target in case.targets)

    def findings(
        self, cases: list[Case], out: Path | None, seconds: Mapping[str, float]
    ) -> Generator[Finding, None, None]:
        host, bundle = self.host, self._bundle

        def work(case: Case) -> Iterator[Finding]:
            if bundle:
                with bundle.unpacked(case, host.scratch) as prebuilt:
                    yield from host.runner.run_case(case, out, prebuilt, self._echo, self._announce)
            else:
                yield from host.runner.run_case(case, out, None, self._echo, self._announce)

        return host.map(work, cases, seconds, self._part)

    def close(self) -> None:
        self.host.close()


def open_engine(
    loaded: Loaded,
    toolchain: Toolchain,
    uses: Uses,
    scratch: Path,
    scheduler: str | None,
    echo: Echo | None = None,
    announce: Announce | None = None,
) -> Engine:
    """Open the engine for some cases: a cluster's if a scheduler is named, or else this host's."""
    config = loaded.config
    packages = packages_of(loaded.chosen, config.catalog())
    if not scheduler:
        return LocalEngine(
            config, toolchain, scratch, loaded.bundle, packages, uses, echo, announce
        )
    if echo:
        raise Mistake("-s shows the steps of this host, so it takes no --scheduler")
    if loaded.bundle:
        raise Mistake("--scheduler takes suites: a cluster compiles and executes apart by itself")
    try:
        from farm.workflows.cluster.client import ClusterEngine
    except ImportError:
        raise Mistake(
            "--scheduler needs Dask: `pip install distributed` (the extra `dask`)"
        ) from None
    targets = sorted({target for case in loaded.chosen for target in case.targets})
    return ClusterEngine(scheduler, config, toolchain, targets, packages, uses)
