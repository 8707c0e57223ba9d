"""Runs cases on this host's cores. The threads only wait; processes do the work."""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import replace
from typing import Literal, TypeVar

from farm.execution.executor import Executor
from farm.execution.isolation.templates import SECONDS_TO_WARM, Recipe, Templates
from farm.jobs.plan import Planner
from farm.suite.case import Case
from farm_runners.protocol.actions import Call, Step

T = TypeVar("T")
Part = Literal["building", "running"]

_NO_STEP = Step("inputs", "reference", Call("nothing", ""), under_test=False)


class Backlog:
    """Gives out the longest case whose templates are warm, so that no core waits for an import."""

    def __init__(
        self,
        cases: list[Case],
        planner: Planner,
        executor: Executor,
        templates: Templates,
        seconds: Mapping[str, float],
        only: Part | None,
    ) -> None:
        self._templates, self._lock = templates, threading.Lock()
        self._groups: dict[frozenset[Recipe], deque[tuple[float, Case]]] = {}
        recipes: dict[str, frozenset[Recipe]] = {}  # for each kind of case, as planning takes time
        costs = [(sum(seconds.get(id, 0) for id in case.job_ids), case) for case in cases]
        for cost, case in sorted(costs, key=lambda entry: -entry[0]):
            references = {reference.name for reference, _ in case.references}
            tools = [step.tool for step in case.passes]
            is_seen = executor.has_seen(case.content)
            kind = repr([case.frontend, case.targets, case.expect, references, tools, is_seen])
            if kind not in recipes:
                recipes[kind] = _recipes(case, planner, executor, only)
            self._groups.setdefault(recipes[kind], deque()).append((cost, case))

    def take(self) -> Case | None:
        with self._lock:
            deadline = time.monotonic() + SECONDS_TO_WARM
            while self._groups:
                recipes = sorted(frozenset[Recipe]().union(*self._groups), key=repr)
                warm = {recipe for recipe in recipes if self._templates.is_warm(recipe)}
                is_late = time.monotonic() > deadline
                if ready := [group for group in self._groups if group <= warm or is_late]:
                    group = max(ready, key=lambda g: (self._groups[g][0][0], len(g)))
                    _, case = self._groups[group].popleft()
                    if not self._groups[group]:
                        del self._groups[group]
                    return case
                time.sleep(0.005)
            return None


def _recipes(
    case: Case, planner: Planner, executor: Executor, only: Part | None
) -> frozenset[Recipe]:
    """A template for a case's own variables is left until the case is run."""
    case, recipes = replace(case, env={}, requires=()), set()
    for target in case.targets:
        # Any step can stand in for those that another host has done.
        built = [_NO_STEP] if only == "running" else None
        plan = planner.plan(case, target, built, packing=only == "building")
        planned = plan.building if only == "building" else plan.building + plan.running
        if not any(executor.precheck(step, case.path.parent) for step in planned):
            # What is likely to be a hit has its template started only if it is not.
            is_seen = executor.has_seen(case.content)
            needed = [s for s in planned if not (is_seen and (s.is_recorded or s.action.hermetic))]
            recipes |= set(map(executor.recipe, needed))
    return frozenset(recipes)


def run_in_threads(
    workers: int, backlog: Backlog, work: Callable[[Case], Iterator[T]], cancel: Callable[[], None]
) -> Generator[T, None, None]:
    """Yields what `work` yields, as it comes. Leaving early calls `cancel`."""
    outbox = queue.SimpleQueue[tuple[T] | Exception | None]()

    def serve() -> None:
        try:
            while case := backlog.take():
                for item in work(case):
                    outbox.put((item,))
            outbox.put(None)
        except Exception as error:
            outbox.put(error)

    threads = [threading.Thread(target=serve, daemon=True) for _ in range(workers)]
    serving = len(threads)
    try:
        for thread in threads:
            thread.start()
        while serving:
            if (message := outbox.get()) is None:
                serving -= 1
            elif isinstance(message, Exception):
                raise message
            else:
                yield message[0]
    finally:
        if serving:
            cancel()
        for thread in threads:
            if thread.is_alive():
                thread.join(15)
