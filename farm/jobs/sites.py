"""What this host can do for each target."""

import tempfile
import threading
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from farm.jobs.plan import IREE_DEVICE_FLAGS, Site
from farm_runners.protocol.registry import JAX_CUDA_PLUGINS, TARGETS, XLA
from farm_runners.protocol.steps import Step

if TYPE_CHECKING:
    from farm.jobs.host import Host

# Every IREE 3 accepts these, and their PTX runs on any later card.
_SAFE_ARCHS = (80, 75, 70, 60)
_PROBE = """func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = arith.negf %x : tensor<4xf32>
  return %y : tensor<4xf32>
}"""


class Sites:
    def __init__(self, host: "Host") -> None:
        self._host = host
        self._lock = threading.Lock()
        self._found: dict[str, Site] = {}

    def __getitem__(self, target: str) -> Site:
        if TARGETS[target].device == "cpu":
            return Site()
        if like := TARGETS[target].like:
            env = (("FARM_SOFTWARE_CUDA", str(self._host.config.cache.root / "software-cuda")),)
            return replace(self[like], absent=None, env=env)
        with self._lock:
            if target not in self._found:
                self._found[target] = self._survey(target)
            return self._found[target]

    def _survey(self, target: str) -> Site:
        host, kind = self._host, TARGETS[target].device
        devices = host.inventory.of(kind)
        if kind == "vulkan":
            return Site(None if devices else "there is no Vulkan device here")
        absent = None if devices else "there is no CUDA GPU here"
        cards = [d.card.capability for d in devices if d.card and d.card.capability]
        arch = host.config.devices.cuda_arch or f"sm_{min(cards, default=_SAFE_ARCHS[0])}"
        if TARGETS[target].backend is XLA:
            return Site(absent, arch, packages=(host.toolchain.cuda_plugin or JAX_CUDA_PLUGINS[0],))
        return Site(absent, arch, self._iree_arch(arch), host.toolchain.find("ptxas"))

    def _iree_arch(self, arch: str) -> str:
        """The card's own if this IREE accepts it (3.14 refuses sm_90), else an older one."""
        number = int(arch.removeprefix("sm_"))
        fallback = f"sm_{next((safe for safe in _SAFE_ARCHS if safe <= number), number)}"
        if fallback == arch or not self._host.toolchain.find("iree-compile"):
            return fallback
        argv = ("probe.mlir", *IREE_DEVICE_FLAGS["cuda"], f"--iree-cuda-target={arch}", "-o", "out")
        with tempfile.TemporaryDirectory(dir=self._host.scratch) as folder:
            Path(folder, "probe.mlir").write_text(_PROBE)
            probe = Step("probe", "compile", "iree-compile", argv=argv, output="out")
            accepted = self._host.perform(probe, Path(folder)).outcome.status == "done"
        return arch if accepted else fallback
