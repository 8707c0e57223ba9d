"""Kinds of device: how each is found, and how a step is bound to one."""

import os
import re

from farm.targets.protocol.host import Device, Host

DEFAULT_CUDA_ARCH = 80  # its PTX runs on any later card


class DeviceKind:
    """A kind of device. By default there is always one, which serves one job at a time."""

    selector = "FARM_DEVICE"  # the variable that gives a step its device's id
    is_leased = True  # if not, each worker has a device of its own
    has_slots = False  # whether `devices.slots` jobs may share one
    noun = "device"
    hint = ""  # how to get one

    def __init__(self, name: str, title: str = "") -> None:
        self.name = name
        self.title = title or name

    @property
    def absence(self) -> str:
        return f"there is no {self.title} {self.noun} here"

    def why_none(self, host: Host) -> str:
        return self.hint or "its driver lists none"

    def find(self, host: Host) -> list[Device]:
        """List the host's devices of this kind.

        It may raise `Skipped` or `Broken`, which then ends each job that needs one.
        """
        return [Device(self.name, self.name)]

    def env(self) -> dict[str, str]:
        """Return the environment variables for every step on such a device."""
        return {}

    def arch(self, host: Host) -> str:
        """Return the architecture to compile for, if this kind has several."""
        return ""

    def runs(self, device_arch: str, code_arch: str) -> bool:
        """Whether a device can run code for an architecture. If either is unknown, it may."""
        return True

    def why_not(self, host: Host, arch: str) -> str | None:
        """Say why none of the host's devices can run code for this architecture, or return None."""
        return None


class _Cuda(DeviceKind):
    selector = "CUDA_VISIBLE_DEVICES"
    has_slots = True
    noun = "GPU"

    def why_none(self, host: Host) -> str:
        return host.nvidia_trouble() or "NVML lists none"

    def find(self, host: Host) -> list[Device]:
        return host.nvidia_gpus()

    def env(self) -> dict[str, str]:
        return {
            # With `cuda,cpu`, JAX would take the CPU in silence if it could not have the card.
            "JAX_PLATFORMS": "cuda",
            "JAX_SKIP_CUDA_CONSTRAINTS_CHECK": os.getenv("JAX_SKIP_CUDA_CONSTRAINTS_CHECK", ""),
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
            # XLA's own pool would keep one job's memory, and hide the next job's use of it.
            "XLA_PYTHON_CLIENT_ALLOCATOR": "platform",
        }

    def runs(self, device_arch: str, code_arch: str) -> bool:
        wanted = re.fullmatch(r"sm_(\d+)([a-z]?)", code_arch)
        if not wanted or not device_arch:
            return True
        capability = int(device_arch.removeprefix("sm_"))
        if wanted[2] == "a":  # its instructions are that architecture's alone
            return capability == int(wanted[1])
        return capability >= int(wanted[1])

    def why_not(self, host: Host, arch: str) -> str | None:
        gpus = host.nvidia_gpus()
        if not gpus or any(self.runs(gpu.arch, arch) for gpu in gpus):
            return None
        return f"its PTX is for {arch}, and {gpus[0].name} is {gpus[0].arch}"

    def arch(self, host: Host) -> str:
        """Return the architecture to compile for: the config's, or else the oldest card's."""
        if host.cuda_arch:
            return host.cuda_arch
        capabilities = [gpu.capability for gpu in host.nvidia_gpus() if gpu.capability]
        return f"sm_{min(capabilities, default=DEFAULT_CUDA_ARCH)}"


CPU = DeviceKind("cpu")  # the only kind whose steps take no lease and no worker
CUDA = _Cuda("cuda", "CUDA")
