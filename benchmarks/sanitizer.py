"""Times execution on the software CUDA device with its sanitizer and without, in one run."""

import json
import sys
from collections import defaultdict
from pathlib import Path

from benchmarks import meter

_TARGETS = ("iree-cuda-sim", "xla-cuda-sim")
_ROUNDS = 3
_MOST_SLOWDOWN = 3
# name: (the result, and the input)
_PROGRAMS = {
    "elementwise": ("x * 2 + 1", "2000000xf32"),
    "bytes": ("x + x[::-1]", "2000000xi8"),
    "transpose": ("x.T + 1", "1024x1024xf32"),
    "softmax": ("jax.nn.softmax(x)", "256x4096xf32"),
    "matmul": ("x @ x", "256x256xf32"),
    "matmul_f16": ("x @ x", "256x256xf16"),
    "convolution": ("jax.lax.conv(x, x[:, :, :3, :3], (1, 1), 'SAME')", "16x8x32x32xf32"),
    "sort": ("jax.numpy.sort(x)", "128x64xi32"),
}


def measure(folder: Path, workers: int) -> None:
    cases = [
        {
            "name": name,
            "frontend": "jax",
            "source": f"import jax\ndef main(x): return {result}",
            "inputs": [f"{tensor}=random"],
            "targets": _TARGETS,
            "matrix": {"seed": list(range(_ROUNDS)), "sanitizer": ["0", "1"]},
            "env": {"FARM_CUDA_SANITIZER": "${sanitizer}"},
        }
        for name, (result, tensor) in _PROGRAMS.items()
    ]
    meter.write_suite(folder / "kernels.yaml", cases)
    # One worker, so that no job is timed beside another.
    meter.run(folder, [meter.FARM, "run", "kernels.yaml", "-j1", "--out=out", "--cache-dir=cache"])

    seconds = defaultdict[tuple[str, str, str], list[float]](list)
    for line in (folder / "out/results.jsonl").read_text().splitlines():
        result = json.loads(line)
        (step,) = (step for step in result["steps"] if step["stage"] == "execute")
        key = result["case"], result["target"], result["params"]["sanitizer"]
        seconds[key].append(step["seconds"])
    ratios = []
    for name in _PROGRAMS:
        for target in _TARGETS:
            off, on = (min(seconds[name, target, setting]) for setting in "01")
            ratios.append(on / off)
            print(
                f"{name:<12} {target:<14} {off:5.2f} s without, {on:5.2f} s with: {on / off:.2f}x"
            )
    if max(ratios) > _MOST_SLOWDOWN:
        sys.exit(f"the sanitizer slows a program down more than {_MOST_SLOWDOWN} times")
