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

    def why_not(self, host: Host, arch: str) -> str | None:
        """Say why code for this architecture cannot run on the host's devices, or return None."""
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

    def why_not(self, host: Host, arch: str) -> str | None:
        wanted = re.match(r"sm_(\d+)", arch)
        for gpu in host.nvidia_gpus():
            if wanted and gpu.capability and gpu.capability < int(wanted[1]):
                return f"its PTX is for {arch}, and {gpu.name} is sm_{gpu.capability}"
        return None

    def arch(self, host: Host) -> str:
        """Return the architecture to compile for: the config's, or else the oldest card's."""
        if host.cuda_arch:
            return host.cuda_arch
        capabilities = [gpu.capability for gpu in host.nvidia_gpus() if gpu.capability]
        return f"sm_{min(capabilities, default=DEFAULT_CUDA_ARCH)}"


CPU = DeviceKind("cpu")  # the only kind whose steps take no lease and no worker
CUDA = _Cuda("cuda", "CUDA")
