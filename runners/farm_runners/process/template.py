"""A warm process that forks one child for each request, and outlives none of its descendants.

A request on the control socket is `fork [MODULE...]`, naming what to import first, with three
descriptors: the child's channel, its log, and a line on which the template reports the child's
pid, and then its return code and peak memory. Closing the line kills the child. Closing the control
socket, as the supervisor's death does, kills everything.

The template and each child are subreapers. So a stray, even one in a session of its own, stays
in its step's tree while the step lives, and falls to the template, which kills it, afterwards.
"""

import ctypes
import fcntl
import gc
import os
import resource
import select
import signal
import socket
from contextlib import suppress

from farm_runners.process import loaded, serving, warmup
from farm_runners.protocol.processes import children

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_prctl = ctypes.CDLL(None).prctl


def main(control_fd: str, *modules: str) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    # Nothing polls during the warm-up, so the end of standard input is made a fatal SIGIO.
    fcntl.fcntl(0, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(0, fcntl.F_SETFL, os.O_ASYNC)
    gc.disable()
    warmup.warm(*modules)
    gc.freeze()
    gc.enable()
    fcntl.fcntl(0, fcntl.F_SETFL, 0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    TemplateServer(socket.socket(fileno=int(control_fd))).serve()
    os._exit(0)


class TemplateServer:
    def __init__(self, control: socket.socket) -> None:
        self._control = control
        self._lines: dict[int, int] = {}  # by the child's pid
        self._poll = select.poll()
        self._wakeup, self._waker = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)

    def serve(self) -> None:
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(self._waker, warn_on_full_buffer=False)
        self._poll.register(self._control, select.POLLIN)
        self._poll.register(self._wakeup, select.POLLIN)
        try:
            self._control.send(b"ready")
            while self._handle({fd for fd, _ in self._poll.poll()}):
                pass
        finally:
            self._lines.clear()
            self._kill_strays()

    def _handle(self, ready: set[int]) -> bool:
        for pid, line in self._lines.items():
            if line in ready:
                self._poll.unregister(line)
                os.kill(pid, signal.SIGKILL)
        if self._wakeup in ready:
            os.read(self._wakeup, 4096)
            self._reap()
        if self._control.fileno() in ready:
            message, fds, _, _ = socket.recv_fds(self._control, 4096, 3)
            if not fds:
                return False
            warmup.load(*message.decode().split()[1:])
            loaded.list_for_children()
            self._fork(*fds)
        return True

    def _fork(self, channel: int, log: int, line: int) -> None:
        if pid := os.fork():
            os.close(channel)
            os.close(log)
            self._lines[pid] = line
            self._poll.register(line, select.POLLIN)
            _report(line, pid)
            return
        try:
            os.setsid()
            _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
            _prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            os.dup2(log, 1)
            os.dup2(log, 2)
            self._control.close()
            for fd in (log, line, self._wakeup, self._waker, *self._lines.values()):
                os.close(fd)
            serving.serve_one(channel)
        finally:
            os._exit(0)

    def _reap(self) -> None:
        for pid in list(self._lines):
            ended, status, usage = os.wait4(pid, os.WNOHANG)
            if ended:
                line = self._lines.pop(pid)
                self._kill_strays()
                with suppress(KeyError):
                    self._poll.unregister(line)
                _report(line, os.waitstatus_to_exitcode(status), usage.ru_maxrss << 10)
                os.close(line)

    def _kill_strays(self) -> None:
        while strays := set(children(os.getpid())) - self._lines.keys():
            for pid in strays:
                os.kill(pid, signal.SIGKILL)
            for pid in strays:
                os.waitpid(pid, 0)


def _report(line: int, *numbers: int) -> None:
    with suppress(OSError):
        os.write(line, " ".join(map(str, numbers)).encode())
