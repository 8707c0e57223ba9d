"""XLA, through the client that JAX itself uses. It compiles on the host that executes."""

import os
import re
from dataclasses import replace

from packaging.version import Version

from farm.targets import packages
from farm.targets.protocol.devices import CPU, CUDA, DeviceKind
from farm.targets.protocol.host import Host
from farm.targets.protocol.software import Package, Runner
from farm.targets.protocol.target import Job, Target
from farm.targets.software_cuda import SOFTWARE_CUDA, software_env
from farm_runners.protocol.actions import INPUT_TYPES, Step

_RUNNER = Runner("xla", ".backends.xla", packages.JAX, packages.JAX_TEMPLATE)
_SIM_RUNNER = Runner("xla", ".backends.xla_cuda_sim", packages.JAX, template=())
_SIM_PACKAGES = (
    Package("jax-cuda12-pjrt", "cuda-sim", "'jax[cuda12-local]' nvidia-cuda-nvcc-cu12"),
    Package("nvidia-cuda-nvcc-cu12", "cuda-sim"),
)
_SIM_FLAGS = (
    "--xla_gpu_autotune_level=0",  # the software device has no timings to go by
    "--xla_gpu_enable_command_buffer=",  # nor CUDA's graphs
    "--xla_gpu_experimental_disable_binary_libraries",  # nor cuBLAS and cuDNN
    "--xla_disable_hlo_passes=cublas-gemm-rewriter",
)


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

    def timing(self, job: Job) -> Step | None:
        call = _RUNNER.call("time_runs", built=job.module, device=self.device.name)
        return replace(job.time(call), env=self._env(job))

    def _env(self, job: Job) -> dict[str, str]:
        threads = {"PJRT_NPROC": str(job.threads)} if job.threads else {}
        return threads | _flags_env(job, job.flags)

    def can_use_threads(self, count: int) -> bool:
        return self.device is CPU

    def _compile_and_execute(self, job: Job, runner: Runner, **compiling: str) -> list[Step]:
        args = {"entry": job.entry, "device": self.device.name}
        # XLA autotunes on a card, so a compile there is never known to be the same.
        call = runner.call if self.device is CUDA else runner.cached
        build = call("build", ir=job.program, output=job.module, **args)
        execute = runner.call(
            "execute", built=job.module, declared=job.imported, output=job.outputs, **args
        )
        return [
            # XLA has no unknown dimensions, so it compiles for the sizes of the inputs.
            job.compile(build, reads=(job.program, INPUT_TYPES), env=self._env(job), **compiling),
            job.execute(execute, env=self._env(job)),
        ]


class XlaCuda(Xla):
    """XLA on a CUDA GPU. A host without one only compiles."""

    accepts = ("stablehlo-cuda", "stablehlo")
    device: DeviceKind = CUDA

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
        build = runner.cached("build_without_card", ir=job.program, entry=job.entry, arch=arch)
        reads = (job.program, INPUT_TYPES)
        return [job.compile(build, reads=reads, writes=(), env=self._env(job), arch=arch)]

    def problems(self, host: Host) -> list[str]:
        torch = " ".join([host.version("torch") or "", *host.requirements("torch")])
        is_torch_for_cuda13 = re.search(r"cu13|cuda-toolkit\S*==13", torch)
        if not host.version("jax-cuda12-plugin") or not is_torch_for_cuda13:
            return []
        return [
            "jax[cuda12] is beside a CUDA 13 torch, and their cuDNN and NCCL files overwrite each"
            " other. Use jax[cuda13], or the CPU build of torch, which is all that the farm needs."
        ]


class XlaCudaSim(Xla):
    """XLA's CUDA plugin, compiling for the farm's software CUDA device and executing on it."""

    accepts = XlaCuda.accepts
    like = "xla-cuda"
    shares_program = True
    device = SOFTWARE_CUDA
    runner = _SIM_RUNNER

    @property
    def packages(self) -> tuple[Package, ...]:
        return (*packages.JAX, *packages.JAX_CUDA_PLUGINS, *_SIM_PACKAGES)

    def run(self, job: Job) -> list[Step]:
        if not job.has_device:
            return []
        # A host with a card may have the plugin for CUDA 13, and the two do not go together.
        _, cuda13 = packages.JAX_CUDA_PLUGINS
        plugin = (cuda13,) if job.host.version(cuda13.name) else _SIM_PACKAGES
        runner = replace(_SIM_RUNNER, packages=(*packages.JAX, *plugin))
        arch = CUDA.arch(job.host)
        return self._compile_and_execute(job, runner, device=self.device.name, arch=arch)

    def timing(self, job: Job) -> Step | None:
        return None  # an interpreter's time says nothing of a card's

    def _env(self, job: Job) -> dict[str, str]:
        return {
            **CUDA.env(),
            "XLA_PYTHON_CLIENT_ALLOCATOR": "cuda_async",  # the others cut buffers out of a pool
            "JAX_SKIP_CUDA_CONSTRAINTS_CHECK": "1",
            "FARM_SOFTWARE_CUDA_ARCH": CUDA.arch(job.host),
            **software_env(job.host),
            **_flags_env(job, (*_SIM_FLAGS, _keeping_ptx(job.host), *job.flags)),
        }


def _keeping_ptx(host: Host) -> str:
    """Return the flag that makes XLA give `-lineinfo` to ptxas, so that a cubin keeps its PTX."""
    if Version(host.version("jaxlib") or "0").release < (0, 10, 2):
        return "--xla_gpu_generate_line_info"  # In later releases this breaks some compiles.
    return "--xla_gpu_ptx_compiler_extra_flags=-lineinfo"


def _advised_plugin(host: Host) -> Package:
    """Return the JAX CUDA plugin that suits this host.

    The one for CUDA 13 needs driver 580, and cards of sm_75 or later.
    """
    cuda12, cuda13 = packages.JAX_CUDA_PLUGINS
    driver = int((host.nvidia_driver() or "0").partition(".")[0])
    is_recent = all((gpu.capability or 75) >= 75 for gpu in host.nvidia_gpus())
    return cuda13 if driver >= 580 and is_recent else cuda12


def _flags_env(job: Job, flags: tuple[str, ...]) -> dict[str, str]:
    if not flags:
        return {}
    ambient = job.env.get("XLA_FLAGS", os.environ.get("XLA_FLAGS", ""))
    # Of two flags with one name, XLA takes the later.
    return {"XLA_FLAGS": " ".join([ambient, *flags]).strip()}
