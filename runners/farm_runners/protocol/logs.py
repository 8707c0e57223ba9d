"""A process's output, held to a size."""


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
