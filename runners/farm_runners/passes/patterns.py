"""Holds a pass step's output to its `contains` and `absent`."""

import re
from pathlib import Path

from farm_runners.protocol.actions import MLIR_BYTECODE
from farm_runners.protocol.outcomes import Broken, Mismatch


def check(ir: str, tool: str, contains: list[str], absent: list[str]) -> None:
    text = Path(ir).read_text("utf-8", errors="replace")
    if text.startswith(MLIR_BYTECODE.decode(errors="replace")):  # any name is absent from that
        raise Broken(f"{tool} wrote bytecode, and `contains` and `absent` need text")
    misses = [f"lacks `{p}`" for p in contains if not re.search(p, text, re.MULTILINE)]
    misses += [f"contains `{p}`" for p in absent if re.search(p, text, re.MULTILINE)]
    if misses:
        signature = " ".join(f"the output of {tool} {' and '.join(misses)}".split())
        raise Mismatch(signature, f"{signature}: see {ir}")
