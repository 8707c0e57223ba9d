"""How often `farm bench` cries wolf, and how often it sees a fifth more work."""

import json
import subprocess
from collections import Counter
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks import meter
from farm.config import load_config
from farm.execution.toolchains.toolchain import open_toolchain

_JOBS = _COMPARISONS = 20
# More trips change no value, so both sides pass. A toolchain that makes more is really slower.
_PROGRAM = """import jax, jax.numpy as jnp
def main(x, y):
    return jax.lax.fori_loop(0, 10, lambda _, x: jnp.maximum(jnp.minimum(x, x @ y + 1e9), y), x)
"""


def measure(folder: Path, workers: int) -> None:
    case = {"name": "loop", "frontend": "jax", "source": _PROGRAM, "targets": ["iree-cpu"]}
    case |= {"inputs": ["${n}x${n}xf32=random"] * 2}
    meter.write_suite(
        folder / "s.yaml", [case | {"matrix": {"n": [*range(48, 48 + 4 * _JOBS, 4)]}}]
    )
    compiler = open_toolchain(load_config()).find("iree-compile")
    (wasteful := folder / "wasteful").write_text(
        f'#!/bin/sh\nsed "s/dense<10>/dense<12>/" "$1" > tmp/more.mlir; shift\n'
        f'exec {compiler} tmp/more.mlir "$@"\n'
    )
    wasteful.chmod(0o755)

    def bench(*words: str) -> list[dict[str, Any]]:
        command = [meter.FARM, "bench", "s.yaml", "--against", "installed", "--time-all"]
        command += ["--metric", "run_seconds", "--cache-dir", "cache", "--json", "found.json"]
        subprocess.run([*command, *words], cwd=folder, stdout=subprocess.DEVNULL)
        rows: list[dict[str, Any]] = json.loads((folder / "found.json").read_text())
        (folder / "found.json").unlink()
        return rows

    rows = bench("--tool", f"iree-compile={wasteful}")
    ratio = median(row["ratio"] for row in rows)
    print(f"a fifth more work, {ratio:.2f}x the time: {dict(_verdicts(rows))}", flush=True)
    alarms, total = 0, Counter[str]()
    for _ in range(_COMPARISONS):
        total += (found := _verdicts(bench()))
        alarms += bool(found["slower"])
        print(f"against itself: {dict(found)}", flush=True)
    print(f"{alarms} alarms in {_COMPARISONS} comparisons: {dict(total)}")


def _verdicts(rows: list[dict[str, Any]]) -> Counter[str]:
    return Counter(row["verdict"] for row in rows)
