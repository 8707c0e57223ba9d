"""This host's processor, cores and memory, within any container limits."""

import math
import os
import platform
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

GIB = 1 << 30
CGROUPS = Path("/sys/fs/cgroup")


def _limits(name: str) -> list[list[str]]:
    """Return a cgroup file's words, in this process's group and each ancestor that sets it."""
    groups = {Path()}
    with suppress(OSError):
        for own in re.findall(r"^0::/(.*)", Path("/proc/self/cgroup").read_text(), re.MULTILINE):
            groups |= {Path(own), *Path(own).parents}
    files = (CGROUPS / group / name for group in groups)
    found = [file.read_text().split() for file in files if os.access(file, os.R_OK)]
    return [words for words in found if words and words[0].isdigit()]


def cores() -> int:
    shares = [int(quota) / int(period) for quota, period in _limits("cpu.max")]
    cgroup_v1 = zip(_limits("cpu/cpu.cfs_quota_us"), _limits("cpu/cpu.cfs_period_us"), strict=False)
    shares += [int(quota[0]) / int(period[0]) for quota, period in cgroup_v1]
    return math.ceil(min([len(os.sched_getaffinity(0)), *shares]))


def memory() -> int:
    limits = _limits("memory.max") + _limits("memory/memory.limit_in_bytes")
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([physical, *(int(words[0]) for words in limits)])


def default_workers() -> int:
    return max(1, min(cores(), memory() // (2 * GIB)))


def default_step_memory(workers: int) -> int:
    """Return a step's memory limit, low enough that all workers can safely reach it at once."""
    return max(GIB, min(8 * GIB, memory() * 3 // 4 // workers))


@cache
def cpu() -> tuple[str, tuple[str, ...]]:
    """Return the processor's model and its features."""
    with open("/proc/cpuinfo") as file:
        fields = re.findall(r"^(.*?)\s*: (.*)", file.read(8192), re.MULTILINE)
    info = dict(reversed(fields))  # so that the first processor's values win
    features = info.get("flags") or info.get("Features", "")
    return info.get("model name", platform.machine()), tuple(sorted(features.split()))
