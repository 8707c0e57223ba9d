"""Keeps users' and compilers' text as text, wherever it is written."""

import re

from farm_runners.protocol.redaction import hide

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Without what a terminal would obey and XML cannot hold."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def for_log(text: str) -> str:
    """Make text printable, with no secret and nothing that a CI runner takes for a command."""
    text = printable(hide(text))
    return re.sub(r"(?m)^([^\S\n]*):(?=:)", r"\1: ", text).replace("##[", "## [")


def code(text: str) -> str:
    """Markdown's inline code."""
    ticks, line = _ticks(text, 1), " ".join(printable(text).split())
    return f"{ticks} {line} {ticks}" if "`" in text else f"`{line}`"


def fenced(text: str, language: str = "") -> str:
    ticks = _ticks(text, 3)
    return f"{ticks}{language}\n{printable(text).rstrip()}\n{ticks}"


def size(count: float) -> str:
    for unit in ("B", "KiB", "MiB"):
        if count < 1024:
            return f"{count:.0f} {unit}"
        count /= 1024
    return f"{count:.1f} GiB"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _ticks(text: str, fewest: int) -> str:
    return "`" * max([fewest, *(len(run) + 1 for run in re.findall("`+", text))])
