"""Where a run's cases are run: on this host's threads, or on a cluster."""

from collections.abc import Generator, Iterator, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from farm.config import Config
from farm.execution.toolchains.toolchain import Toolchain
from farm.jobs.host import Host
from farm.jobs.pipeline import run_case
from farm.jobs.threads import Backlog, run_in_threads
from farm.jobs.verdicts import Finding
from farm.suite.case import Case
from farm.support import machine
from farm.support.exits import NoAnswer
from farm_runners.protocol.registry import TARGETS

if TYPE_CHECKING:
    from farm.workflows.bundles.bundle import Bundle


class Engine(Protocol):
    versions: dict[str, str]

    def devices(self, cases: list[Case]) -> list[str]:
        """Those that the cases can run on. Raises NoAnswer if a required one is missing."""

    def findings(
        self, cases: list[Case], out: Path, seconds: Mapping[str, float]
    ) -> Generator[Finding, None, None]: ...

    def close(self) -> None: ...


class LocalEngine:
    def __init__(
        self, config: Config, toolchain: Toolchain, scratch: Path, bundle: "Bundle | None" = None
    ) -> None:
        self.host, self._bundle = Host(config, toolchain, scratch), bundle
        self.versions = bundle.versions_with(toolchain) if bundle else toolchain.versions()

    def devices(self, cases: list[Case]) -> list[str]:
        kinds = {TARGETS[target].device for case in cases for target in case.targets}
        if self._bundle:
            self._bundle.check_runs_on(self.host, cases)
        check_required(self.host)
        return describe_devices(self.host, kinds)

    def findings(
        self, cases: list[Case], out: Path, seconds: Mapping[str, float]
    ) -> Generator[Finding, None, None]:
        host, bundle = self.host, self._bundle

        def work(case: Case) -> Iterator[Finding]:
            with bundle.unpacked(case, host.scratch) if bundle else nullcontext() as built:
                yield from run_case(case, host, out, built)

        return run_in_threads(host, Backlog(cases, host, seconds, prebuilt=bool(bundle)), work)

    def close(self) -> None:
        self.host.close()


def check_required(host: Host) -> None:
    if host.config.require:
        cards = host.inventory.of(host.config.require)
        if all(card.fault for card in cards):
            reasons = [f"{card.uuid}: {card.fault}" for card in cards]
            why = "; ".join(reasons) or host.inventory.driver.trouble or "NVML lists none"
            raise NoAnswer(f"CUDA is required, and there is no usable GPU ({why})")


def describe_devices(host: Host, kinds: set[str]) -> list[str]:
    found = [device for kind in sorted(kinds - {"cpu"}) for device in host.inventory.of(kind)]
    return [f"cpu: {machine.cpu()[0]}", *(f"{device.label} ({device.uuid})" for device in found)]
