"""Performs a step: from the cache, or else in a process of its own, within its limits."""

import errno
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from farm.execution.cache.dependencies import Unknowable
from farm.execution.cache.store import Cache
from farm.execution.devices.pool import Placement, Pool, Task
from farm.execution.isolation.child import Log, ProcessLimits, TemplateLost
from farm.execution.isolation.comparers import Comparers
from farm.execution.isolation.templates import Recipe, Templates
from farm.execution.toolchains.toolchain import Toolchains
from farm_runners.protocol import blame, poison, redaction
from farm_runners.protocol.actions import Call, Step, make_way
from farm_runners.protocol.logs import CappedLog, EchoedLog
from farm_runners.protocol.messages import CallRequest, Ending, ExecRequest, Reads, Request
from farm_runners.protocol.metrics import COSTS
from farm_runners.protocol.outcomes import Outcome
from farm_runners.protocol.plain_paths import plain_paths

_ROOM_TO_WORK = 1 << 20


@dataclass(frozen=True)
class StepResult:
    step: Step
    outcome: Outcome
    started: float = 0  # 0 if it could not start
    seconds: float = 0
    cached: bool = False
    executable: str | None = None
    placement: Placement | None = None
    cost: dict[str, float] = field(default_factory=dict)  # of a compile, also one from the cache
    uncached: str = ""  # why an import or a reference cannot be cached
    was_stale: bool = False  # an audit found that its entry held something else


@dataclass(frozen=True)
class StepLimits:
    seconds: float
    memory: int
    log_bytes: int


class Executor:
    def __init__(
        self,
        limits: StepLimits,
        scratch: Path,
        toolchains: Toolchains,
        templates: Templates,
        pool: Pool,
        cache: Cache | None,
    ) -> None:
        self.limits, self.scratch, self.toolchains = limits, scratch, toolchains
        self._templates, self._pool, self._cache = templates, pool, cache
        self._comparers = Comparers(templates)

    def close(self) -> None:
        self._comparers.close()

    def precheck(self, step: Step, home: Path | None = None) -> Outcome | None:
        """What keeps a step from running here at all. Tools are also looked for in `home`."""
        action, toolchain = step.action, self.toolchains[step.toolchain]
        if not isinstance(action, Call) and toolchain.find(action.tool, home):
            return None
        for package in action.packages:
            if why := toolchain.unmet(package):
                return blame.missing_package(why)
        if isinstance(action, Call):
            return None
        places = (
            "" if os.path.isabs(action.tool) else " in the environment, on PATH or beside the suite"
        )
        return blame.host_trouble(
            f"{step.culprit} is missing",
            f"there is no executable `{action.tool}`{places}; --tool NAME=PATH names one",
        )

    def perform(
        self,
        step: Step,
        folder: Path,
        home: Path | None = None,
        seconds: float | None = None,
        afresh: bool = False,
        owner: str = "",
        echo: Callable[[str], None] | None = None,
    ) -> StepResult:
        """Run a step in `folder`, which no other step may be using.

        `afresh` takes nothing from the cache or from a used worker. `owner` is the digest of its
        case, and `echo` is given each line that the step prints.
        """
        try:
            step = step.with_secrets()
        except redaction.MissingSecret as missing:
            return StepResult(step, blame.host_trouble("a secret is missing", str(missing)))
        is_call = isinstance(step.action, Call)
        executable = (
            None if is_call else self.toolchains[step.toolchain].find(step.action.tool, home)
        )

        def run(records: bool) -> tuple[StepResult, Reads | None]:
            step.clear_outputs(folder)
            size = self.limits.log_bytes
            log = EchoedLog(size, echo) if echo else CappedLog(size)
            ended = self._isolated(step, executable, folder, seconds, afresh, records, log)
            if isinstance(log, EchoedLog):
                log.end_line()
            return ended

        if self._cache and self._cache.takes(step) and not afresh:
            result = self._through(self._cache, step, executable, folder, owner, run)
        else:
            result = run(False)[0]
        if (
            result.outcome.status not in ("done", "pass")
            and shutil.disk_usage(self.scratch).free < _ROOM_TO_WORK
        ):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self.scratch.parent))
        return result

    def _through(
        self,
        cache: Cache,
        step: Step,
        executable: str | None,
        folder: Path,
        owner: str,
        run: Callable[[bool], tuple[StepResult, Reads | None]],
    ) -> StepResult:
        result = None
        try:
            with cache.turn(key := cache.key(step, executable, folder, owner)):
                if not cache.audits(step):
                    started = time.time()
                    step.clear_outputs(folder)
                    if note := cache.restore(key, step, folder):
                        taken = started, time.time() - started
                        return StepResult(
                            step, Outcome("done"), *taken, True, executable, None, note.cost
                        )
                result, reads = run(step.is_recorded)
                if result.outcome.status != "done":
                    return result
                if cache.audits(step):
                    result = replace(result, was_stale=cache.differs(key, step, folder))
                # A compiler that was rebuilt meanwhile may have made this, in place of the key's.
                if cache.key(step, executable, folder, owner) == key:
                    cache.store(key, step, folder, result.cost, reads)
                return result
        except Unknowable as why:
            return replace(result or run(False)[0], uncached=str(why) * step.is_recorded)

    def has_seen(self, owner: str) -> bool:
        """Whether the cache is likely to have the steps of the case with this digest."""
        return bool(self._cache and self._cache.has_seen(owner))

    def call(self, step: Step, files: Mapping[str, str] | None = None) -> Outcome:
        """Perform a step that belongs to no case, in a folder of its own with these files."""
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            for name, text in (files or {}).items():
                Path(folder, name).write_text(text)
            return self.precheck(step) or self.perform(step, Path(folder)).outcome

    def fork(
        self,
        step: Step,
        executable: str | None,
        folder: Path,
        seconds: float | None,
        log: Log,
        recipe: Recipe | None = None,
        records: bool = False,
    ) -> Ending:
        """Run a step that needs no device, and leave its ending unjudged."""
        action, recipe = step.action, recipe or self.recipe(step)
        if step.stage == "compare" and not step.under_test and not recipe.owner:
            asked = self._request(step, executable, folder, {})
            assert isinstance(asked, CallRequest)
            return self._comparers.perform(recipe, asked, self._limits(step, seconds), log)
        # The plain template imports a runner only once a step needs it.
        preload = [action.module] if isinstance(action, Call) and not action.template else []
        with (
            plain_paths(executable, _temporary(folder)) as paths,
            self._templates.fork(recipe, *preload) as child,
        ):
            request = self._request(step, executable, folder, paths)
            if records and isinstance(request, CallRequest):
                request = replace(request, declares=[*step.reads, *step.writes])
            return child.perform(request, self._limits(step, seconds), log)

    def recipe(self, step: Step) -> Recipe:
        """An executable or a worker gets its variables as it starts, so any template will do."""
        toolchain = self.toolchains[step.toolchain]
        if isinstance(step.action, Call) and not step.device:
            return Recipe.of(toolchain, step.action.template, step.env)
        return Recipe.of(toolchain)

    def _isolated(
        self,
        step: Step,
        executable: str | None,
        folder: Path,
        seconds: float | None,
        afresh: bool,
        records: bool,
        log: CappedLog,
    ) -> tuple[StepResult, Reads | None]:
        started, seen, placement = time.time(), Ending(), None

        def judge(ending: Ending) -> Outcome:
            # Timed here, so that no wait for a template, a lease or a worker is the step's.
            nonlocal started, seen
            started, seen = time.time() - ending.seconds, ending
            has_written = not executable or step.has_written(folder)
            return blame.judge_step(step, ending, log.text(), has_written)

        # A step that kills its template takes its neighbours with it, so each tries again alone.
        for recipe in (shared := self.recipe(step), replace(shared, owner=f"{folder}/{step.name}")):
            log.clear()
            try:
                if not step.device:
                    ending = self.fork(step, executable, folder, seconds, log, recipe, records)
                    outcome = judge(ending)
                    break
                request = self._request(
                    step, executable, folder, {"TMPDIR": str(_temporary(folder))}
                )
                limits = self._limits(step, seconds)
                task = Task(step, request, recipe, limits, log, judge, afresh)
                outcome, placement = self._pool.perform(task)
                break
            except TemplateLost as lost:
                outcome = blame.host_trouble("a template process died", str(lost).strip())
        if (content := log.content()) or outcome.status != "done":
            make_way(folder, f"{step.name}.log").write_bytes(redaction.hide_bytes(content))
        figures = zip(COSTS, (round(seen.seconds, 4), seen.peak_bytes), strict=True)
        cost = {name: figure for name, figure in figures if figure and step.stage == "compile"}
        result = StepResult(
            step, outcome, started, seen.seconds, False, executable, placement, cost
        )
        return result, seen.reply.reads if seen.reply else None

    def _limits(self, step: Step, seconds: float | None) -> ProcessLimits:
        usual = self.limits
        seconds, memory = seconds or usual.seconds, step.memory or usual.memory
        if step.under_test or step.stage == "reference":
            return ProcessLimits(seconds, memory if step.under_test else max(memory, usual.memory))
        # A case's tight limits are for what it tests, not for the farm's own work.
        return ProcessLimits(max(seconds, usual.seconds), max(memory, usual.memory))

    def _request(
        self, step: Step, executable: str | None, folder: Path, paths: dict[str, str]
    ) -> Request:
        action, env = step.action, self.toolchains[step.toolchain].env_with(paths | step.env)
        if isinstance(action, Call):
            return CallRequest(str(folder), env, action.function, action.args, step.executes)
        env = poison.ENV | env if step.executes else env
        return ExecRequest(str(folder), env, [executable or action.tool, *action.argv])


def _temporary(folder: Path) -> Path:
    return make_way(folder, "tmp/any").parent
