"""MLIR's own JIT, as torch-mlir's bindings hold it."""

from dataclasses import replace

from farm.targets import packages
from farm.targets.protocol.software import Runner
from farm.targets.protocol.target import Job, Target
from farm_runners.protocol.actions import Step
from farm_runners.protocol.invocations import as_data

_RUNNER = Runner("mlir", ".backends.mlir", (packages.TORCH_MLIR,), packages.MLIR_TEMPLATE)


class MlirCpu(Target):
    """Compiles MLIR to the LLVM dialect, and executes it with MLIR's JIT on the CPU."""

    accepts = ("mlir",)
    runner = compiler = _RUNNER
    takes_calls = prints = True
    module_file = "llvm.mlir"

    def can_use_threads(self, count: int) -> bool:
        return count == 1

    def run(self, job: Job) -> list[Step]:
        entries = [call.entry for call in job.invocations]
        build = self.compiler.cached("build", ir=job.program, entries=entries, output=job.module)
        calls = as_data(job.invocations)
        execute = _RUNNER.call(
            "execute", built=job.module, declared=job.imported, calls=calls, output=job.outputs
        )
        return [job.compile(build), job.execute(execute)]


class LinalgCpu(MlirCpu):
    """The same JIT, for programs in the linalg dialect."""

    accepts = ("linalg",)
    compiler = replace(_RUNNER, module=".backends.linalg")
