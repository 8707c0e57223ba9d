import argparse
import tempfile
from pathlib import Path

from benchmarks import (
    against_lit,
    alarms,
    growth,
    locating,
    mutants,
    real_models,
    sanitizer,
    scale,
    soak,
    verdicts,
)
from farm.support import machine

PARTS = {
    "lit": against_lit.measure,
    "scale": scale.measure,
    "soak": soak.measure,
    "alarms": alarms.measure,
    "locate": locating.measure,
    "mutants": mutants.measure,
    "verdicts": verdicts.measure,
    "growth": growth.measure,
    "sanitizer": sanitizer.measure,
    "models": real_models.measure,
}

if __name__ == "__main__":  # and not in a process that a benchmark spawns
    parser = argparse.ArgumentParser(prog="benchmarks")
    parser.add_argument("part", nargs="?", default="lit", choices=PARTS)
    parser.add_argument("-j", "--workers", type=int, default=machine.default_workers())
    arguments = parser.parse_args()
    print(f"{machine.cpu()[0]}, {arguments.workers} workers")
    with tempfile.TemporaryDirectory(prefix="farm-benchmark-") as folder:
        PARTS[arguments.part](Path(folder), arguments.workers)
