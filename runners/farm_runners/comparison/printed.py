"""Holds what a program printed to what its case says that it must print."""

import re
from itertools import zip_longest
from pathlib import Path

from farm_runners.protocol.actions import PRINTED
from farm_runners.protocol.outcomes import Difference, Mismatch

# Spaces part words and do not count, so `1 2` is not `12`.
_WORD = re.compile(r"[\w.+-]+|\S")
_ADDRESS = re.compile(r"(?<=base@)\s*=\s*0x[0-9a-fA-F]*")
_SHOWN = 8


def compare(folder: str, expected: str, prefix: str) -> None:
    """Raise a mismatch unless the text in `folder` has the expected words."""
    file = Path(folder, PRINTED)
    got, wanted = _words(file.read_text() if file.exists() else ""), _words(expected)
    wrong = [at for at, (one, other) in enumerate(zip_longest(got, wanted)) if one != other]
    if not wrong:
        return
    near = slice(max(wrong[0] - _SHOWN, 0), wrong[0] + _SHOWN)
    raise Mismatch(
        f"{prefix}printed the wrong text",
        f"{prefix}{len(wrong)} of {max(len(got), len(wanted))} words differ,"
        f" the first being word {wrong[0] + 1}\n"
        f"  printed:  {' '.join(got[near]) or 'nothing'}\n"
        f"  expected: {' '.join(wanted[near]) or 'nothing'}",
        Difference(elements=len(wrong)),
    )


def _words(text: str) -> list[str]:
    return _WORD.findall(_ADDRESS.sub("", text))
