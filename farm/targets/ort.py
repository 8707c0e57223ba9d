"""ONNX Runtime."""

from farm.targets import packages
from farm.targets.protocol.software import Package, Runner
from farm.targets.protocol.target import Job, Target
from farm_runners.protocol.actions import INPUTS, Step

_RUNNER = Runner("onnxruntime", ".backends.ort", (packages.ONNX, Package("onnxruntime", "ort")))


class OrtCpu(Target):
    """ONNX Runtime on the CPU."""

    accepts = ("onnx",)
    accepts_in_words = "ONNX Runtime reads ONNX models"
    runner = _RUNNER
    module_file = "optimized.onnx"

    def timing(self, job: Job) -> Step:
        return job.time(_RUNNER.call("time_runs", program=job.program, dynamic=job.source.dynamic))

    def run(self, job: Job) -> list[Step]:
        args = {"program": job.program, "dynamic": job.source.dynamic}
        build = _RUNNER.call("build", output=job.module, **args)
        return [
            job.compile(build, reads=(job.program, f"{INPUTS}/")),
            job.execute(_RUNNER.call("execute", output=job.outputs, **args)),
        ]
