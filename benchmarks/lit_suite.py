"""Runs a project's own lit tests with lit and then with the farm, and compares answers and time.

python -m benchmarks.lit_suite DIR [-j N] [--suffix .mlir]
"""

import argparse
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from benchmarks.meter import FARM
from farm.support import machine

LIT = str(Path(sys.executable).with_name("lit"))
# Without its bytecode, a checkout of the farm would be compiled at every start.
_ENV = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


def compare(tests: Path, folder: Path, workers: int, suffix: str) -> bool:
    """Print how the two runs differ, and return whether every imported test has lit's answer."""
    subprocess.run(
        [FARM, "import", "lit", tests, "--out", "imported"], cwd=folder, env=_ENV, check=True
    )
    jobs = f"-j{workers}"
    lit = [LIT, jobs, str(tests), "-o", "lit.json", "--filter", f"{re.escape(suffix)}$"]
    # The farm's order comes from its history, and lit's from a file that it leaves with the tests.
    lit += ["--order=lexical", "--skip-test-time-recording"]
    farm = [FARM, "run", "imported", jobs, "--out", "run", "-k", f"{suffix}@"]
    times = {"lit": _timed(lit, folder), "farm": _timed(farm, folder)}

    listed = json.loads((folder / "lit.json").read_text())["tests"]
    lits = {
        test["name"].partition(" :: ")[2]: test["code"]
        for test in listed
        if test["name"].endswith(suffix)
    }
    results = map(json.loads, (folder / "run/results.jsonl").read_text().splitlines())
    farms = {unquote(result["case"]): result for result in results}
    print(f"{len(farms)} of {len(lits)} tests imported ({len(farms) / len(lits):.1%})")
    pairs = Counter((code, farms.get(name, {}).get("status")) for name, code in lits.items())
    for (code, status), count in pairs.most_common():
        print(f"{count:6}  {code:<12} {status or 'refused'}")
    differing = [name for name, result in farms.items() if _as_lit_says(result) != lits[name]]
    for name in differing:
        print(f"differs: {name}: {lits[name]}, and {farms[name]['status']}")
    print(f"{len(differing)} answers differ")
    for at, clock in enumerate(("wall", "CPU")):
        theirs, ours = times["lit"][at], times["farm"][at]
        print(f"{clock:<4} lit {theirs:6.1f} s  farm {ours:6.1f} s  {ours / theirs:.2f}x")
    return not differing


def _timed(command: list[str], folder: Path) -> tuple[float, float]:
    """Return a command's wall time, and the CPU time of all its processes."""
    wall, cpu = time.perf_counter(), _cpu_of_children()
    subprocess.run(command, cwd=folder, env=_ENV, capture_output=True)
    return time.perf_counter() - wall, _cpu_of_children() - cpu


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _as_lit_says(result: dict[str, Any]) -> str:
    by_verdict = {"ok": "PASS", "known": "XFAIL", "fixed": "XPASS"}
    if result["status"] == "skipped":
        return "UNSUPPORTED"
    return by_verdict.get(result["verdict"], "FAIL")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="benchmarks.lit_suite")
    parser.add_argument("tests", type=Path, help="the folder that lit is given")
    parser.add_argument("-j", "--workers", type=int, default=machine.default_workers())
    parser.add_argument("--suffix", default="", help="only the tests whose names end so")
    parser.add_argument("--keep", type=Path, help="a new folder for both runs' results")
    arguments = parser.parse_args()
    print(f"{machine.cpu()[0]}, {arguments.workers} workers")
    with tempfile.TemporaryDirectory(prefix="farm-benchmark-") as scratch:
        home = arguments.keep or Path(scratch)
        home.mkdir(exist_ok=True)
        agrees = compare(arguments.tests.absolute(), home, arguments.workers, arguments.suffix)
    sys.exit(0 if agrees else 1)
