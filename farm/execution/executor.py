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
    """How a step ended, and what it took."""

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
    """The run's limits for each step, which a case may replace by its own."""

    seconds: float
    memory: int
    log_bytes: int


@dataclass(frozen=True)
class StepOrder:
    """A step, with where and how it is to be performed."""

    step: Step
    folder: Path
    executable: str | None  # of a command
    seconds: float | None  # its case's own limit
    afresh: bool = False
    echo: Callable[[str], None] | None = None
    is_trusted: bool = False  # its case says that it is deterministic
    is_watched: bool = False  # what it reads is recorded, for the cache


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
        """Return what keeps a step from running here, if anything does.

        Tools are also looked for in `home`, the folder of the step's suite.
        """
        action, toolchain = step.action, self.toolchains[step.toolchain]
        if not isinstance(action, Call) and toolchain.find(action.tool, home):
            return None
        for package in action.packages:
            if why := toolchain.unmet(package):
                return blame.missing_package(why)
        if isinstance(action, Call):
            return None
        problem = f"there is no executable `{action.tool}`"
        if not os.path.isabs(action.tool):
            problem += " in the environment, on PATH or beside the suite"
        advice = "--tool NAME=PATH names one"
        return blame.host_trouble(f"{step.culprit} is missing", f"{problem}; {advice}")

    def perform(
        self,
        step: Step,
        folder: Path,
        home: Path | None = None,
        seconds: float | None = None,
        afresh: bool = False,
        owner: str = "",
        echo: Callable[[str], None] | None = None,
        is_trusted: bool = False,
    ) -> StepResult:
        """Run a step in `folder`, which no other step may be using.

        `afresh` takes nothing from the cache or from a used worker. `owner` is the digest of the
        step's case, and `echo` is given each line that the step prints. `is_trusted` says that the
        case is `deterministic`, so the cache ignores the step's use of files, network and clock.
        """
        try:
            step = step.with_secrets()
        except redaction.MissingSecret as missing:
            return StepResult(step, blame.host_trouble("a secret is missing", str(missing)))
        executable = None
        if not isinstance(step.action, Call):
            executable = self.toolchains[step.toolchain].find(step.action.tool, home)
        order = StepOrder(step, folder, executable, seconds, afresh, echo, is_trusted)
        if self._cache and self._cache.takes(step) and not afresh:
            result = self._through_cache(self._cache, order, owner)
        else:
            result, _ = self._run(order)
        if result.outcome.status not in ("done", "pass"):
            self._raise_if_disk_is_full()
        return result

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
        self, step: Step, executable: str | None, folder: Path, seconds: float | None, log: Log
    ) -> Ending:
        """Run a step that needs no device, and leave its ending unjudged."""
        return self._fork(StepOrder(step, folder, executable, seconds), self.recipe(step), log)

    def recipe(self, step: Step) -> Recipe:
        """Return the recipe of the template that a step is forked from."""
        toolchain = self.toolchains[step.toolchain]
        if isinstance(step.action, Call) and not step.device:
            return Recipe.of(toolchain, step.action.template, step.env)
        # An executable or a device's worker gets its variables as it starts, so any will do.
        return Recipe.of(toolchain)

    def _raise_if_disk_is_full(self) -> None:
        """A step that fails on a full disk says nothing of its compiler."""
        if shutil.disk_usage(self.scratch).free < _ROOM_TO_WORK:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self.scratch.parent))

    def _through_cache(self, cache: Cache, order: StepOrder, owner: str) -> StepResult:
        step, folder, executable = order.step, order.folder, order.executable
        result = None
        try:
            key = cache.key(step, executable, folder, owner)
            with cache.turn(key):
                if not cache.audits(step) and (hit := self._restore(cache, key, order)):
                    return hit
                result, reads = self._run(replace(order, is_watched=step.is_recorded))
                if result.outcome.status != "done":
                    return result
                if cache.audits(step):
                    result = replace(result, was_stale=cache.differs(key, step, folder))
                # The compiler may have been rebuilt meanwhile, and then this is another's output.
                if cache.key(step, executable, folder, owner) == key:
                    cache.store(key, step, folder, result.cost, reads)
                return result
        except Unknowable as why:
            if result is None:
                result, _ = self._run(order)
            return replace(result, uncached=str(why)) if step.is_recorded else result

    @staticmethod
    def _restore(cache: Cache, key: str, order: StepOrder) -> StepResult | None:
        started = time.time()
        note = cache.restore(key, order.step, order.folder)
        if note is None:
            return None
        return StepResult(
            order.step,
            Outcome("done"),
            started,
            time.time() - started,
            cached=True,
            executable=order.executable,
            cost=note.cost,
        )

    def _run(self, order: StepOrder) -> tuple[StepResult, Reads | None]:
        """Perform the step in a process and keep its log. Also return what it was seen to read."""
        step, folder = order.step, order.folder
        step.clear_outputs(folder)
        size = self.limits.log_bytes
        log = EchoedLog(size, order.echo) if order.echo else CappedLog(size)
        started, seen = time.time(), Ending()

        def judge(ending: Ending) -> Outcome:
            # It is timed here, so that no wait for a template, a lease or a worker is the step's.
            nonlocal started, seen
            started, seen = time.time() - ending.seconds, ending
            has_written = not order.executable or step.has_written(folder)
            return blame.judge_step(step, ending, log.text(), has_written, folder)

        outcome, placement = self._in_a_process(order, log, judge)
        if isinstance(log, EchoedLog):
            log.end_line()
        content = log.content()
        if content or outcome.status != "done":
            make_way(folder, f"{step.name}.log").write_bytes(redaction.hide_bytes(content))
        result = StepResult(
            step,
            outcome,
            started,
            seen.seconds,
            executable=order.executable,
            placement=placement,
            cost=_cost_of(seen) if step.stage == "compile" else {},
        )
        return result, seen.reply.reads if seen.reply else None

    def _in_a_process(
        self, order: StepOrder, log: CappedLog, judge: Callable[[Ending], Outcome]
    ) -> tuple[Outcome, Placement | None]:
        step, shared = order.step, self.recipe(order.step)
        # A step that kills its template takes its neighbours with it, so each tries again alone.
        for recipe in (shared, replace(shared, owner=f"{order.folder}/{step.name}")):
            log.clear()
            try:
                if not step.device:
                    return judge(self._fork(order, recipe, log)), None
                request = self._request(order, {"TMPDIR": str(_temporary(order.folder))})
                task = Task(step, request, recipe, self._limits(order), log, judge, order.afresh)
                return self._pool.perform(task)
            except TemplateLost as lost:
                last_words = str(lost).strip()
        return blame.host_trouble("a template process died", last_words), None

    def _fork(self, order: StepOrder, recipe: Recipe, log: Log) -> Ending:
        step, action, limits = order.step, order.step.action, self._limits(order)
        if step.stage == "compare" and not step.under_test and not recipe.owner:
            comparison = self._request(order, {})
            assert isinstance(comparison, CallRequest)
            return self._comparers.perform(recipe, comparison, limits, log)
        # The plain template imports a runner only once a step needs it.
        preload = [action.module] if isinstance(action, Call) and not action.template else []
        with (
            plain_paths(order.executable, _temporary(order.folder)) as paths,
            self._templates.fork(recipe, *preload) as child,
        ):
            return child.perform(self._request(order, paths), limits, log)

    def _limits(self, order: StepOrder) -> ProcessLimits:
        """A case can lower the limits of the steps that it tests, and its reference's time."""
        step, usual = order.step, self.limits
        seconds, memory = order.seconds or usual.seconds, step.memory or usual.memory
        if not step.under_test:
            memory = max(memory, usual.memory)
            if step.stage != "reference":
                seconds = max(seconds, usual.seconds)
        return ProcessLimits(seconds, memory)

    def _request(self, order: StepOrder, paths: dict[str, str]) -> Request:
        step, action, folder = order.step, order.step.action, str(order.folder)
        env = self.toolchains[step.toolchain].env_with(paths | step.env)
        if isinstance(action, Call):
            declares = [*step.reads, *step.writes] if order.is_watched else None
            return CallRequest(
                folder, env, action.function, action.args, step.executes, declares, order.is_trusted
            )
        if step.executes:
            env = poison.ENV | env
        return ExecRequest(folder, env, [order.executable or action.tool, *action.argv])


def _cost_of(ending: Ending) -> dict[str, float]:
    figures = zip(COSTS, (round(ending.seconds, 4), ending.peak_bytes), strict=True)
    return {name: figure for name, figure in figures if figure}


def _temporary(folder: Path) -> Path:
    """Return the case's folder for temporary files, made anew if a step has spoiled it."""
    return make_way(folder, "tmp/any").parent
