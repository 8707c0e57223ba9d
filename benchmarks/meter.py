"""Times whole commands, and samples the memory of their processes."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

FARM = str(Path(sys.executable).with_name("farm"))

DOUBLE: dict[str, Any] = {
    "frontend": "stablehlo",
    "targets": ["iree-cpu"],
    "source": """func.func @main(%x: tensor<3xi32>) -> tensor<3xi32> {
  %y = stablehlo.add %x, %x : tensor<3xi32>
  return %y : tensor<3xi32>
}""",
    "inputs": ["3xi32=1 2 3"],
    "reference": {"outputs": ["3xi32=2 4 6"]},
}


@dataclass
class Reading:
    """The time that a command took, and its peak use of memory and file descriptors."""

    seconds: float = 0
    total_bytes: int = 0  # of all the processes, a shared page counted once
    own_bytes: int = 0  # of the command's own process
    largest_bytes: int = 0  # of any one process
    descriptors: int = 0  # of the command's own process


def write_suite(path: Path, cases: list[dict[str, Any]], **top: Any) -> Path:
    path.write_text(json.dumps({"cases": cases, **top}))
    return path


def run(folder: Path, *commands: list[str], every: float = 1, status: int = 0) -> Reading:
    """Run the commands at once. One that goes wrong ends the benchmark: its figure is void."""
    reading = Reading()
    started = time.perf_counter()
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with open(folder / "output.log", "w") as log:
        processes = [
            psutil.Popen(c, cwd=folder, env=env, stdout=log, stderr=subprocess.STDOUT)
            for c in commands
        ]
    next_sample = started + every
    while any(process.poll() is None for process in processes):
        time.sleep(0.005)
        if time.perf_counter() > next_sample:
            _sample(processes, reading)
            next_sample = time.perf_counter() + every
    reading.seconds = time.perf_counter() - started
    if any(process.returncode != status for process in processes):
        sys.exit(f"{commands[0]} went wrong:\n{(folder / 'output.log').read_text()[-4000:]}")
    return reading


def median(readings: list[Reading]) -> Reading:
    return sorted(readings, key=lambda reading: reading.seconds)[len(readings) // 2]


def _sample(roots: list[Any], reading: Reading) -> None:
    total = 0
    for root in roots:
        with suppress(psutil.Error):
            reading.own_bytes = max(reading.own_bytes, _peak(root.pid))
            reading.descriptors = max(reading.descriptors, root.num_fds())
            for process in [root, *root.children(recursive=True)]:
                with suppress(psutil.Error):
                    total += process.memory_full_info().pss
                    reading.largest_bytes = max(reading.largest_bytes, _peak(process.pid))
    reading.total_bytes = max(reading.total_bytes, total)


def _peak(pid: int) -> int:
    """Return a process's peak resident memory.

    This is the kernel's high-water mark, so it includes any peak between two samples.
    """
    with suppress(OSError, IndexError):
        status = Path(f"/proc/{pid}/status").read_text()
        kibibytes = int(status.split("VmHWM:")[1].split()[0])
        return kibibytes << 10
    return 0
