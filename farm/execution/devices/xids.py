"""Classifies the driver's Xid errors by what they say of a card, following NVIDIA's catalogue.

An Xid names no process, so it never decides a job's status or signature: a program that causes one
loses its context, and fails by itself.
"""

from collections.abc import Iterable

# A memory fault of the card's, which spoils only the work in progress.
CONTAINED = 94

# The card needs a reset, or service.
FATAL = {48, 62, 64, 74, 79, 95, 119, 120, 140, 143}

_INFORMATIONAL = {37, 38, 44, 63, 66, 67, 92, 93, 106, 107, 121, 137, 141, 154}
_FROM_A_PROGRAM = {11, 13, 25, 31, 39, 40, 41, 43, 45, 69, 80}


def may_spoil_a_context(seen: Iterable[int]) -> bool:
    return bool(set(seen) - _INFORMATIONAL)


def unexplained(seen: Iterable[int]) -> int | None:
    """Return an Xid that either the program or the card may have caused, like 8, 32, 68 or 109."""
    return min(set(seen) - _INFORMATIONAL - _FROM_A_PROGRAM - {CONTAINED}, default=None)
