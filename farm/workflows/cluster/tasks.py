"""The tasks that run on a Dask worker. Each is a thin wrapper of the code of a local run."""

import io
import tarfile
import tempfile
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from distributed import get_worker

from farm import __version__
from farm.config import Config
from farm.execution.identity import runners_digest
from farm.execution.toolchains.toolchain import Toolchain, open_toolchain
from farm.jobs.builds import Uses
from farm.jobs.host import LocalHost
from farm.jobs.verdicts import Finding
from farm.jobs.workspace import Prebuilt
from farm.suite.case import Case
from farm.suite.schema import FrontendSpec
from farm.targets import CPU
from farm.workflows.bundles.bundle import Bundle
from farm.workflows.bundles.packer import Packer

_IDLE_SECONDS = 60  # an idle host is then closed, since a killed client cannot ask for that


@dataclass(frozen=True)
class ClusterRun:
    """The identity and settings of a run, which are sent with each task."""

    token: str
    config: dict[str, Any]
    targets: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()  # whose versions matter, beyond the standard ones
    uses: Uses = field(default_factory=Uses)
    keeps_folders: bool = True


@dataclass(frozen=True)
class Survey:
    """A worker's report of its software and devices."""

    farm: str
    versions: dict[str, str]
    devices: list[str]
    kinds: frozenset[str]  # of the healthy devices
    cuda_arch: int | None
    builds: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Parcel:
    """A case with the contents of all its files."""

    case: Case
    attachments: dict[str, bytes]
    tools: dict[str, bytes]  # those that lie beside the suite

    @classmethod
    def of(cls, case: Case, toolchain: Toolchain) -> "Parcel":
        named = [step.tool for step in case.passes]
        if isinstance(case.frontend, FrontendSpec):
            named += case.frontend.command[:1]
        names = {name for name in named if ".." not in name and not toolchain.find(name)}
        home = case.path.parent
        tools = {}
        for name in names:
            if name[0] != "/" and toolchain.find(name, home):
                tools[name] = (home / name).read_bytes()
        attachments = {name: path.read_bytes() for name, path in case.attachments.items()}
        return cls(case, attachments, tools)

    @contextmanager
    def opened(self, scratch: Path) -> Iterator[Case]:
        """Write the files to a temporary folder, and yield the case with its paths there."""
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            home = Path(folder, "suite")
            files = Path(folder, "files")
            _write_files(home, self.tools, 0o755)
            _write_files(files, self.attachments, 0o644)
            attachments = {name: files / name for name in self.attachments}
            yield replace(self.case, path=home / self.case.path.name, attachments=attachments)


def _write_files(folder: Path, contents: dict[str, bytes], mode: int) -> None:
    for name, content in contents.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        path.chmod(mode)


@dataclass(frozen=True)
class Answer:
    """What a worker sends back after running a case."""

    findings: list[Finding]
    failures: bytes  # their folders, as a tar file
    lost: frozenset[str] = frozenset()  # the kinds of device of which it has no healthy one left
    worker: str = ""


def farm_build() -> str:
    """Return the farm's version, with a digest that tells two checkouts of one version apart."""
    return f"{__version__}+{runners_digest()[:8]}"


def survey(run: ClusterRun) -> Survey:
    with _hosts.use(run) as host:
        kinds = {host.catalog[target].backend.device.name for target in run.targets}
        kinds = {*kinds, *host.config.required} - {CPU.name}
        cards = [
            device.card for kind in kinds for device in host.inventory.of(kind) if not device.fault
        ]
        return Survey(
            farm_build(),
            host.toolchain.versions(run.packages),
            host.inventory.describe(kinds),
            _healthy_kinds(host, kinds),
            min((card.capability for card in cards if card and card.capability), default=None),
            host.builds.digests(run.uses),
        )


def run_parcel(run: ClusterRun, parcel: Parcel) -> Answer:
    with _hosts.use(run) as host, parcel.opened(host.scratch) as case:
        return _answer(run, case, host)


def build_parcel(run: ClusterRun, parcel: Parcel) -> bytes:
    """Build a case, and return it as a bundle."""
    bundle = io.BytesIO()
    with (
        _hosts.use(run) as host,
        parcel.opened(host.scratch) as case,
        Packer(bundle, host) as packer,
    ):
        packer.add(case)
    return bundle.getvalue()


def run_bundle(run: ClusterRun, content: bytes) -> Answer:
    bundle = Bundle(Path("the cluster's bundle"), io.BytesIO(content))
    (case,) = bundle.cases
    with _hosts.use(run) as host, bundle.unpacked(case, host.scratch) as built:
        return _answer(run, case, host, built)


def finish(token: str) -> None:
    _hosts.close(token)
    _hosts.close(f"{token}-survey")


def _answer(run: ClusterRun, case: Case, host: LocalHost, built: Prebuilt | None = None) -> Answer:
    with tempfile.TemporaryDirectory(dir=host.scratch) as out:
        findings = list(host.runner.run_case(case, Path(out) if run.keeps_folders else None, built))
        failures = io.BytesIO()
        with tarfile.open(fileobj=failures, mode="w") as archive:
            attempts = [attempt for finding in findings for attempt in (finding, *finding.others)]
            for folder in filter(None, {attempt.result.dir for attempt in attempts}):
                archive.add(Path(out, folder), folder)
    kinds = {host.catalog[target].backend.device.name for target in case.targets} - {CPU.name}
    return Answer(
        findings,
        failures.getvalue(),
        frozenset(kinds) - _healthy_kinds(host, kinds),
        get_worker().address,
    )


def _healthy_kinds(host: LocalHost, kinds: set[str]) -> frozenset[str]:
    return frozenset(
        kind for kind in kinds if any(not device.fault for device in host.inventory.of(kind))
    )


class _Hosts:
    """One host for each run, shared by the worker's threads, so that templates stay warm."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._open: dict[str, LocalHost] = {}
        self._users = Counter[str]()
        self._timers: dict[str, threading.Timer] = {}

    @contextmanager
    def use(self, run: ClusterRun) -> Iterator[LocalHost]:
        with self._lock:
            if timer := self._timers.pop(run.token, None):
                timer.cancel()
            if run.token not in self._open:
                config = Config.model_validate(run.config)
                scratch = Path(get_worker().local_directory)  # Dask clears a dead worker's
                self._open[run.token] = LocalHost(config, open_toolchain(config), scratch)
            host = self._open[run.token]
            self._users[run.token] += 1
        try:
            yield host
        finally:
            with self._lock:
                self._users[run.token] -= 1
                if not self._users[run.token] and run.token in self._open:
                    timer = threading.Timer(_IDLE_SECONDS, self._expire, [run.token])
                    self._timers[run.token] = timer
                    timer.daemon = True
                    timer.start()

    def _expire(self, token: str) -> None:
        with self._lock:
            # The timer may have fired just as a task took the host, too late to be cancelled.
            if self._timers.get(token) is threading.current_thread():
                self.close(token)

    def close(self, token: str) -> None:
        with self._lock:
            if timer := self._timers.pop(token, None):
                timer.cancel()
            if host := self._open.pop(token, None):
                host.close()


_hosts = _Hosts()
