"""Measures how often `farm bench` raises a false alarm, and how often it detects 20% more work."""

import json
import subprocess
from collections import Counter
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks import meter
from farm.config import load_config
from farm.execution.toolchains.toolchain import open_toolchain

_JOBS = 20
_COMPARISONS = 20
# More trips change no value, so both sides pass. A toolchain that makes more is really slower.
_PROGRAM = """import jax, jax.numpy as jnp
def main(x, y):
    return jax.lax.fori_loop(0, 10, lambda _, x: jnp.maximum(jnp.minimum(x, x @ y + 1e9), y), x)
"""


def measure(folder: Path, workers: int) -> None:
    case = {"name": "loop", "frontend": "jax", "source": _PROGRAM, "targets": ["iree-cpu"]}
    case |= {"inputs": ["${n}x${n}xf32=random"] * 2}
    sizes = list(range(48, 48 + 4 * _JOBS, 4))
    meter.write_suite(folder / "s.yaml", [case | {"matrix": {"n": sizes}}])
    compiler = open_toolchain(load_config()).find("iree-compile")
    wasteful = folder / "wasteful"
    wasteful.write_text(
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
    alarms = 0
    total = Counter[str]()
    for _ in range(_COMPARISONS):
        found = _verdicts(bench())
        total += found
        if found["slower"]:
            alarms += 1
        print(f"against itself: {dict(found)}", flush=True)
    print(f"{alarms} alarms in {_COMPARISONS} comparisons: {dict(total)}")


def _verdicts(rows: list[dict[str, Any]]) -> Counter[str]:
    return Counter(row["verdict"] for row in rows)
