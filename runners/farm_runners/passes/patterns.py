"""Holds a pass step's output to its `contains` and `absent`."""

import re
from pathlib import Path

from farm_runners.protocol.steps import Broken, Mismatch

_BYTECODE = b"ML\xefR"


def check(ir: str, tool: str, contains: list[str], absent: list[str]) -> None:
    if (output := Path(ir).read_bytes()).startswith(_BYTECODE):  # any name is absent from that
        raise Broken(f"{tool} wrote bytecode, and `contains` and `absent` need text")
    text = output.decode(errors="replace")
    misses = [f"lacks `{p}`" for p in contains if not re.search(p, text, re.MULTILINE)]
    misses += [f"contains `{p}`" for p in absent if re.search(p, text, re.MULTILINE)]
    if misses:
        signature = " ".join(f"the output of {tool} {' and '.join(misses)}".split())
        raise Mismatch(signature, f"{signature}: see {ir}")
