"""Times one corpus three ways: the farm, lit with a process for each case, and no isolation."""

import json
import shlex
import shutil
import sys
from pathlib import Path
from typing import Any

from benchmarks import corpus, meter
from farm.config import load_config
from farm.execution.toolchains.toolchain import open_toolchain
from farm.targets.environment import BASE_ENV

COLD = "farm, cold cache"
REBUILT = "farm, new compiler"
WARM = "farm, warm cache"
_ROUNDS = 3  # for all but lit: they are short, so one stall of the host would skew them more
_WARM_RUNS = 3  # in each round, since these are shorter still


def measure(folder: Path, workers: int) -> None:
    cases = corpus.cases()
    meter.write_suite(folder / "corpus.yaml", cases)
    compiler = str(open_toolchain(load_config()).find("iree-compile"))
    env = ["env", *(f"{name}={value}" for name, value in BASE_ENV.items())]
    raw = [*env, sys.executable, str(Path(__file__).with_name("raw.py")), compiler]
    files = _write_lit_tests(folder / "lit", cases, raw)
    # Each of the floor's processes gets an even share of each of the three front ends.
    shares: list[list[str]] = [[] for _ in range(workers)]
    for at, file in enumerate(files):
        shares[at // 3 % workers].append(file)
    farm = [meter.FARM, "run", "corpus.yaml", "-j", str(workers), "--cache-dir", "cache"]

    build = folder / "build"
    build.mkdir()
    for name in ("iree-compile", "iree-lld", "libIREECompiler.so"):
        shutil.copy(Path(compiler).with_name(name), build)

    meter.run(folder, [*raw, *files[:3]])  # a warm-up, which fills the page cache
    lit = [str(Path(sys.executable).with_name("lit")), f"-j{workers}", "lit"]
    taken = {"lit": [meter.run(folder, lit)], "floor": [], COLD: [], REBUILT: [], WARM: []}
    for _ in range(_ROUNDS):
        shutil.rmtree(folder / "cache", ignore_errors=True)
        taken["floor"].append(meter.run(folder, *([*raw, *share] for share in shares)))
        taken[COLD].append(meter.run(folder, farm))
        taken[WARM] += [meter.run(folder, farm) for _ in range(_WARM_RUNS)]
        with open(build / "libIREECompiler.so", "ab") as library:
            library.write(b"rebuilt")
        taken[REBUILT].append(
            meter.run(folder, [*farm, "--tool", f"iree-compile={build}/iree-compile"])
        )
    readings = {name: meter.median(some) for name, some in taken.items()}
    _print_table(len(cases), readings)


def _write_lit_tests(tests: Path, cases: list[dict[str, Any]], raw: list[str]) -> list[str]:
    """Write a lit test that runs `raw` on each case. Returns the cases' JSON files."""
    tests.mkdir()
    (tests / "lit.cfg.py").write_text(
        "import lit.formats\nconfig.name = 'corpus'\nconfig.suffixes = ['.test']\n"
        "config.test_format = lit.formats.ShTest()\n"
    )
    files = [str(tests / f"{case['name']}.json") for case in cases]
    for case, file in zip(cases, files, strict=True):
        Path(file).write_text(json.dumps(case))
        Path(file).with_suffix(".test").write_text(f"RUN: {shlex.join([*raw, file])}\n")
    return files


def _print_table(programs: int, readings: dict[str, meter.Reading]) -> None:
    print(f"{programs} programs{'':<8} seconds  faster than lit  of the floor's time  peak memory")
    for name, reading in readings.items():
        print(
            f"{name:<19} {reading.seconds:7.1f}  {readings['lit'].seconds / reading.seconds:14.2f}x"
            f"  {reading.seconds / readings['floor'].seconds:18.2f}x"
            f"  {reading.total_bytes / 1e6:8.0f} MB"
        )
