"""Asks one of IREE's drivers which devices the host has."""

import re

from iree._runtime.libs import _runtime as rt

from farm_runners.backends.iree import list_devices
from farm_runners.protocol import host_wordings


def find(driver: str) -> list[dict[str, str]]:
    """Return each device's path, name and architecture. A host that lacks the driver has none."""
    try:
        listed = list_devices(driver)
    except (RuntimeError, ValueError) as error:
        if re.search(host_wordings.DAMAGE, str(error)):
            raise
        return []
    return [
        {"path": entry["path"], "name": entry["name"], "arch": _arch(driver, entry["device_id"])}
        for entry in listed
    ]


def _arch(driver: str, device_id: int) -> str:
    """Return an AMD card's architecture, such as gfx1100. Vulkan's devices all run one code."""
    if driver != "hip":
        return ""
    described = rt.get_cached_hal_driver(driver).dump_device_info(device_id)
    named = re.search(r"gpu-arch-name: (\w+)", described)
    return named[1] if named else ""
