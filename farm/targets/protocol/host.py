"""What a target may ask of the host that it is planned for."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from farm_runners.protocol.actions import Step
from farm_runners.protocol.outcomes import Outcome


@dataclass(frozen=True)
class Device:
    """One device of a host."""

    id: str  # the same in every run on the host. For a GPU, its UUID
    name: str
    is_software: bool = False
    capability: int | None = None  # a CUDA card's: 90 for sm_90
    arch: str = ""  # such as sm_90 or gfx942, if code is compiled for one


class Host(Protocol):
    """The devices, packages and tools of the host that a job is planned for."""

    @property
    def cuda_arch(self) -> str | None:
        """The config's `devices.cuda_arch`."""

    def nvidia_gpus(self) -> list[Device]:
        """List the NVIDIA GPUs within the user's CUDA_VISIBLE_DEVICES."""

    def nvidia_driver(self) -> str | None:
        """Return the NVIDIA driver's version, such as 580.65.06."""

    def nvidia_trouble(self) -> str | None:
        """Say why `nvidia_gpus` may list fewer GPUs than the host has, or return None."""

    def version(self, package: str) -> str | None: ...

    def requirements(self, package: str) -> list[str]: ...

    def find(self, tool: str) -> str | None: ...

    def chosen_tools(self) -> dict[str, str]:
        """Return the executables that the user chose, by `--tool` or `--with`, by name."""

    def installed_tools(self) -> dict[str, str]:
        """Return the real binaries of the installed compilers' packages, by name."""

    def probe(self, step: Step, files: Mapping[str, str] | None = None) -> Outcome:
        """Perform a step in a folder that holds these files, once for the whole run."""

    def cache_folder(self, name: str) -> Path:
        """Return a folder that exists, can be written, and outlasts the run if it can."""

    def notice(self, text: str) -> None:
        """Tell the user, once."""
