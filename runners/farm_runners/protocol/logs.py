"""Collects a process's output, up to a size limit."""

from collections.abc import Callable

_LONGEST_LINE = 1 << 16


class CappedLog:
    """A log that drops its middle when it is full, since errors are at its start or its end."""

    def __init__(self, limit: int) -> None:
        self._half = limit // 2
        self.clear()

    def clear(self) -> None:
        self._head = bytearray()
        self._tail = bytearray()
        self._dropped = 0

    def write(self, data: bytes) -> None:
        room = self._half - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        excess = len(self._tail) - self._half
        if excess > 0:
            del self._tail[:excess]
            self._dropped += excess

    def content(self) -> bytes:
        gap = f"\n[... {self._dropped} bytes left out ...]\n" if self._dropped else ""
        return bytes(self._head + gap.encode() + self._tail)

    def text(self) -> str:
        return self.content().decode(errors="replace")


class EchoedLog(CappedLog):
    """A capped log that also passes each line to `echo`, as soon as the line is complete."""

    def __init__(self, limit: int, echo: Callable[[str], None]) -> None:
        super().__init__(limit)
        self._echo = echo
        self._unended = b""

    def write(self, data: bytes) -> None:
        super().write(data)
        *lines, self._unended = (self._unended + data).split(b"\n")
        for line in lines:
            self._echo(line.decode(errors="replace").removesuffix("\r"))
        if len(self._unended) > _LONGEST_LINE:
            self.end_line()

    def end_line(self) -> None:
        if unended := self._unended:
            self._unended = b""
            self._echo(unended.decode(errors="replace"))
