"""Whose fault each of the driver's Xid errors is. Any that is not named here is the card's."""

from collections import Counter
from collections.abc import Sequence

PROGRAM = {13, 31, 43}
UNCLEAR = {8, 32, 45, 68, 109}  # perhaps the program, or another's end, or the card
CONTAINED = 94  # a memory fault of the card's, which spoils only the work in progress
_INFORMATIONAL = {63, 92, 154}
_MOST_REPEATS = 5  # of one unclear Xid, before the card is blamed; 45 follows any kill


def against_the_card(seen: Sequence[int]) -> int | None:
    for xid, count in Counter(seen).items():
        if xid not in PROGRAM | UNCLEAR | _INFORMATIONAL | {CONTAINED}:
            return xid
        if xid in UNCLEAR and xid != 45 and count >= _MOST_REPEATS:
            return xid
    return None


def against_the_job(seen: Sequence[int]) -> int | None:
    return next((xid for kind in (PROGRAM, UNCLEAR) for xid in seen if xid in kind), None)
