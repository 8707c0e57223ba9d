"""Counts the right programs that are red, and the wrong ones that are green.

Each is counted under derived bounds, and under the fixed table with eager JAX as the reference.
"""

import shutil
import subprocess
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from benchmarks import meter, rounded_programs
from farm import SHIPPED
from farm.runs.folder import read_run
from farm.runs.results import Result
from farm.support.yaml12 import to_yaml

DTYPES = ("f16", "bf16", "f32", "f64")
_TARGETS = ("xla-cpu", "iree-cpu", "iree-cuda-sim")
_SIZES = (16, 24, 40, 64)
_FAULTS = ("tail", "stale-row", "swap", "sign", "constant", "precision")
_SIZES_WITH_FAULTS = (24, 64)


def cases(sizes: Iterable[int], targets: Iterable[str], **keys: Any) -> list[dict[str, Any]]:
    """Return a case for each program and size, with the dtypes as its matrix."""
    found = []
    for program in rounded_programs.PROGRAMS:
        for size in sizes:
            shapes = eval(f"[{program.__doc__}]", {"n": size})
            found.append(
                {
                    "name": f"{program.__name__}-{size}",
                    "frontend": "jax",
                    "source": f"from rounded_programs import {program.__name__} as main",
                    "matrix": {"dtype": list(DTYPES)},
                    "inputs": [{"shape": s, "dtype": "${dtype}", "normal": True} for s in shapes],
                    "targets": list(targets),
                    **keys,
                }
            )
    return found


def run(folder: Path, name: str, suite: list[dict[str, Any]], *options: str) -> list[Result]:
    """Run a suite of these programs, and return its results whatever they are."""
    shutil.copy(rounded_programs.__file__, folder)
    meter.write_suite(folder / "verdicts.yaml", suite)
    shutil.rmtree(folder / name, ignore_errors=True)
    command = [meter.FARM, "run", "verdicts.yaml", "--cache-dir", "cache", "--out", name, *options]
    subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL)
    return list(read_run(folder / name).results)


def measure(folder: Path, workers: int) -> None:
    def configured(name: str, is_table: bool, is_faulty: bool = False) -> list[str]:
        config: dict[str, Any] = {"workers": workers, "targets": {}}
        for fault in _FAULTS:
            config["targets"][fault] = {
                "like": "xla-cpu",
                "env": {"FAULT": fault} if is_faulty else {},
            }
        if is_table:
            config["extends"] = str(SHIPPED / "configs/table.yaml")
        (folder / f"{name}.config.yaml").write_text(to_yaml(config))
        return ["--config", f"{name}.config.yaml"]

    right = cases(_SIZES, _TARGETS)
    derived = run(folder, "right", right, *configured("derived", False))
    eager = cases(_SIZES, _TARGETS, reference="eager")
    _print_right(derived, run(folder, "right-table", eager, *configured("table", True)))

    wrong = cases(_SIZES_WITH_FAULTS, _FAULTS)
    run(folder, "baseline", wrong, *configured("derived", False))
    options = [*configured("faulty", False, True), "--baseline", "baseline"]
    derived = run(folder, "wrong", wrong, *options)
    eager = cases(_SIZES_WITH_FAULTS, _FAULTS, reference="eager")
    _print_wrong(
        derived, run(folder, "wrong-table", eager, *configured("faulty-table", True, True))
    )


def _print_right(derived: list[Result], table: list[Result]) -> None:
    print(f"{len({result.key for result in derived})} right programs")
    print(f"{'target':<14} executed  red, derived  red, table")
    for target in _TARGETS:
        ours, theirs = (_executed(r for r in run if r.target == target) for run in (derived, table))
        reds = [sum(result.status != "pass" for result in run) for run in (ours, theirs)]
        print(f"{target:<14} {len(ours):8}  {reds[0]:12}  {reds[1]:10}")
    for result in _executed(derived):
        if result.status != "pass":
            print(f"red: {result.id}: {result.message.splitlines()[0]}")
    for signature, count in Counter(r.signature for r in derived if not _executed([r])).items():
        print(f"{count} not executed: {signature}", flush=True)


def _print_wrong(derived: list[Result], table: list[Result]) -> None:
    print(f"\n{'fault':<10} programs  green, with a baseline  without  table")
    groups = [*_FAULTS, *DTYPES, "all"]
    for group in groups:
        ours, theirs = (
            _executed(r for r in run if group in (r.target, r.params["dtype"], "all"))
            for run in (derived, table)
        )
        with_baseline = sum(result.status == "pass" for result in ours)
        without = with_baseline + sum(map(_only_lost_precision, ours))
        by_table = sum(result.status == "pass" for result in theirs)
        print(f"{group:<10} {len(ours):8}  {with_baseline:22}  {without:7}  {by_table:5}")


def _executed(results: Iterable[Result]) -> list[Result]:
    """Leave out the jobs that a compiler refused or crashed on, since no bound judged those."""
    return [result for result in results if result.stage in ("reference", "compare")]


def _only_lost_precision(result: Result) -> bool:
    return {wrong.kind for wrong in result.wrong_outputs} == {"precision"}
