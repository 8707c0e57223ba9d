"""One template process. This module imports little, so that one can start ahead of the farm."""

import atexit
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from farm.targets.environment import BASE_ENV
from farm_runners import protocol
from farm_runners.protocol.actions import without_unset

RUNNERS = Path(protocol.__file__).parent.parent


def launcher(python: str, module: str) -> list[str]:
    return [python, "-P", str(RUNNERS / "launch.py"), module]


class TemplateProcess:
    def __init__(self, python: str, modules: tuple[str, ...], env: dict[str, str]) -> None:
        self.users = 0
        self.preloads: set[str] = set()  # what its children have found slow to import
        self.control, far = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (open for as long as the template)
        with far:
            self._process = subprocess.Popen(
                [*launcher(python, "process.template"), str(far.fileno()), *modules],
                env=without_unset(os.environ | BASE_ENV | env),
                stdin=subprocess.PIPE,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[far.fileno()],
                start_new_session=True,
            )

    def is_ready(self, seconds: float = 0) -> bool:
        """Whether it has warmed up, or does within this time."""
        # Its greeting is never read, so it stays there to be seen.
        poll = select.poll()
        poll.register(self.control, select.POLLIN)
        return bool(poll.poll(seconds * 1000))

    def last_words(self) -> str:
        return os.pread(self._log.fileno(), 1 << 20, 0)[-2000:].decode(errors="replace")

    def wake(self) -> None:
        """Resume the template, in case a step has sent SIGSTOP to its parent."""
        self._process.send_signal(signal.SIGCONT)

    def stop(self) -> None:
        """Tell the template to end all its children, and then itself."""
        assert self._process.stdin is not None
        self._process.stdin.close()
        self.control.shutdown(socket.SHUT_RDWR)
        self.wake()

    def close(self) -> None:
        self.stop()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(10)
        self._process.kill()
        self._process.wait()
        self.control.close()
        self._log.close()


_ahead: list[TemplateProcess] = []


def start_ahead() -> None:
    """Start the plain template, which nearly every run needs, while the supervisor loads."""
    _ahead.append(TemplateProcess(sys.executable, (), {}))


@atexit.register
def _close_unused() -> None:
    for template in _ahead:
        template.close()


def start(python: str, modules: tuple[str, ...], env: dict[str, str]) -> TemplateProcess:
    if _ahead and (python, modules, env) == (sys.executable, (), {}):
        return _ahead.pop()
    return TemplateProcess(python, modules, env)
