"""Run folders made from Result objects, for reports that no quick real run would give."""

import json
from datetime import UTC, datetime, timedelta

from farm.runs import folder
from farm.runs.migrations import device_kind_by_name
from farm.runs.results import GpuUse, Result, Timing
from farm.suite.selection import Selection

STARTED = datetime(2026, 3, 1, 2, 0, tzinfo=UTC)
TARGETS = ("xla-cpu", "iree-cpu", "xla-cuda", "iree-cuda")


def job(case, target="iree-cpu", suite="s", **fields):
    """A pass, unless `fields` say otherwise."""
    usual = {"status": "pass", "stage": "compare", "verdict": "ok", "device": "cpu: Test"}
    usual["device_kind"] = device_kind_by_name(target)
    names = {"id": f"{suite}::{case}@{target}", "suite": suite, "case": case, "target": target}
    return Result(**{"params": {}, "seconds": 0.5, **names, **usual, **fields})


def crash(case, target="iree-cpu", **fields):
    usual = {
        "status": "crash",
        "stage": "compile",
        "verdict": "new",
        "signature": "SIGABRT in iree-compile",
        "message": "iree-compile died of SIGABRT",
        "device": None,
        "rerun": f"farm run suites/s.yaml --id s::{case}@{target}",
    }
    return job(case, target, **usual | fields)


def compiled(case, target="iree-cuda", **fields):
    usual = {"status": "compiled", "stage": "compile", "message": "not run: no GPU", "device": None}
    fields = usual | fields
    return job(case, target, **{"why_unrun": fields["message"]} | fields)


def skipped(case, target="xla-cuda"):
    why = "jax is not installed"
    fields = {"status": "skipped", "stage": None, "verdict": "none", "device": None}
    return job(case, target, message=why, why_unrun=why, **fields)


def make_run(path, results, **info):
    usual = {
        "command": ["farm", "run"],
        "started": STARTED,
        "ended": STARTED + timedelta(seconds=42),
        "finished": True,
        "seed": 0,
        "profile": "local",
        "versions": {"jax": "0.10.2"},
        "devices": ["cpu: Test"],
        "suites": {},
        "planned": [result.id for result in results],
        "selection": Selection(),
        "config": {},
    }
    path.mkdir(parents=True, exist_ok=True)
    folder.write_info(path, folder.RunInfo(**usual | info))
    (path / "results.jsonl").write_text("".join(result.to_line() for result in results))
    return folder.read_run(path)


def keep_log(run, dir, content, step="iree-cpu/compile"):
    """As much of a failure's folder as a report reads."""
    log = run / dir / f"{step}.log"
    log.parent.mkdir(parents=True)
    log.write_bytes(content)
    (run / dir / "steps.json").write_text(json.dumps({"steps": {step: {}}}))


def many_jobs(count):
    """A nightly on four targets, in which one job in twenty crashes, of 200 causes."""
    results = []
    for n in range(count):
        case, target = f"case_{n // 4}[dtype=f32]", TARGETS[n % 4]
        steps = (Timing(f"{target}/compile", "compile", n / 8, 0.2 + n % 97 / 100),)
        fields = {"suite": f"suite_{n // 400}", "steps": steps, "seconds": steps[0].seconds}
        if n % 20 == 1:
            results.append(crash(case, target, signature=f"assertion {n % 4000}", **fields))
        elif target.endswith("cuda"):
            gpu = GpuUse("GPU-0", "Test GPU", (500 + n % 911) << 20, "process", ())
            results.append(job(case, target, device="cuda: Test GPU", gpu=gpu, **fields))
        else:
            results.append(job(case, target, **fields))
    return results
