"""Warm templates, one for each framework and environment, started when first needed."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from farm.execution.isolation.child import Child, TemplateLost
from farm.execution.isolation.template import Template, start
from farm.execution.toolchains.toolchain import Toolchain

_READ_AFTER_FORK = {"XLA_FLAGS"}
_MOST_TEMPLATES = 12
_SECONDS_TO_WARM = 300


class Cancelled(Exception):
    """The run is ending, and starts no more steps."""


class Templates:
    def __init__(self, toolchain: Toolchain) -> None:
        self._toolchain = toolchain
        self._lock = threading.Lock()
        self._running: dict[tuple[str, frozenset[tuple[str, str]]], Template] = {}
        self._lost: list[Template] = []
        self.cancelled = threading.Event()

    def is_warm(self, name: str) -> bool:
        """Starts it, if nothing has."""
        with self._use(name, {}) as template:
            return template.is_ready()

    @contextmanager
    def fork(self, name: str, env: dict[str, str], preload: str = "") -> Iterator[Child]:
        with self._use(name, env) as template:
            try:
                if not template.is_ready(_SECONDS_TO_WARM):
                    raise TemplateLost
                with Child(template.control, preload) as child:
                    yield child
            except TemplateLost:
                if self.cancelled.is_set():
                    raise Cancelled from None
                self._forget(template)
                raise TemplateLost(f"the {name} template died\n{template.last_words()}") from None

    @contextmanager
    def _use(self, name: str, env: dict[str, str]) -> Iterator[Template]:
        env = {key: value for key, value in env.items() if key not in _READ_AFTER_FORK}
        key = (name, frozenset(env.items()))
        with self._lock:
            if self.cancelled.is_set():
                raise Cancelled
            python, env = self._toolchain.python, self._toolchain.env | env
            template = self._running.pop(key, None) or start(python, name, env)
            self._running[key] = template  # so the least recently used comes first
            template.users += 1
            idle = [key for key, other in self._running.items() if key[1] and not other.users]
            if idle and len(self._running) > _MOST_TEMPLATES:
                self._running.pop(idle[0]).close()
        try:
            yield template
        finally:
            with self._lock:
                template.users -= 1
                if template in self._lost and not template.users:
                    self._lost.remove(template)
                    template.close()

    def _forget(self, template: Template) -> None:
        with self._lock:
            for key in [key for key, other in self._running.items() if other is template]:
                self._lost.append(self._running.pop(key))

    def cancel(self) -> None:
        """End every process now. Threads that wait on one get Cancelled."""
        with self._lock:
            self.cancelled.set()
            for template in self._running.values():
                template.stop()

    def close(self) -> None:
        self.cancel()
        with self._lock:
            while self._running:
                self._running.popitem()[1].close()
