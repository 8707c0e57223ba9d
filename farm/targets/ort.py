"""ONNX Runtime."""

from typing import Any

from farm.targets import packages
from farm.targets.protocol.software import Package, Runner
from farm.targets.protocol.target import Job, Target
from farm_runners.protocol.actions import INPUTS, Step
from farm_runners.protocol.invocations import as_data

_RUNNER = Runner("onnxruntime", ".backends.ort", (packages.ONNX, Package("onnxruntime", "ort")))


class OrtCpu(Target):
    """ONNX Runtime on the CPU."""

    accepts = ("onnx",)
    accepts_in_words = "ONNX Runtime reads ONNX models"
    runner = _RUNNER
    takes_calls = True
    module_file = "optimized.onnx"

    def can_use_threads(self, count: int) -> bool:
        return True

    def timing(self, job: Job) -> Step:
        return job.time(_RUNNER.call("time_runs", **_args(job)))

    def run(self, job: Job) -> list[Step]:
        args = _args(job)
        build = _RUNNER.call("build", output=job.module, **args)
        return [
            job.compile(build, reads=(job.program, f"{INPUTS}/")),
            job.execute(_RUNNER.call("execute", output=job.outputs, **args)),
        ]


def _args(job: Job) -> dict[str, Any]:
    # With two threads, kernels still run side by side, but not on every core.
    return {"program": job.program, "calls": as_data(job.invocations), "threads": job.threads or 2}
