"""What the farm imports. It lists the steps, and imports no compiler."""

from farm.targets import Job, Package, Runner, Step, Target

RUNNER = Runner("tvm", "farm_tvm.steps", (Package("apache-tvm"), Package("onnx")))


class TvmCpu(Target):
    accepts = ("onnx",)
    runner = RUNNER
    module_file = "model.so"

    def build(self, job: Job) -> list[Step]:
        return [job.compile(RUNNER.cached("build", model=job.program, built=job.module))]

    def run(self, job: Job) -> list[Step]:
        return [job.execute(RUNNER.call("execute", built=job.module, outputs=job.outputs))]
