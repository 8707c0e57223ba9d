"""The farm's software CUDA device, as a kind of device that several targets execute on."""

from farm.targets.protocol.devices import DeviceKind
from farm.targets.protocol.host import Device, Host
from farm_runners.protocol.actions import Call, Step
from farm_runners.protocol.outcomes import Stop


class _SoftwareCuda(DeviceKind):
    is_leased = False

    def find(self, host: Host) -> list[Device]:
        check = Call("the device's check", ".software_cuda.library:check", {"cache": _cache(host)})
        outcome = host.probe(Step("devices", "execute", check, under_test=False))
        if outcome.status != "done":
            raise Stop(outcome)
        return [Device("software", "software CUDA device", is_software=True)]


SOFTWARE_CUDA = _SoftwareCuda("cuda-sim")


def software_env(host: Host) -> dict[str, str]:
    """Return the variables that tell a step where the device is built."""
    return {"FARM_SOFTWARE_CUDA": _cache(host)}


def _cache(host: Host) -> str:
    return str(host.cache_folder("software-cuda"))
