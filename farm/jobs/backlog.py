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
        needs: "TemplateNeeds",
        templates: Templates,
        seconds: Mapping[str, float],
    ) -> None:
        self._templates, self._lock = templates, threading.Lock()
        # The cases that need each set of templates, longest first, each with its seconds.
        self._groups: dict[frozenset[Recipe], deque[tuple[float, Case]]] = {}
        costs = [(sum(seconds.get(id, 0) for id in case.job_ids), case) for case in cases]
        for cost, case in sorted(costs, key=lambda entry: -entry[0]):
            self._groups.setdefault(needs.of(case), deque()).append((cost, case))

    def take(self) -> Case | None:
        """Wait for a case that can start. None means that there are no more."""
        with self._lock:
            deadline = time.monotonic() + SECONDS_TO_WARM
            while self._groups:
                recipes = sorted(frozenset[Recipe]().union(*self._groups), key=repr)
                warm = {recipe for recipe in recipes if self._templates.is_warm(recipe)}
                is_late = time.monotonic() > deadline
                ready = [group for group in self._groups if group <= warm or is_late]
                if ready:
                    return self._pop_from(max(ready, key=self._urgency))
                time.sleep(0.005)
            return None

    def _urgency(self, group: frozenset[Recipe]) -> tuple[float, int]:
        longest, _ = self._groups[group][0]
        return longest, len(group)

    def _pop_from(self, group: frozenset[Recipe]) -> Case:
        _, case = self._groups[group].popleft()
        if not self._groups[group]:
            del self._groups[group]
        return case


class TemplateNeeds:
    """Finds the templates that a case will need. Planning takes time, so like cases share one."""

    def __init__(self, planner: Planner, executor: Executor, only: Part | None) -> None:
        self._planner, self._executor, self._only = planner, executor, only
        self._by_kind: dict[str, frozenset[Recipe]] = {}

    def of(self, case: Case) -> frozenset[Recipe]:
        references = [call.reference.name for call in case.calls if call.reference]
        tools = [step.tool for step in case.passes]
        is_seen = self._executor.has_seen(case.content)
        kind = repr([case.frontend, case.targets, case.expect, references, tools, is_seen])
        if kind not in self._by_kind:
            # A template for a case's own variables is left until the case is run.
            plain = replace(case, env={}, requires=())
            steps = [step for target in case.targets for step in self._steps(plain, target)]
            if is_seen:  # a likely hit has its template started only if it turns out to be a miss
                steps = [step for step in steps if not (step.is_recorded or step.action.hermetic)]
            self._by_kind[kind] = frozenset(map(self._executor.recipe, steps))
        return self._by_kind[kind]

    def _steps(self, case: Case, target: str) -> list[Step]:
        """List the steps of a job that this host will perform."""
        # Any step can stand in for those that another host has done.
        built = [_NO_STEP] if self._only == "running" else None
        plan = self._planner.plan(case, target, built, packing=self._only == "building")
        steps = plan.building if self._only == "building" else plan.building + plan.running
        if any(self._executor.precheck(step, case.path.parent) for step in steps):
            return []
        return steps


def run_in_threads(
    workers: int, backlog: Backlog, work: Callable[[Case], Iterator[T]], cancel: Callable[[], None]
) -> Generator[T, None, None]:
    """Run `work` on each case, and yield its items as they come. Leaving early calls `cancel`."""
    # An item is sent in a tuple, so that it can be told from a thread's end or its error.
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
            message = outbox.get()
            if message is None:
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
