"""Inductor, PyTorch's own compiler. It traces the program itself, on the host that executes."""

import re

from farm.targets import packages
from farm.targets.protocol.devices import CPU, CUDA
from farm.targets.protocol.software import Runner
from farm.targets.protocol.target import Job, Target
from farm_runners.protocol.actions import INPUTS, SOURCE, Step
from farm_runners.protocol.invocations import as_data
from farm_runners.protocol.metrics import COSTS

_RUNNER = Runner("inductor", ".backends.inductor", (packages.TORCH,))


class InductorCpu(Target):
    """Inductor on the CPU."""

    accepts = ("pytorch",)
    accepts_in_words = "Inductor compiles torch programs"
    runner = _RUNNER
    takes_calls = takes_strides = takes_flags = True
    family = "inductor"

    def can_use_threads(self, count: int) -> bool:
        return self.device is CPU

    def objection(self, flag: str) -> str | None:
        if not re.fullmatch(r"[a-z_][\w.]*=.+", flag):
            return f"`{flag}` is no setting of Inductor's: write NAME=VALUE, as in `freezing=true`"
        return None

    def measures(self, metric: str) -> bool:
        return metric in COSTS  # what it makes is a cache of kernels, and no one module

    def run(self, job: Job) -> list[Step]:
        if not job.has_device:  # Triton compiles for the card that it finds
            return []
        args = job.source.args() | {
            "calls": as_data(job.source.invocations),
            "device": self.device.name,
            "flags": job.flags,
            "built": job.module,
            "headers": str(job.host.cache_folder("inductor")),
        }
        reads = (f"{SOURCE}/", f"{INPUTS}/")
        lease = "" if self.device is CPU else self.device.name
        return [
            job.compile(_RUNNER.call("build", **args), reads=reads, device=lease),
            job.execute(
                _RUNNER.call("execute", output=job.outputs, **args),
                reads=(*reads, f"{job.module}/"),
            ),
        ]


class InductorCuda(InductorCpu):
    """Inductor on a CUDA GPU, through Triton."""

    device = CUDA
