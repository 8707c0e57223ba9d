"""Sends cases to the workers that can take them, and brings back results and failure folders."""

import io
import logging
import tarfile
import threading
import time
import uuid
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import distributed

from farm.config import Config
from farm.execution.identity import Software
from farm.execution.toolchains.toolchain import Toolchain, Toolchains
from farm.jobs.builds import Builds, Uses
from farm.jobs.findings import broken
from farm.jobs.verdicts import Finding
from farm.runs.sharing import share_files
from farm.suite.case import Case
from farm.support.exits import NoAnswer
from farm.targets import CPU, DeviceKind
from farm.targets.registry import TARGETS
from farm.workflows.cluster import tasks
from farm.workflows.cluster.roster import Roster

_PATIENCE_SECONDS = 15  # for a scheduler to answer, or a lost worker to be replaced


@dataclass(frozen=True)
class Work:
    """A case's jobs that need one kind of device. With no `device`, any builder can finish them."""

    case: Case
    device: str = ""
    bundle: bytes | None = None  # once built


class ClusterEngine:
    """An engine that runs cases on a Dask cluster."""

    def __init__(
        self,
        address: str,
        config: Config,
        toolchain: Toolchain,
        targets: Sequence[str] = tuple(TARGETS.built_in),
        packages: Sequence[str] = (),
        uses: Uses | None = None,
    ) -> None:
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        try:
            self._client = distributed.Client(
                address, timeout=_PATIENCE_SECONDS, set_as_default=False
            )
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise NoAnswer(f"cannot reach the scheduler at {address}: {error}") from None
        self._refreshing = threading.Lock()  # a hunt asks for findings from several threads
        self._config = config
        self._toolchain = toolchain
        self._token = uuid.uuid4().hex
        self._uses = uses or Uses()
        self._builds = Builds(Software(Toolchains(config, toolchain), config.cache))
        # A tool beside a suite is sent with its case, so workers need not have it.
        tools = (use for use in self._uses.tools if toolchain.find(use[0]) or use[0][0] == "/")
        worker_uses = replace(self._uses, tools=frozenset(tools))
        survey_run = tasks.ClusterRun(
            f"{self._token}-survey", config.as_data(), tuple(targets), tuple(packages), worker_uses
        )
        self._roster = Roster(self._client, survey_run, toolchain.versions(packages), self.builds())
        self._catalog = config.catalog()
        self._roster.assemble(_PATIENCE_SECONDS)
        self.versions = self._roster.versions
        self._kinds = {kind for survey in self._roster.members.values() for kind in survey.kinds}
        archs = [survey.cuda_arch for survey in self._roster.members.values() if survey.cuda_arch]
        if archs and not config.devices.cuda_arch:
            config = config.overridden(devices={"cuda_arch": f"sm_{min(archs)}"})
        self._run = tasks.ClusterRun(self._token, config.as_data())

    @property
    def slots(self) -> int:
        return max(self._roster.threads, 1)

    def warm_up(self, cases: list[Case]) -> None:
        """Do nothing, since each worker starts its templates with its first case."""

    def builds(self) -> dict[str, str]:
        return self._builds.digests(self._uses)

    def devices(self, cases: list[Case]) -> list[str]:
        if not self._roster.builders():
            raise self._no_worker_error("")
        if missing := set(self._config.required) - self._kinds - {CPU.name}:
            name = next(iter(missing))
            kind = self._catalog.device_kind(name) or DeviceKind(name)
            raise NoAnswer(f"{kind.title} is required, and no worker has a usable {kind.noun}")
        return sorted(
            {device for survey in self._roster.members.values() for device in survey.devices}
        )

    def findings(
        self, cases: list[Case], out: Path | None, seconds: Mapping[str, float]
    ) -> Generator[Finding, None, None]:
        run = replace(self._run, keeps_folders=bool(out))
        longest_first = sorted(
            cases, key=lambda case: -sum(seconds.get(id, 0) for id in case.job_ids)
        )
        waiting = deque(work for case in longest_first for work in self._divide(case))
        in_flight: dict[Any, tuple[Work, list[str]]] = {}  # by future, with the eligible workers
        last_progress = last_refresh = time.monotonic()
        while waiting or in_flight:
            # Only a few at a time, so that memory stays small and a new worker is soon put to use.
            while waiting and len(in_flight) < 3 * self._roster.threads:
                workers = self._workers_for(waiting[0])
                if not workers:
                    break
                work = waiting.popleft()
                in_flight[self._submit(run, work, workers)] = work, workers
            for future in self._completed(list(in_flight)):
                work, _ = in_flight.pop(future)
                yield from self._receive(future, work, waiting, out)
            now = time.monotonic()
            if now > last_refresh + 1:
                last_refresh = now
                self._requeue_orphans(in_flight, waiting)
            if in_flight or not waiting or self._workers_for(waiting[0]):
                last_progress = now
            elif now > last_progress + _PATIENCE_SECONDS:
                raise self._no_worker_error(waiting[0].device if waiting[0].bundle else "")

    def _divide(self, case: Case) -> list[Work]:
        """Split a case's jobs by the kind of leased device that they need."""
        by_device = defaultdict(list)
        for target in case.targets:
            kind = self._catalog[target].backend.device
            if kind.is_leased and kind.name in self._kinds:
                by_device[kind.name].append(target)
            else:
                by_device[""].append(target)
        return [Work(case.on(*targets), device) for device, targets in by_device.items()]

    def _workers_for(self, work: Work) -> list[str]:
        return self._roster.having(work.device) if work.bundle else self._roster.builders()

    def _submit(self, run: tasks.ClusterRun, work: Work, workers: list[str]) -> Any:
        # Arguments are bound in, or Dask would search a case's fields for tasks of its own.
        task: Callable[[], object]
        if work.bundle:
            task = partial(tasks.run_bundle, run, work.bundle)
        else:
            parcel = tasks.Parcel.of(work.case, self._toolchain)
            function = tasks.build_parcel if work.device else tasks.run_parcel
            task = partial(function, run, parcel)
        return self._client.submit(task, workers=workers, pure=False)

    @staticmethod
    def _completed(futures: list[Any]) -> list[Any]:
        if not any(future.done() for future in futures):
            time.sleep(0.01)
        return [future for future in futures if future.done()]

    def _receive(
        self, future: Any, work: Work, waiting: deque[Work], out: Path | None
    ) -> Iterator[Finding]:
        """Yield a completed task's findings, or requeue its work if there is more to do."""
        case = work.case
        try:
            answer = future.result(timeout=_PATIENCE_SECONDS * 4)
        except (TimeoutError, CancelledError):  # its worker or the scheduler was just lost
            future.cancel()
            waiting.appendleft(work)
            return
        except Exception as error:  # such as a case that has taken down worker after worker
            why = f"the worker could not run the case\n{type(error).__name__}: {error}"
            yield from (broken(case, target, why, self._catalog) for target in case.targets)
            return
        if isinstance(answer, bytes):  # built, and now to be run on a worker with the device
            waiting.appendleft(replace(work, bundle=answer))
            return
        if work.device in answer.lost and self._roster.give_up(answer.worker, work.device):
            waiting.appendleft(work)
            return
        if out:
            with tarfile.open(fileobj=io.BytesIO(answer.failures)) as archive:
                archive.extractall(out, filter="data")
        for finding in answer.findings:
            if out and finding.result.dir:
                share_files(out / finding.result.dir)
            yield _with_suite_path(finding, case.path)

    def _requeue_orphans(
        self, in_flight: dict[Any, tuple[Work, list[str]]], waiting: deque[Work]
    ) -> None:
        """Refresh the roster, and requeue each task whose eligible workers are all gone.

        Dask moves a lost worker's tasks only among the workers that were named at submission.
        """
        try:
            if self._client.status != "running":
                raise OSError
            with self._refreshing:
                self._roster.refresh()
        except Exception:
            raise NoAnswer("the scheduler is lost; --resume finishes the run") from None
        for future, (work, workers) in list(in_flight.items()):
            if not self._roster.members.keys() & set(workers):
                future.cancel()
                del in_flight[future]
                waiting.appendleft(work)

    def _no_worker_error(self, device: str) -> NoAnswer:
        lack = f"has a {device} device" if device else "has the run's compilers, at its versions"
        refusals = "".join(f"\n  {address}: {why}" for address, why in self._roster.refused.items())
        return NoAnswer(f"no worker can take the work: none {lack}{refusals}")

    def close(self) -> None:
        with suppress(Exception):
            if self._client.status == "running":
                self._client.run(tasks.finish, self._token, on_error="ignore", callback_timeout=10)
        with suppress(Exception):
            self._client.close(timeout=5)


def _with_suite_path(finding: Finding, path: Path) -> Finding:
    """Return a finding that names the client's suite file in place of the worker's copy."""
    others = tuple(_with_suite_path(other, path) for other in finding.others)
    return replace(finding, result=replace(finding.result, file=str(path)), others=others)
