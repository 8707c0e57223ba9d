"""Warm templates, one for each framework and environment, started when first needed."""

import os
import select
import socket
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from farm.isolation.child import Child, TemplateLost
from farm.toolchains.toolchain import Toolchain
from farm_runners.protocol import steps

RUNNERS = Path(steps.__file__).parent.parent

# In force for every step. CUDA is hidden because a process that has touched it cannot be forked.
BASE_ENV = {
    "CUDA_VISIBLE_DEVICES": "",
    "JAX_PLATFORMS": "cpu",
    "JAX_ENABLE_X64": "1",
    "JAX_DEFAULT_MATMUL_PRECISION": "highest",
    "JAX_ENABLE_COMPILATION_CACHE": "false",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "PYTHONHASHSEED": "0",
    "PYTHONUNBUFFERED": "1",
    "PYTHONUTF8": "1",
}

_READ_AFTER_FORK = {"XLA_FLAGS"}
_MOST_TEMPLATES = 12
_SECONDS_TO_WARM = 300


class Cancelled(Exception):
    """The run is ending, and starts no more steps."""


def launcher(toolchain: Toolchain, module: str) -> list[str]:
    return [toolchain.python, "-P", str(RUNNERS / "launch.py"), module]


class Template:
    def __init__(self, name: str, env: dict[str, str], toolchain: Toolchain) -> None:
        self.name, self.users = name, 0
        self.control, far = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (open for as long as the template)
        with far:
            self._process = subprocess.Popen(
                [*launcher(toolchain, "template"), name, str(far.fileno())],
                env=os.environ | BASE_ENV | toolchain.env | env,
                stdin=subprocess.PIPE,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[far.fileno()],
                start_new_session=True,
            )

    def is_ready(self, seconds: float = 0) -> bool:
        """Its greeting is never read, so it stays there to be seen."""
        poll = select.poll()
        poll.register(self.control, select.POLLIN)
        return bool(poll.poll(seconds * 1000))

    def last_words(self) -> str:
        return os.pread(self._log.fileno(), 1 << 20, 0)[-2000:].decode(errors="replace")

    def stop(self) -> None:
        """It ends all its children, and then itself."""
        assert self._process.stdin is not None
        self._process.stdin.close()
        self.control.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.stop()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(10)
        self._process.kill()
        self._process.wait()
        self.control.close()
        self._log.close()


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
    def fork(self, name: str, env: dict[str, str]) -> Iterator[Child]:
        with self._use(name, env) as template:
            try:
                if not template.is_ready(_SECONDS_TO_WARM):
                    raise TemplateLost
                with Child(template.control) as child:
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
            template = self._running.pop(key, None) or Template(name, env, self._toolchain)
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
