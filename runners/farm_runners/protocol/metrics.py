"""The metrics of a compile. All but its time and memory are read from the files that it wrote."""

import hashlib
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from farm_runners.protocol.outcomes import Broken, Difference, Mismatch

Metrics = dict[str, float | str]

COSTS = ("compile_seconds", "compile_peak_bytes")
OWN_FILE = "metrics.json"  # beside a module, for any numbers that its compiler gives by name


@dataclass(frozen=True)
class Reading:
    """The largest number that `pattern` finds in a file of the compiler's, or their `total`."""

    metric: str
    file: str
    pattern: str
    total: bool = False


def read(built: Path, module: str, readings: Iterable[Reading]) -> Metrics:
    """Read the metrics of the file `module` in the folder `built`, leaving out any absent."""
    found: Metrics = {}
    with suppress(OSError), (built / module).open("rb") as file:
        found["module_digest"] = hashlib.file_digest(file, "sha256").hexdigest()[:16]
        found["module_bytes"] = file.tell()
    for reading in readings:
        with suppress(OSError):
            text = (built / reading.file).read_text(errors="replace")
            numbers = list(map(int, re.findall(reading.pattern, text)))
            if numbers:
                found[reading.metric] = sum(numbers) if reading.total else max(numbers)
    with suppress(OSError, ValueError, AttributeError):
        own = json.loads((built / OWN_FILE).read_bytes()).items()
        found |= {name: x for name, x in own if type(x) in (int, float) and 0 <= x < 1e300}
    return found


def cost_file(step: str) -> str:
    return f"{step}.cost.json"


def check_budgets(
    built: str,
    module: str,
    readings: list[dict[str, Any]],
    compile: str,
    budgets: dict[str, float],
) -> None:
    """Raise a mismatch if a metric is over its budget, or Broken if one was not measured."""
    found = read(Path(built), module, [Reading(**each) for each in readings])
    found |= json.loads(Path(cost_file(compile)).read_bytes())
    over = [name for name, most in budgets.items() if float(found.get(name, 0)) > most]
    if over:
        lines = (f"{name} is {found[name]:,}, and its budget {budgets[name]:,}" for name in over)
        amounts = {}
        for name in over:
            amount = found[name]
            if not isinstance(amount, str):
                amounts[name] = amount
        signature = f"over the budget for {', '.join(over)}"
        raise Mismatch(signature, "\n".join(lines), Difference(amounts=amounts))
    if absent := sorted(budgets.keys() - found.keys()):
        raise Broken(f"the case has a budget for {absent[0]}, which was not measured")
