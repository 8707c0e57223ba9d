"""Checks a pass step's output against its `contains` and `absent` patterns."""

import re
from pathlib import Path

from farm_runners.protocol.actions import MLIR_BYTECODE
from farm_runners.protocol.outcomes import Broken, Difference, Mismatch


def check(ir: str, tool: str, contains: list[str], absent: list[str]) -> None:
    text = Path(ir).read_text("utf-8", errors="replace")
    if text.startswith(MLIR_BYTECODE.decode(errors="replace")):  # `absent` would always pass
        raise Broken(f"{tool} wrote bytecode, and `contains` and `absent` need text")
    misses = [f"lacks `{p}`" for p in contains if not re.search(p, text, re.MULTILINE)]
    counts = {p: len(re.findall(p, text, re.MULTILINE)) for p in absent}
    misses += [f"contains `{p}`" for p in absent if counts[p]]
    if misses:
        signature = " ".join(f"the output of {tool} {' and '.join(misses)}".split())
        amounts: dict[str, float] = {f"matches of {p}": n for p, n in counts.items() if n}
        size = Difference(amounts=amounts) if amounts else None
        raise Mismatch(signature, f"{signature}: see {ir}", size)
