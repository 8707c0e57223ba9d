"""What a host has, and what it lacks."""

import re
import subprocess
import sys

from farm import __version__
from farm.execution.toolchains.toolchain import EXTRAS, Toolchain, how_to_install, series
from farm.jobs.host import Host
from farm.reports.console import say
from farm.support import machine
from farm.support.text import size
from farm_runners.protocol.registry import IREE_COMPILER, IREE_RUNTIME, PACKAGED_TOOLS, TARGETS
from farm_runners.protocol.steps import Step

_TOOLS = {
    **dict.fromkeys(PACKAGED_TOOLS, "comes with its package"),
    "ptxas": "`pip install nvidia-cuda-nvcc-cu12` lets a host without a GPU assemble PTX",
    "llvm-symbolizer": "with it (Debian: llvm), the signatures of crashes name functions",
}


def examine(host: Host) -> None:
    toolchain = host.toolchain
    sections = {
        f"compiler-farm {__version__}": {
            "python": toolchain.python,
            "cpu": f"{machine.cpu()[0]}, {machine.cores()} cores, {size(machine.memory())}",
            "workers": f"{host.workers}, with {size(host.memory)} for each step",
        },
        "Packages": {
            name: toolchain.version(name) or how_to_install(name).removeprefix(f"{name} is ")
            for name in EXTRAS
        },
        "Tools": {
            name: toolchain.find(name) or f"not found: {hint}" for name, hint in _TOOLS.items()
        },
        "Devices": _devices(host),
        "Targets": {target: _target(host, target) for target in TARGETS},
    }
    for heading, rows in sections.items():
        say(heading, "bold")
        for name, text in rows.items():
            say(f"  {name:<19} {text}")
    for problem in _problems(host):
        say(f"Problem: {problem}", "red")


def _devices(host: Host) -> dict[str, str]:
    driver = host.inventory.driver
    rows = {"NVIDIA driver": "; ".join(filter(None, [driver.version, driver.trouble])) or "unknown"}
    for card in driver.cards:
        memory, degrees = card.memory(), card.temperature()
        facts = [
            card.name,
            card.capability and f"sm_{card.capability}",
            memory and f"{size(memory[0])} of {size(memory[1])} used",
            degrees and f"{degrees} °C",
            *(f"throttled ({reason})" for reason in sorted(card.throttles() or ())),
            f"quarantined: {card.fault}" if card.fault else "healthy",
        ]
        rows[card.uuid] = ", ".join(str(fact) for fact in facts if fact)
    vulkan = ", ".join(
        device.label.removeprefix("vulkan: ") for device in host.inventory.of("vulkan")
    )
    return rows | {"Vulkan": vulkan or "none (Debian's mesa-vulkan-drivers has a software device)"}


def _target(host: Host, target: str) -> str:
    backend, kind, site = TARGETS[target].backend, TARGETS[target].device, host.sites[target]
    needs = [*backend.runner.packages, *site.packages]
    missing = [how_to_install(package) for package in needs if not host.toolchain.has(package)]
    can_compile = host.toolchain.find(backend.executable) if backend.executable else not missing
    if site.absent and can_compile:
        return f"only compiles: {site.absent}"
    if backend.executable and not can_compile and (missing or site.absent):
        return f"skipped: {how_to_install(IREE_COMPILER)}"
    if missing:
        return f"skipped: {missing[0]}"
    # The device is really opened, as a job would open it.
    call, device = f"{backend.runner.module}:connect", "" if kind == "cpu" else kind
    opening = Step(
        "open",
        "execute",
        backend.name,
        call,
        {"device": kind},
        template=backend.runner.template,
        device=device,
    )
    if (outcome := host.call(opening)).status != "done":
        return f"cannot run: {' '.join(outcome.message.split())}"
    return "runs" if can_compile else f"runs bundles only: {how_to_install(IREE_COMPILER)}"


def _problems(host: Host) -> list[str]:
    toolchain, problems = host.toolchain, []
    if toolchain.has("jax-cuda12-plugin") and _has_cuda13_torch(toolchain):
        problems.append(
            "jax[cuda12] is beside a CUDA 13 torch, and their cuDNN and NCCL files overwrite each"
            " other. Use jax[cuda13], or the CPU build of torch, which is all that the farm needs."
        )
    if host.inventory.of("cuda") and not _loads("libcuda.so"):
        problems.append(
            "libcuda.so is missing, and IREE opens it by that name. Link it to the driver's"
            " libcuda.so.1, in a folder on LD_LIBRARY_PATH."
        )
    compiler, runtime = toolchain.version(IREE_COMPILER), toolchain.version(IREE_RUNTIME)
    if compiler and runtime and series(compiler) != series(runtime):
        problems.append(
            f"IREE's compiler is {compiler} and its runtime {runtime}: modules will not load."
        )
    return problems


def _has_cuda13_torch(toolchain: Toolchain) -> bool:
    torch = toolchain.distributions.get("torch")
    words = " ".join([torch.version, *(torch.requires or [])]) if torch else ""
    return bool(re.search(r"cu13|cuda-toolkit\S*==13", words))


def _loads(library: str) -> bool:
    """Tried in another process, since the supervisor must never touch CUDA."""
    script = f"import ctypes; ctypes.CDLL({library!r})"
    return subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0
