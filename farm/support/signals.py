"""Turns Ctrl-C and SIGTERM into one exception, which never cuts clean-up short."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from farm.support.exits import Interrupted

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def raise_on_signals() -> None:
    """Raise `Interrupted` on the first signal, and ignore any later ones."""

    def interrupt(number: int, _: FrameType | None) -> None:
        for each in _SIGNALS:
            signal.signal(each, lambda *_: None)
        raise Interrupted(number)

    for number in _SIGNALS:
        signal.signal(number, interrupt)


@contextmanager
def deferred() -> Iterator[None]:
    """Hold back signals during the block, and deliver the first of them after it."""
    caught: list[int] = []
    earlier = [signal.signal(number, lambda n, _: caught.append(n)) for number in _SIGNALS]
    try:
        yield
    finally:
        for number, handler in zip(_SIGNALS, earlier, strict=True):
            signal.signal(number, handler)
        if caught:
            signal.raise_signal(caught[0])
