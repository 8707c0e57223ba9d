"""Warm templates, one for each framework and environment, started when first needed."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from farm.execution.isolation.child import Child, TemplateLost
from farm.execution.isolation.template import TemplateProcess, start
from farm.execution.toolchains.toolchain import Toolchain
from farm.targets.environment import FLAG_VARIABLES

_MOST_TEMPLATES = 12
SECONDS_TO_WARM = 300


class Cancelled(Exception):
    """The run is ending, and starts no more steps."""


@dataclass(frozen=True)
class Recipe:
    """What a template is started from. With no modules it is the plain one."""

    python: str
    modules: tuple[str, ...] = ()
    env: frozenset[tuple[str, str]] = frozenset()
    owner: str = ""  # the one step that may use it, if it is not shared

    @classmethod
    def of(
        cls, toolchain: Toolchain, modules: tuple[str, ...] = (), env: dict[str, str] | None = None
    ) -> "Recipe":
        early = {key: value for key, value in (env or {}).items() if key not in FLAG_VARIABLES}
        return cls(toolchain.python, modules, frozenset(toolchain.env_with(early).items()))


class Templates:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: dict[Recipe, TemplateProcess] = {}
        self._lost: list[TemplateProcess] = []
        self.cancelled = threading.Event()
        threading.Thread(target=self._keep_awake, daemon=True).start()

    def _keep_awake(self) -> None:
        while not self.cancelled.wait(0.25):
            with self._lock:
                for template in self._running.values():
                    template.wake()

    def is_warm(self, recipe: Recipe) -> bool:
        """Whether a template is ready to fork. This starts it, if nothing has."""
        with self._use(recipe) as template:
            return template.is_ready()

    @contextmanager
    def fork(self, recipe: Recipe, *preload: str) -> Iterator[Child]:
        """Fork a child. The template first imports `preload`, once for all its later children."""
        with self._use(recipe) as template:
            try:
                if not template.is_ready(SECONDS_TO_WARM):
                    raise TemplateLost
                with Child(template.control, " ".join([*preload, *template.preloads])) as child:
                    yield child
                    template.preloads = template.preloads | child.slow_imports
            except TemplateLost:
                if self.cancelled.is_set():
                    raise Cancelled from None
                self._forget(template)
                name = " ".join(recipe.modules) or "the farm's own steps"
                raise TemplateLost(
                    f"the template for {name} died\n{template.last_words()}"
                ) from None

    @contextmanager
    def _use(self, recipe: Recipe) -> Iterator[TemplateProcess]:
        with self._lock:
            if self.cancelled.is_set():
                raise Cancelled
            template = self._running.pop(recipe, None)
            template = template or start(recipe.python, recipe.modules, dict(recipe.env))
            self._running[recipe] = template  # so the least recently used comes first
            template.users += 1
            if len(self._running) > _MOST_TEMPLATES:
                self._close_an_idle_one()
        try:
            yield template
        finally:
            with self._lock:
                template.users -= 1
                if template in self._lost and not template.users:
                    self._lost.remove(template)
                    template.close()

    def _close_an_idle_one(self) -> None:
        """Close the least recently used template that was started for some case's own needs."""
        for recipe, template in self._running.items():
            if (recipe.env or recipe.owner) and not template.users:
                self._running.pop(recipe).close()
                return

    def _forget(self, template: TemplateProcess) -> None:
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
