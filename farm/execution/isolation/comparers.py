"""Processes that compare one job's outputs after another, since a fork costs more than most do.

They run only the farm's own code, on files, and never a compiler's or a suite's.
"""

import threading
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace

from farm.execution.isolation.child import Child, Log, ProcessLimits
from farm.execution.isolation.templates import Recipe, Templates
from farm_runners.protocol.messages import CallRequest, Ending


class Comparers:
    def __init__(self, templates: Templates) -> None:
        self._templates, self._lock = templates, threading.Lock()
        self._idle = defaultdict[Recipe, list[tuple[Child, ExitStack]]](list)

    def perform(
        self, recipe: Recipe, request: CallRequest, limits: ProcessLimits, log: Log
    ) -> Ending:
        child, held = self._take(recipe)
        with held:
            ending = child.perform(replace(request, stays=True), limits, log, stay=True)
            if ending.reply and ending.reply.outcome and child.alive:
                with self._lock:
                    self._idle[recipe].append((child, held.pop_all()))
            return ending

    def _take(self, recipe: Recipe) -> tuple[Child, ExitStack]:
        with self._lock:
            while self._idle[recipe]:
                child, held = self._idle[recipe].pop()
                if child.alive:
                    return child, held
                held.close()
        held = ExitStack()
        return held.enter_context(self._templates.fork(recipe)), held

    def close(self) -> None:
        with self._lock:
            for _, held in (each for some in self._idle.values() for each in some):
                held.close()
            self._idle.clear()
