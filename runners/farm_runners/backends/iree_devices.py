"""Asks one of IREE's drivers which devices the host has."""

import re

from farm_runners.backends.iree import list_devices
from farm_runners.protocol import host_wordings


def find(driver: str) -> list[dict[str, str]]:
    """Return each device's path and name. A host that lacks the driver has none."""
    try:
        listed = list_devices(driver)
    except (RuntimeError, ValueError) as error:
        if re.search(host_wordings.DAMAGE, str(error)):
            raise
        return []
    return [{"path": entry["path"], "name": entry["name"]} for entry in listed]
