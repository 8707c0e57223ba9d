"""XLA, through the client that JAX itself uses. It compiles on the host that executes."""

import os
import re
from dataclasses import replace

from farm.targets import packages
from farm.targets.protocol.devices import CPU, CUDA
from farm.targets.protocol.host import Host
from farm.targets.protocol.software import Package, Runner
from farm.targets.protocol.target import Job, Target
from farm_runners.protocol.actions import INPUT_TYPES, Step

_RUNNER = Runner("xla", ".backends.xla", packages.JAX, packages.JAX_TEMPLATE)


class Xla(Target):
    """XLA on the CPU."""

    accepts: tuple[str, ...] = ("stablehlo",)
    accepts_in_words = "XLA reads StableHLO"
    runner = _RUNNER
    takes_flags = partitions = True
    family = "xla"
    module_file = "module.xla"
    own_metrics = ("dispatches",)

    def run(self, job: Job) -> list[Step]:
        return self._compile_and_execute(job, _RUNNER)

    def timing(self, job: Job) -> Step:
        call = _RUNNER.call("time_runs", built=job.module, device=self.device.name)
        return replace(job.time(call), env=_env(job))

    def _compile_and_execute(self, job: Job, runner: Runner, **compiling: str) -> list[Step]:
        args = {"entry": job.entry, "device": self.device.name}
        # XLA autotunes on a card, so a compile there is never known to be the same.
        call = runner.cached if self.device is CPU else runner.call
        build = call("build", ir=job.program, output=job.module, **args)
        execute = runner.call(
            "execute", built=job.module, declared=job.imported, output=job.outputs, **args
        )
        return [
            # XLA has no unknown dimensions, so it compiles for the sizes of the inputs.
            job.compile(build, reads=(job.program, INPUT_TYPES), env=_env(job), **compiling),
            job.execute(execute, env=_env(job)),
        ]


class XlaCuda(Xla):
    """XLA on a CUDA GPU. A host without one only compiles."""

    accepts = ("stablehlo-cuda", "stablehlo")
    device = CUDA

    @property
    def packages(self) -> tuple[Package, ...]:
        return (*packages.JAX, *packages.JAX_CUDA_PLUGINS)

    def run(self, job: Job) -> list[Step]:
        arch = CUDA.arch(job.host)
        advised = _advised_plugin(job.host)
        plugin = next((p for p in packages.JAX_CUDA_PLUGINS if job.host.version(p.name)), advised)
        runner = replace(_RUNNER, packages=(*packages.JAX, plugin))
        if job.has_device:  # XLA then compiles for whichever card it is leased
            return self._compile_and_execute(job, runner, device=CUDA.name)
        build = runner.call("build_without_card", ir=job.program, entry=job.entry, arch=arch)
        reads = (job.program, INPUT_TYPES)
        return [job.compile(build, reads=reads, writes=(), env=_env(job), arch=arch)]

    def problems(self, host: Host) -> list[str]:
        torch = " ".join([host.version("torch") or "", *host.requirements("torch")])
        is_torch_for_cuda13 = re.search(r"cu13|cuda-toolkit\S*==13", torch)
        if not host.version("jax-cuda12-plugin") or not is_torch_for_cuda13:
            return []
        return [
            "jax[cuda12] is beside a CUDA 13 torch, and their cuDNN and NCCL files overwrite each"
            " other. Use jax[cuda13], or the CPU build of torch, which is all that the farm needs."
        ]


def _advised_plugin(host: Host) -> Package:
    """Return the JAX CUDA plugin that suits this host.

    The one for CUDA 13 needs driver 580, and cards of sm_75 or later.
    """
    cuda12, cuda13 = packages.JAX_CUDA_PLUGINS
    driver = int((host.nvidia_driver() or "0").partition(".")[0])
    is_recent = all((gpu.capability or 75) >= 75 for gpu in host.nvidia_gpus())
    return cuda13 if driver >= 580 and is_recent else cuda12


def _env(job: Job) -> dict[str, str]:
    if not job.flags:
        return {}
    ambient = job.env.get("XLA_FLAGS", os.environ.get("XLA_FLAGS", ""))
    # Of two flags with one name, XLA takes the later.
    return {"XLA_FLAGS": " ".join([ambient, *job.flags]).strip()}
