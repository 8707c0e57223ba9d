"""Puts together the parts with which this host runs jobs. Each is given only what it uses."""

import shutil
import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Self, TypeVar

from farm.config import Config
from farm.execution.cache.store import Cache
from farm.execution.devices.inventory import Inventory
from farm.execution.devices.pool import Pool
from farm.execution.executor import Executor, StepLimits
from farm.execution.host_view import HostView
from farm.execution.identity import Software
from farm.execution.isolation.templates import Templates
from farm.execution.toolchains.toolchain import Toolchain, Toolchains
from farm.jobs.backlog import Backlog, Part, TemplateNeeds, run_in_threads
from farm.jobs.builds import Builds
from farm.jobs.plan import Planner
from farm.jobs.runner import CaseRunner
from farm.suite.case import Case
from farm.support import machine

T = TypeVar("T")


class LocalHost:
    """This machine, ready to run jobs under one config and toolchain."""

    def __init__(self, config: Config, toolchain: Toolchain, scratch: Path | None = None) -> None:
        self.config, self.toolchain, self.catalog = config, toolchain, config.catalog()
        self.workers = config.workers or machine.default_workers()
        self.memory = config.limits.memory or machine.default_step_memory(self.workers)
        self.scratch = Path(tempfile.mkdtemp(prefix=".farm-work-", dir=scratch)).absolute()
        self.templates = Templates()
        self.view = cache(self._view)
        self.inventory = Inventory(self.catalog.device_kinds, lambda: self.view(None))
        self._pool = Pool(config.devices, config.limits.gpu_memory, self.inventory, self.templates)
        toolchains = Toolchains(config, toolchain)
        software = Software(toolchains, config.cache)
        uses_cache = config.cache.enabled or config.cache.audit
        self._cache = Cache(config.cache, software) if uses_cache else None
        limits = StepLimits(config.limits.timeout, self.memory, config.limits.log)
        self.executor = Executor(
            limits, self.scratch, toolchains, self.templates, self._pool, self._cache
        )
        self.builds = Builds(software)
        self.planner = Planner(config, self.catalog, self.inventory, self.view)
        self._needs = cache(partial(TemplateNeeds, self.planner, self.executor))
        self.runner = CaseRunner(config, self.catalog, self.planner, self.executor)

    def _view(self, toolchain: str | None) -> HostView:
        arch, cache = self.config.devices.cuda_arch, self.config.cache.root
        return HostView(self.executor, self.inventory, toolchain, arch, cache)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.templates.cancel()
        self._pool.close()
        self.executor.close()
        self.templates.close()
        if self._cache:
            self._cache.prune()
        shutil.rmtree(self.scratch, ignore_errors=True)

    def open_toolchains(self, targets: Iterable[str]) -> None:
        """Install the targets' releases now, so that one which cannot be is the run's mistake."""
        for name in targets:
            self.view(self.catalog[name].toolchain)

    def prepare(self, targets: Iterable[str]) -> list[str]:
        """Describe the devices of these targets. Raises NoAnswer if a required one is missing."""
        targets = set(targets)
        self.open_toolchains(targets)
        kinds = {self.catalog[name].backend.device.name for name in targets}
        self.inventory.require(self.config.required)
        return self.inventory.describe(kinds)

    def warm_up(self, cases: list[Case], only: Part | None = None) -> None:
        """Start the templates that these cases need, so that they load while the run starts."""
        for recipe in {recipe for case in cases for recipe in self._needs(only).of(case)}:
            self.templates.is_warm(recipe)

    def map(
        self,
        work: Callable[[Case], Iterator[T]],
        cases: list[Case],
        seconds: Mapping[str, float] | None = None,
        only: Part | None = None,
    ) -> Generator[T, None, None]:
        """Run `work` on all the workers. `seconds`, by job, lets the longest cases go first."""
        backlog = Backlog(cases, self._needs(only), self.templates, seconds or {})
        return run_in_threads(self.workers, backlog, work, self.templates.cancel)
