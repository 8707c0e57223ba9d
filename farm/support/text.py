"""Escapes and formats users' and compilers' text, so that no output interprets it."""

import re

from farm_runners.protocol.redaction import hide

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Escape the control characters that a terminal would obey or that XML cannot hold."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def for_log(text: str) -> str:
    """Make text printable, with no secret and nothing that a CI runner takes for a command."""
    text = printable(hide(text))
    return re.sub(r"(?m)^([^\S\n]*):(?=:)", r"\1: ", text).replace("##[", "## [")


def code(text: str) -> str:
    """Format text as Markdown's inline code."""
    line = " ".join(printable(text).split())
    if "`" not in text:
        return f"`{line}`"
    ticks = _ticks(text, 1)
    return f"{ticks} {line} {ticks}"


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
    plural = "" if count == 1 else "s"
    return f"{count:,} {noun}{plural}"


def _ticks(text: str, fewest: int) -> str:
    """Return a run of backticks that is longer than any in the text."""
    longest = max(map(len, re.findall("`+", text)), default=0)
    return "`" * max(fewest, longest + 1)
