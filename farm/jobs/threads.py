"""Runs cases on this host's cores. The threads only wait; processes do the work."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping
from typing import TypeVar

from farm.jobs.host import Host
from farm.suite.case import Case
from farm_runners.protocol.registry import FRONTENDS, INTERPRETER, PASS_TOOLS, TARGETS

T = TypeVar("T")


class Backlog:
    """Gives out the longest case whose templates are warm, so that no core waits for an import."""

    def __init__(
        self, cases: list[Case], host: Host, seconds: Mapping[str, float], prebuilt: bool
    ) -> None:
        self._host = host
        self._lock = threading.Lock()
        self._groups: dict[frozenset[str], deque[tuple[float, Case]]] = {}
        costs = [(sum(seconds.get(id, 0) for id in case.job_ids), case) for case in cases]
        for cost, case in sorted(costs, key=lambda entry: -entry[0]):
            self._groups.setdefault(self._templates(case, prebuilt), deque()).append((cost, case))

    def _templates(self, case: Case, prebuilt: bool) -> frozenset[str]:
        runners = [TARGETS[t].backend.runner for t in case.targets if TARGETS[t].device == "cpu"]
        if not prebuilt:
            runners += filter(None, [FRONTENDS[case.frontend].runner])
            runners += [PASS_TOOLS[step.tool] for step in case.passes if step.tool in PASS_TOOLS]
            runners += [INTERPRETER] * (case.reference == "interpreter" and case.expect == "pass")
        has = self._host.toolchain.has
        return frozenset(["plain", *(r.template for r in runners if all(map(has, r.packages)))])

    def take(self) -> Case | None:
        with self._lock:
            names = frozenset[str]().union(*self._groups)
            warm = {name for name in sorted(names) if self._host.templates.is_warm(name)}
            if not self._groups:
                return None
            # Of those that must wait, the ones without torch will not wait long.
            group = max(
                self._groups,
                key=lambda g: (g <= warm, "torch" not in g - warm, self._groups[g][0][0], len(g)),
            )
            _, case = self._groups[group].popleft()
            if not self._groups[group]:
                del self._groups[group]
            return case


def run_in_threads(
    host: Host, backlog: Backlog, work: Callable[[Case], Iterator[T]]
) -> Generator[T, None, None]:
    """Yields what `work` yields, as it comes. Leaving early ends every process of the host's."""
    outbox = queue.SimpleQueue[tuple[T] | Exception | None]()

    def serve() -> None:
        try:
            while case := backlog.take():
                for item in work(case):
                    outbox.put((item,))
            outbox.put(None)
        except Exception as error:
            outbox.put(error)

    threads = [threading.Thread(target=serve, daemon=True) for _ in range(host.workers)]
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
            host.templates.cancel()
        for thread in threads:
            if thread.is_alive():
                thread.join(15)
