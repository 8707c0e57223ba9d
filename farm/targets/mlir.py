"""MLIR's own JIT, as torch-mlir's bindings hold it."""

from dataclasses import replace

from farm.targets import packages
from farm.targets.protocol.software import Runner
from farm.targets.protocol.target import Job, Target
from farm_runners.protocol.actions import Step

_RUNNER = Runner("mlir", ".backends.mlir", (packages.TORCH_MLIR,), packages.MLIR_TEMPLATE)


class MlirCpu(Target):
    accepts = ("mlir",)
    runner = compiler = _RUNNER
    takes_calls = True
    module_file = "llvm.mlir"

    def run(self, job: Job) -> list[Step]:
        args = {"entry": job.entry, "device": self.device.name, "calls": job.calls}
        build = self.compiler.cached("build", ir=job.program, output=job.module, **args)
        execute = _RUNNER.call(
            "execute", built=job.module, declared=job.imported, output=job.outputs, **args
        )
        return [job.compile(build), job.execute(execute)]


class LinalgCpu(MlirCpu):
    accepts = ("linalg",)
    compiler = replace(_RUNNER, module=".backends.linalg")
