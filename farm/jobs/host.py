"""This host, as a place where steps are performed: isolated, limited and perhaps cached."""

import errno
import os
import shutil
import tempfile
import time
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from farm.config import Config
from farm.execution.cache import Cache
from farm.execution.devices.inventory import Inventory
from farm.execution.devices.pool import Pool, Visit
from farm.execution.isolation.child import Limits, Log, TemplateLost
from farm.execution.isolation.templates import Templates
from farm.execution.toolchains.toolchain import Toolchain, how_to_install
from farm.jobs.sites import Sites
from farm.support import machine
from farm_runners.protocol.blame import judge_step
from farm_runners.protocol.logs import CappedLog
from farm_runners.protocol.plain_paths import plain_paths
from farm_runners.protocol.registry import IREE
from farm_runners.protocol.steps import Ending, Outcome, Step

_TEMPLATE_TRIES = 3  # a step that kills its template takes its neighbours with it
_ROOM_TO_WORK = 1 << 20


@dataclass(frozen=True)
class Performed:
    step: Step
    outcome: Outcome
    started: float = 0
    seconds: float = 0
    cached: bool = False
    executable: str | None = None
    visit: Visit | None = None


class Host:
    def __init__(self, config: Config, toolchain: Toolchain, scratch: Path | None = None) -> None:
        self.config, self.toolchain = config, toolchain
        self.workers = config.workers or machine.default_workers()
        self.memory = config.limits.memory or machine.default_step_memory(self.workers)
        self.scratch = Path(tempfile.mkdtemp(prefix=".farm-work-", dir=scratch)).absolute()
        self.templates = Templates(toolchain)
        self.inventory = Inventory(self._list_vulkan)
        self.sites = Sites(self)
        self._pool = Pool(config, self.inventory, self.templates, toolchain.python)
        self._cache = Cache(config.cache, toolchain) if config.cache.enabled else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.templates.cancel()
        self._pool.close()
        self.templates.close()
        if self._cache:
            self._cache.prune()
        shutil.rmtree(self.scratch, ignore_errors=True)

    def obstacle(self, step: Step, home: Path | None = None) -> Outcome | None:
        """What keeps a step from running here at all."""
        if not step.call and self.toolchain.find(step.tool, home):
            return None
        for package in step.packages:
            if not self.toolchain.has(package):
                return Outcome("skipped", message=how_to_install(package))
        if step.call:
            return None
        message = (
            f"there is no executable `{step.tool}` in the environment, on PATH or beside the suite"
        )
        return Outcome(
            "broken", f"{step.tool} is missing", f"{message}; --tool NAME=PATH names one"
        )

    def perform(
        self,
        step: Step,
        folder: Path,
        home: Path | None = None,
        seconds: float | None = None,
        afresh: bool = False,
    ) -> Performed:
        """Run a step in `folder`. `afresh` takes nothing from the cache or from a used worker."""
        started = time.time()
        executable = None if step.call else self.toolchain.find(step.tool, home)
        cache = None if afresh else self._cache
        key = cache.key(step, executable, folder) if cache and step.source else None
        with cache.turn(key) if cache and key else nullcontext():
            if cache and key and cache.restore(key, folder):
                return Performed(
                    step, Outcome("done"), started, time.time() - started, True, executable
                )
            outcome, visit = self._isolated(step, executable, folder, seconds, afresh)
            if cache and key and outcome.status == "done":
                cache.store(key, step, folder)
        if (
            outcome.status not in ("done", "pass")
            and shutil.disk_usage(folder).free < _ROOM_TO_WORK
        ):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self.scratch.parent))
        return Performed(step, outcome, started, time.time() - started, False, executable, visit)

    def _isolated(
        self, step: Step, executable: str | None, folder: Path, seconds: float | None, afresh: bool
    ) -> tuple[Outcome, Visit | None]:
        product = folder / (step.argv[-1] if step.argv else step.output or "tmp")
        product.parent.mkdir(parents=True, exist_ok=True)
        for _ in range(_TEMPLATE_TRIES):
            log, visit = CappedLog(self.config.limits.log), None
            try:
                if step.device:
                    request, limits = self._request(step, None, folder), self._limits(step, seconds)
                    outcome, visit = self._pool.perform(step, request, limits, log, afresh)
                else:
                    ending = self.fork(step, executable, folder, seconds, log)
                    wrote = product.is_file() and product.stat().st_size > 0
                    outcome = judge_step(step, ending, log.text(), wrote)
                break
            except TemplateLost as lost:
                outcome = Outcome("broken", "a template process died", str(lost).strip())
        if (content := log.content()) or outcome.status != "done":
            path = folder / f"{step.name}.log"
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(content)
        return outcome, visit

    def fork(
        self, step: Step, executable: str | None, folder: Path, seconds: float | None, log: Log
    ) -> Ending:
        # An executable gets its variables as it starts, so it needs no template of its own.
        env, request = {} if executable else step.env, self._request(step, executable, folder)
        with (
            plain_paths(executable, folder / "tmp") as paths,
            self.templates.fork(step.template, env, step.preload) as child,
        ):
            request["env"] = paths | step.env
            return child.perform(request, self._limits(step, seconds), log)

    def _limits(self, step: Step, seconds: float | None) -> Limits:
        # A case's short timeout is for what it tests, not for the farm's own work.
        default = self.config.limits.timeout
        is_own = not step.under_test and step.name != "reference"
        return Limits(max(seconds or 0, default) if is_own else seconds or default, self.memory)

    @staticmethod
    def _request(step: Step, executable: str | None, folder: Path) -> dict[str, Any]:
        (folder / "tmp").mkdir(exist_ok=True)
        work = (
            {"argv": [executable, *step.argv]}
            if executable
            else {"call": step.call, "args": step.args}
        )
        return work | {"cwd": str(folder), "env": {"TMPDIR": str(folder / "tmp"), **step.env}}

    def call(self, step: Step) -> Outcome:
        """Perform a step that belongs to no case, in a folder of its own."""
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            return self.obstacle(step) or self.perform(step, Path(folder)).outcome

    def _list_vulkan(self) -> list[dict[str, Any]]:
        call, packages = f"{IREE.runner.module}:list_devices", IREE.runner.packages
        step = Step("devices", "execute", "iree", call, {"device": "vulkan"}, packages=packages)
        return list(self.call(step).value or [])
