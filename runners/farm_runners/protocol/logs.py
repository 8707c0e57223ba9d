"""A process's output, held to a size."""

from collections.abc import Callable

_LONGEST_LINE = 1 << 16


class CappedLog:
    """Keeps both ends: the first diagnostic is at one, and the last words at the other."""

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
        if (excess := len(self._tail) - self._half) > 0:
            del self._tail[:excess]
            self._dropped += excess

    def content(self) -> bytes:
        gap = f"\n[... {self._dropped} bytes left out ...]\n" if self._dropped else ""
        return bytes(self._head + gap.encode() + self._tail)

    def text(self) -> str:
        return self.content().decode(errors="replace")


class EchoedLog(CappedLog):
    """Also hands on each line, as soon as it is whole."""

    def __init__(self, limit: int, echo: Callable[[str], None]) -> None:
        super().__init__(limit)
        self._echo, self._unended = echo, b""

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
