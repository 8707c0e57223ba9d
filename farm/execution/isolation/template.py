"""One template process. This module imports little, so that one can start ahead of the farm."""

import atexit
import os
import select
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from farm_runners import protocol

RUNNERS = Path(protocol.__file__).parent.parent

# In force for every step. CUDA is hidden because a process that has touched it cannot be forked.
BASE_ENV = {
    "CUDA_VISIBLE_DEVICES": "",
    "JAX_PLATFORMS": "cpu",
    "JAX_ENABLE_X64": "1",
    "JAX_DEFAULT_MATMUL_PRECISION": "highest",
    "JAX_ENABLE_COMPILATION_CACHE": "false",
    "JAX_DISABLE_JIT": "0",  # left on in a shell, it unrolls the loops under test
    "JAX_DISABLE_MOST_OPTIMIZATIONS": "0",
    "JAX_SKIP_CUDA_CONSTRAINTS_CHECK": "1",  # older CUDA plugins fail it aloud, even for the CPU
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "PYTHONHASHSEED": "0",
    "PYTHONUNBUFFERED": "1",
    "PYTHONUTF8": "1",
}


def launcher(python: str, module: str) -> list[str]:
    return [python, "-P", str(RUNNERS / "launch.py"), module]


class Template:
    def __init__(self, python: str, name: str, env: dict[str, str]) -> None:
        self.users = 0
        self.control, far = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (open for as long as the template)
        with far:
            self._process = subprocess.Popen(
                [*launcher(python, "template"), name, str(far.fileno())],
                env=os.environ | BASE_ENV | env,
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


_ahead: list[Template] = []


def start_ahead() -> None:
    """The template that nearly every run needs first warms up while the supervisor loads."""
    _ahead.append(Template(sys.executable, "plain", {}))


@atexit.register
def _close_unused() -> None:
    for template in _ahead:
        template.close()


def start(python: str, name: str, env: dict[str, str]) -> Template:
    if _ahead and (python, name, env) == (sys.executable, "plain", {}):
        return _ahead.pop()
    return Template(python, name, env)
