"""One isolated process, and the watch that the supervisor keeps on it."""

import os
import select
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Protocol, Self

from farm_runners.protocol.messages import Ending, Request, decode_reply, encode
from farm_runners.protocol.processes import kill_tree, resident_bytes

_POLL_SECONDS = 0.025
_LONGEST_GAP = 0.25
_LONGEST_REPLY = 1 << 24
_SECONDS_TO_DIE = 60


class Log(Protocol):
    def write(self, data: bytes) -> None: ...


class TemplateLost(Exception):
    """The process that forked a child is gone, so nothing can be said of the child."""


@dataclass(frozen=True)
class ProcessLimits:
    seconds: float
    memory: int
    # Called as the step runs. It returns words for what was exceeded, if anything was.
    device_memory: Callable[[], str | None] = lambda: None
    memory_of: Callable[[int], int] = resident_bytes


class Child:
    """A process that the template at the other end of `control` has forked.

    See farm_runners.process.template.
    """

    def __init__(self, control: socket.socket, preload: str) -> None:
        self._channel, far_channel = socket.socketpair()
        self._line, far_line = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._log, far_log = os.pipe()
        os.set_blocking(self._log, False)
        self._returncode: int | None = None
        self.pid = self._peak_bytes = 0
        self.slow_imports: set[str] = set()
        try:
            with far_channel, far_line, open(far_log, "wb"):
                descriptors = [far_channel.fileno(), far_log, far_line.fileno()]
                socket.send_fds(control, [f"fork {preload}".encode()], descriptors)
            self.pid = self._read_report()
        except (ConnectionError, TemplateLost) as error:
            self.close()
            raise TemplateLost from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def alive(self) -> bool:
        return self._returncode is None and not self._has_report(0)

    def _has_report(self, seconds: float) -> bool:
        poll = select.poll()
        poll.register(self._line, select.POLLIN)
        return bool(poll.poll(seconds * 1000))

    def perform(
        self, request: Request, limits: ProcessLimits, log: Log, stay: bool = False
    ) -> Ending:
        """Wait for the process's end or, if it is to `stay` for more, for its reply."""
        started, seconds = time.monotonic(), 0.0
        with suppress(ConnectionError):
            self._channel.sendall(encode(request))
        poll = select.poll()
        for fd in (self._channel.fileno(), self._line.fileno(), self._log):
            poll.register(fd, select.POLLIN)
        received = bytearray()
        last_look = time.monotonic()
        while True:
            ready = {fd for fd, _ in poll.poll(_POLL_SECONDS * 1000)}
            if self._log in ready and not self._pump(log):
                poll.unregister(self._log)
            if self._channel.fileno() in ready and not self._receive(received):
                poll.unregister(self._channel)
            elif self._line.fileno() in ready and self._channel.fileno() not in ready:
                self._returncode = self._read_report()
            if self._returncode is not None or (stay and received.endswith(b"\n")):
                self._drain(log)
                reply = decode_reply(received)
                self.slow_imports.update(reply.slow_imports if reply else ())
                seconds = time.monotonic() - started
                return Ending(reply, self._returncode, seconds=seconds, peak_bytes=self._peak_bytes)
            now = time.monotonic()
            if now >= last_look + _POLL_SECONDS:
                # After a longer gap the run itself was stopped, which is not the step's doing.
                seconds += min(now - last_look, _LONGEST_GAP)
                last_look = now
                if ending := self._exceeded(limits, seconds > limits.seconds):
                    self.kill()
                    self._drain(log)
                    return replace(ending, seconds=now - started)

    def _exceeded(self, limits: ProcessLimits, late: bool) -> Ending | None:
        if limits.memory_of(self.pid) > limits.memory:
            return Ending(limit="oom", limit_text=f"took more than {limits.memory >> 20} MiB")
        if words := limits.device_memory():
            return Ending(limit="oom", limit_text=words)
        if late:
            return Ending(limit="timeout", limit_text=f"did not finish in {limits.seconds:g} s")
        return None

    def kill(self) -> None:
        """End the process and all that it started, and wait until they are gone."""
        if self._returncode is None:
            self._line.settimeout(_SECONDS_TO_DIE)
            with suppress(OSError, TemplateLost):
                self._line.shutdown(socket.SHUT_WR)
                if not self._has_report(1):  # the step may be keeping its template stopped
                    kill_tree(self.pid)
                self._returncode = self._read_report()

    def close(self) -> None:
        self.kill()
        self._channel.close()
        self._line.close()
        os.close(self._log)

    def _read_report(self) -> int:
        with suppress(ConnectionError, ValueError):
            number, _, peak = self._line.recv(64).partition(b" ")
            self._peak_bytes = int(peak or 0)
            return int(number)
        raise TemplateLost

    def _receive(self, received: bytearray) -> bool:
        """Read some of the reply. Returns whether more may come."""
        with suppress(ConnectionError):
            data = self._channel.recv(1 << 16)
            received += data
            return bool(data) and len(received) < _LONGEST_REPLY
        return False

    def _pump(self, log: Log) -> bool:
        """Copy some of the process's output to the log. Returns whether there was any."""
        with suppress(BlockingIOError):
            data = os.read(self._log, 1 << 16)
            log.write(data)
            return bool(data)
        return False

    def _drain(self, log: Log) -> None:
        for _ in range(32):  # bounded, since a live worker's threads may write for ever
            if not self._pump(log):
                return
