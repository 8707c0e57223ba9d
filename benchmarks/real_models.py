"""Measures what a pretrained model's bounds cost, and the smallest fault that they show.

The fault is found with eager torch in the compiler's place, and then planted for `iree-cpu`.
"""

import bisect
import importlib
import multiprocessing
import os
import shutil
import subprocess
import time
from pathlib import Path

from benchmarks import meter
from farm import SHIPPED
from farm.config import load_config
from farm.execution.toolchains.toolchain import open_toolchain
from farm.jobs.host import LocalHost
from farm.runs.folder import read_run
from farm.runs.results import Result
from farm.suite.case import Case
from farm.suite.loader import load
from farm.support.yaml12 import to_yaml
from farm.targets.environment import BASE_ENV
from farm_runners.protocol.actions import Call, Step
from farm_runners.protocol.outcomes import Stop

_FAULTS = [digit * 10.0**power for power in range(-6, 1) for digit in (1, 3)]


def measure(folder: Path, workers: int) -> None:
    suite = folder / "pretrained.yaml"
    text = (SHIPPED / "models/pretrained.yaml").read_text()
    suite.write_text(text.replace("import hub", "import faulty_hub as hub"))
    shutil.copy(SHIPPED / "models/hub.py", folder)
    shutil.copy(Path(__file__).with_name("faulty_hub.py"), folder)
    config = load_config()
    cases = load([suite], config.catalog())
    with LocalHost(config, open_toolchain(config)) as host:
        plans = [host.planner.plan(case, "iree-cpu") for case in cases]
    os.environ.update(BASE_ENV, HF_HUB_DISABLE_PROGRESS_BARS="1")
    print(f"{'model':<16} eager  bounds  ratio  smallest fault", flush=True)
    # One at a time, since two would compete for the memory's bandwidth as they are timed.
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        each = zip(cases, plans, strict=True)
        jobs = [(case, plan.building + plan.running, folder / case.name) for case, plan in each]
        smallest = pool.starmap(_on_eager, jobs, chunksize=1)

    faults = {case.name: fault for case, fault in zip(cases, smallest, strict=True)}
    right = [case.job_id("iree-cpu") for case in cases]
    while faults:  # a fault that is only just red with eager's rounding may be green with IREE's
        variants = {
            name: {"like": "iree-cpu", "env": {"FAULT": str(faults[name])}} for name in faults
        }
        (folder / "config.yaml").write_text(to_yaml({"targets": variants, "workers": workers}))
        ids = [*right, *(case.job_id(case.name) for case in cases if case.name in faults)]
        options = [*(f"--also={name}" for name in faults), *(f"--id={id}" for id in ids)]
        green = []
        for result in _run(suite, options):
            fault = faults.get(result.target, 0)
            print(f"{result.case}, with a fault of {fault:g}: {result.status},", end=" ")
            print(f"{result.bound} bound, margin {result.margin}, width {result.bound_width}")
            if fault and result.status == "pass" and fault < _FAULTS[-1]:
                green.append(result.case)
        faults = {name: _FAULTS[_FAULTS.index(faults[name]) + 1] for name in green}
        right = []


def _run(suite: Path, options: list[str]) -> list[Result]:
    out = suite.with_name("run")
    shutil.rmtree(out, ignore_errors=True)
    command = [meter.FARM, "run", suite.name, "--config", "config.yaml", "--no-cache", *options]
    subprocess.run([*command, "--out", out], cwd=suite.parent, stdout=subprocess.DEVNULL)
    return list(read_run(out).results)


def _on_eager(case: Case, steps: list[Step], folder: Path) -> float:
    """Print a model's costs, and return the smallest fault that is red."""
    from farm_runners.frameworks.torch_programs import load_calls
    from farm_runners.process import warmup

    warmup.load(".rounding.torch", ".rounding.noise")  # imports are no part of either time
    by_name = {step.name.rpartition("/")[2]: step for step in steps}
    case.lay_out(folder)
    os.chdir(folder)
    for name in ("inputs", "reference"):
        _perform(by_name[name])

    def eager() -> tuple[float, float]:
        started = time.process_time()
        modules = load_calls(case.program, case.entry, 0, list(case.invocations))
        loaded = time.process_time()
        for module in modules:
            module.watched(module.inputs())
        return loaded - started, time.process_time() - loaded

    loading, once = min(eager() for _ in range(2))
    started = time.process_time()
    _perform(by_name["reference-bounds"])
    bounds = time.process_time() - started - loading

    def is_red(fault: float) -> bool:
        os.environ["FAULT"] = str(fault)
        _perform(by_name["reference"], output="iree-cpu/actual")
        try:
            _perform(by_name["compare"])
        except Stop:
            return True
        return False

    smallest = _FAULTS[bisect.bisect_left(_FAULTS, True, key=is_red)]
    print(
        f"{case.name:<16} {once:5.2f}  {bounds:6.1f}  {1 + bounds / once:5.0f}  {smallest:g}",
        flush=True,
    )
    return smallest


def _perform(step: Step, **changes: str) -> None:
    assert isinstance(step.action, Call)
    module, _, function = step.action.function.partition(":")
    getattr(importlib.import_module(module, "farm_runners"), function)(**step.action.args | changes)
