"""IREE: `iree-compile` on any host, and its Python runtime on the one with the device."""

import os
import re
from collections.abc import Callable
from typing import Any

from farm.targets.protocol.devices import CPU, CUDA, DeviceKind
from farm.targets.protocol.host import Device, Host
from farm.targets.protocol.software import Package, Runner, Tool
from farm.targets.protocol.target import Job, Target, flag_name, overlay_flags
from farm.targets.software_cuda import SOFTWARE_CUDA, software_env
from farm_runners.protocol.actions import UNSET, Call, Command, Step
from farm_runners.protocol.invocations import as_data
from farm_runners.protocol.metrics import Reading
from farm_runners.protocol.outcomes import Broken


def _same_series(other: str) -> Callable[[str, object], list[str]]:
    """Make a `companions` function that pins the package `other` to the same minor version.

    A patch release of the compiler may have no runtime of its number, and the reverse.
    """

    def companions(specifier: str, is_installed: object) -> list[str]:
        return [other + re.sub(r"^==(\d+\.\d+)[\d.*]*$", r"==\1.*", specifier)]

    return companions


COMPILER = Package(
    "iree-base-compiler",
    "iree",
    variables=("IREE_",),
    former_name="iree-compiler",
    companions=_same_series("iree-base-runtime"),
)
RUNTIME = Package(
    "iree-base-runtime",
    "iree-runtime",
    runs_modules_of=COMPILER.name,
    former_name="iree-runtime",
    companions=_same_series(COMPILER.name),
)
# The real binaries behind pip's wrappers, which are slow and turn a signal into an exit code.
_BINARIES = (COMPILER.name, "iree/compiler/_mlir_libs", "libIREECompiler")
COMPILE = Tool(
    "iree-compile",
    *_BINARIES,
    helpers=("iree-lld",),
    version_pattern=r"IREE compiler version (\d\S+)",
    may_run=("ptxas", "ld", "ld.lld", "lld", "wasm-ld"),
)
OPT = Tool("iree-opt", *_BINARIES)
PTXAS = Tool(
    "ptxas",
    folder="nvidia/*/bin",
    hint="`pip install nvidia-cuda-nvcc-cu12` lets a host without a GPU assemble PTX",
)

_RUNNER = Runner("iree", ".backends.iree", (RUNTIME,), template=())
_FINDER = Runner("iree", ".backends.iree_devices", (RUNTIME,), template=())
_KEEP_F64 = "--iree-input-demote-f64-to-f32=false"  # IREE would narrow it, and mostly in silence
_CHANGES_TARGET = re.compile(
    r"--?(?:iree-hal-(?:target-device|target-backends|default-device|local-\w+-device-backends)"
    r"|iree-execution-model|compile-to|compile-mode|o)(?:[= ].*)?|@.*"
)
_STATISTICS = "statistics.json"
_PTXAS_REPORT = "../ptxas.txt"
_SOFTWARE = re.compile(r"llvmpipe|lavapipe|swiftshader", re.IGNORECASE)
_SAFE_CUDA_ARCHS = (80, 75, 70, 60)  # every IREE 3 accepts these, and any later card runs their PTX
_DEFAULT_HIP_ARCH = "gfx942"
_PROBE = """func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = arith.negf %x : tensor<4xf32>
  return %y : tensor<4xf32>
}"""


class _DriverDevices(DeviceKind):
    """A kind of device that is found by asking IREE's driver of the same name."""

    has_slots = True

    def __init__(self, name: str, title: str, hint: str = "") -> None:
        super().__init__(name, title)
        self.hint = hint

    def find(self, host: Host) -> list[Device]:
        find = _FINDER.call("find", driver=self.name)
        listing = host.probe(Step("devices", "execute", find, env=self.env()))
        if listing.status not in ("done", "skipped"):  # a driver that dies is not absent
            raise Broken(f"the {self.title} driver failed: {listing.signature}\n{listing.message}")
        devices = []
        for entry in listing.value or []:
            name = re.sub(r"^(llvmpipe \(.*?\)) .*", r"\1", entry["name"])
            is_software = bool(_SOFTWARE.search(entry["name"]))
            devices.append(Device(entry["path"], name, is_software, arch=entry["arch"]))
        hardware = [device for device in devices if not device.is_software]
        return hardware or devices


class _HipDevices(_DriverDevices):
    """AMD's cards. Each runs only the code of its own architecture."""

    def env(self) -> dict[str, str]:
        # HIP heeds CUDA's mask too, which the farm empties for every other step.
        return {CUDA.selector: os.environ.get(CUDA.selector, UNSET)}

    def arch(self, host: Host) -> str:
        """Return the first card's architecture, or the usual one on a host with no card."""
        archs = [device.arch for device in self.find(host) if device.arch]
        return archs[0] if archs else _DEFAULT_HIP_ARCH

    def runs(self, device_arch: str, code_arch: str) -> bool:
        # IREE also takes the names of products and families, which only the driver can judge.
        is_exact = re.fullmatch(r"gfx[0-9a-f]+", code_arch)
        return not is_exact or device_arch in ("", code_arch)

    def why_not(self, host: Host, arch: str) -> str | None:
        cards = self.find(host)
        if not cards or any(self.runs(card.arch, arch) for card in cards):
            return None
        return f"its code is for {arch}, and {cards[0].name} is {cards[0].arch}"


class Iree(Target):
    """The base of IREE's targets. A subclass sets `device_flags`."""

    accepts = ("torch", "mlir")
    runner = _RUNNER
    tools: tuple[Tool, ...] = (COMPILE,)
    takes_flags = takes_parameters = takes_calls = runs_checks = True
    family = "iree"
    module_file = "module.vmfb"
    readings: tuple[Reading, ...] = (
        Reading("dispatches", _STATISTICS, r'"dispatch-count": (\d+)'),
    )
    device_flags: tuple[str, ...]

    @property
    def packages(self) -> tuple[Package, ...]:
        return COMPILER, RUNTIME

    def build(self, job: Job) -> list[Step]:
        return [self._compile(job)]

    def _compile(self, job: Job, *defaults: str, arch: str = "") -> Step:
        module = f"{job.module}/module.vmfb"
        counting = (
            "--iree-scheduling-dump-statistics-format=json",
            f"--iree-scheduling-dump-statistics-file={job.module}/{_STATISTICS}",
        )
        flags = overlay_flags([*self.device_flags, _KEEP_F64, *counting, *defaults], job.flags)
        command = _iree_compile(job.program, *flags, "-o", module)
        return job.compile(command, writes=(f"{job.module}/", module), arch=arch)

    def run(self, job: Job) -> list[Step]:
        return [job.execute(_RUNNER.call("execute", **self._load_args(job), output=job.outputs))]

    def timing(self, job: Job) -> Step:
        return job.time(_RUNNER.call("time_runs", **self._load_args(job)))

    def _load_args(self, job: Job) -> dict[str, Any]:
        """Return the arguments with which the runner loads the module and finds its calls."""
        return {
            "built": job.module,
            "declared": job.imported,
            "device": self.device.name,
            "parameters": job.parameters,
            "calls": as_data(job.invocations),
            "threads": job.threads,
        }

    def can_use_threads(self, count: int) -> bool:
        return self.device is CPU

    def objection(self, flag: str) -> str | None:
        if _CHANGES_TARGET.fullmatch(flag.strip()):
            return f"`{flag}` would change the target, which only `targets` may do"
        return None


class IreeCpu(Iree):
    """IREE's LLVM back end for the CPU."""

    device_flags = (
        "--iree-hal-target-device=local",
        "--iree-hal-local-target-device-backends=llvm-cpu",
    )

    def build(self, job: Job) -> list[Step]:
        return [self._compile(job, arch=_flag_value("iree-llvmcpu-target-cpu", job.flags))]


class IreeVmvx(Iree):
    """IREE's portable VMVX back end for the CPU."""

    like = "iree-cpu"
    device_flags = (
        "--iree-hal-target-device=local",
        "--iree-hal-local-target-device-backends=vmvx",
    )


class IreeVulkan(Iree):
    """IREE on a Vulkan device."""

    device = _DriverDevices(
        "vulkan", "Vulkan", "Debian's mesa-vulkan-drivers has a software device"
    )
    device_flags = ("--iree-hal-target-device=vulkan",)


class IreeHip(Iree):
    """IREE on an AMD GPU, through HIP."""

    like = "iree-cuda"
    device = _HipDevices("hip", "HIP")
    device_flags = ("--iree-hal-target-device=hip",)

    def build(self, job: Job) -> list[Step]:
        names = ("iree-rocm-target", "iree-hip-target")  # older releases know only the second
        for name in names:
            if arch := _flag_value(name, job.flags):
                return [self._compile(job, arch=arch)]
        arch = self.device.arch(job.host)
        for name in names:
            flag = f"--{name}={arch}"
            if _accepts(job.host, *self.device_flags, flag):
                return [self._compile(job, flag, arch=arch)]
        if arch != _DEFAULT_HIP_ARCH:
            raise Broken(f"this IREE cannot compile for {arch}, which is this host's AMD card")
        return [self._compile(job, f"--{names[0]}={arch}", arch=arch)]  # to show why it fails


class IreeCuda(Iree):
    """IREE on a CUDA GPU. Where `ptxas` is installed, the build also assembles the PTX."""

    device: DeviceKind = CUDA
    tools = (COMPILE, PTXAS)
    readings = (
        *Iree.readings,
        Reading("registers", _PTXAS_REPORT, r"Used (\d+) registers"),
        Reading("spill_bytes", _PTXAS_REPORT, r"(\d+) bytes spill stores", total=True),
    )
    device_flags = ("--iree-hal-target-device=cuda",)

    def build(self, job: Job) -> list[Step]:
        dump = f"--iree-hal-dump-executable-binaries-to={job.module}"
        if arch := _flag_value("iree-cuda-target", job.flags):
            card = ""
            step = self._compile(job, dump, arch=arch)
        else:
            card = CUDA.arch(job.host)
            arch = self._accepted_arch(job.host, card)
            step = self._compile(job, f"--iree-cuda-target={arch}", dump, arch=arch)
        ptxas = job.host.find(PTXAS.name)
        if not ptxas:
            return [step]
        usage = f"{job.builder}/ptxas.txt"
        args = {"ptxas": ptxas, "built": job.module, "arch": card, "usage": usage}
        assemble = Call(PTXAS.name, ".backends.ptx:assemble", args)
        return [
            step,
            Step(f"{job.builder}/ptxas", "compile", assemble, (f"{job.module}/",), (usage,)),
        ]

    def _accepted_arch(self, host: Host, card: str) -> str:
        """Return the card's architecture if this IREE accepts it, or else an older one."""
        number = int(card.removeprefix("sm_"))
        newest_safe = next((safe for safe in _SAFE_CUDA_ARCHS if safe <= number), number)
        older = f"sm_{newest_safe}"
        if older == card or _accepts(host, *self.device_flags, f"--iree-cuda-target={card}"):
            return card
        host.notice(
            f"this IREE refuses {card}, so it compiles for {older}, which that card runs too"
        )
        return older

    def problems(self, host: Host) -> list[str]:
        load = Call("libcuda.so", ".backends.iree:load_library", {"name": "libcuda.so"})
        if not host.nvidia_gpus():
            return []
        if "libcuda.so" not in host.probe(Step("load", "execute", load)).diagnostic:
            return []
        return [
            "libcuda.so is missing, and IREE opens it by that name. Link it to the driver's"
            " libcuda.so.1, in a folder on LD_LIBRARY_PATH."
        ]


class IreeCudaSim(IreeCuda):
    """Executes what `iree-cuda` compiled on the farm's software CUDA device."""

    like = "iree-cuda"
    shares_build = True
    device = SOFTWARE_CUDA

    def run(self, job: Job) -> list[Step]:
        env = software_env(job.host)
        return [job.execute(step.action, env=env) for step in super().run(job)]


def _iree_compile(*argv: str) -> Command:
    return Command(COMPILE.name, argv, packages=(COMPILER.name,), hermetic=True, prints_ir=True)


def _accepts(host: Host, *flags: str) -> bool:
    """Whether `iree-compile` compiles a small program with these flags."""
    step = Step(
        "probe",
        "compile",
        _iree_compile("probe.mlir", *flags, "-o", "out"),
        ("probe.mlir",),
        ("out",),
    )
    return not host.probe(step, {"probe.mlir": _PROBE}).failed


def _flag_value(name: str, flags: tuple[str, ...]) -> str:
    """Return the value of the last flag of this name, which follows `=` or is the next word."""
    with_next_word = list(zip(flags, [*flags[1:], ""], strict=False))
    for flag, next_word in reversed(with_next_word):
        if flag_name(flag) == name:
            return flag.partition("=")[2] or next_word
    return ""
