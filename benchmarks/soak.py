"""Runs 2,000 jobs, a tenth of them misbehaving.

It fails on a wrong result, or on anything left behind.
"""

import json
import os
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks import meter
from benchmarks.meter import DOUBLE

# name: (the tool's script, the status that it must get)
_FAULTS = {
    "segfaults": ("setsid sleep 600 & mktemp; kill -SEGV $$", "crash"),
    "aborts": ("kill -ABRT $$", "crash"),
    "hangs": ("setsid sleep 600 & sleep 600", "timeout"),
    "floods": ("yes", "timeout"),
}


def measure(folder: Path, workers: int) -> None:
    cases = []
    for round in range(10):  # interleaved, so that good jobs run beside and after bad ones
        cases.append(DOUBLE | {"name": f"pass-{round}", "matrix": {"n": list(range(180))}})
        for name, (script, status) in _FAULTS.items():
            (folder / name).write_text(f"#!/bin/sh\n{script}\n")
            (folder / name).chmod(0o755)
            keys = {"passes": [{"tool": name}], "matrix": {"n": list(range(5))}}
            seconds = 0.5 if status == "timeout" else 60
            cases.append(DOUBLE | keys | {"name": f"{status}-{name}-{round}", "timeout": seconds})
    meter.write_suite(folder / "soak.yaml", cases)
    temporary = folder / "tmp"
    temporary.mkdir()
    os.environ |= {"TMPDIR": str(temporary), "SOAK": str(folder)}
    command = [meter.FARM, "run", "soak.yaml", f"-j{workers}", "--out=out", "--cache-dir=cache"]
    reading = meter.run(folder, command, every=0.5, status=1)

    results = [json.loads(line) for line in (folder / "out/results.jsonl").read_text().splitlines()]
    right = {
        result["id"] for result in results if result["case"].startswith(f"{result['status']}-")
    }
    left = [*temporary.iterdir(), *folder.glob("out/.*"), *_survivors(str(folder))]
    print(
        f"{len(results)} results, {len(right)} right: {dict(Counter(r['status'] for r in results))}"
    )
    print(
        f"{reading.seconds:.0f} s; at most {reading.descriptors} descriptors open;"
        f" left behind: {left}"
    )
    all_right = len(results) == len(right) == 2000
    if not all_right or left or reading.descriptors > 20 + 10 * workers:
        sys.exit("the soak failed")


def _survivors(mark: str) -> list[int]:
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.pid != os.getpid() and process.environ().get("SOAK") == mark:
                found.append(process.pid)
    return found
