"""What this host has to give, container limits included."""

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
    """A cgroup file's words, in this process's group and in each above it."""
    groups = {Path()}
    with suppress(OSError):
        for own in re.findall(r"^0::/(.*)", Path("/proc/self/cgroup").read_text(), re.MULTILINE):
            groups |= {Path(own), *Path(own).parents}
    files = (CGROUPS / group / name for group in groups)
    found = [file.read_text().split() for file in files if os.access(file, os.R_OK)]
    return [words for words in found if words and words[0].isdigit()]


def cores() -> int:
    shares = [int(quota) / int(period) for quota, period in _limits("cpu.max")]
    older = zip(_limits("cpu/cpu.cfs_quota_us"), _limits("cpu/cpu.cfs_period_us"), strict=False)
    shares += [int(quota[0]) / int(period[0]) for quota, period in older]
    return math.ceil(min([len(os.sched_getaffinity(0)), *shares]))


def memory() -> int:
    limits = _limits("memory.max") + _limits("memory/memory.limit_in_bytes")
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([physical, *(int(words[0]) for words in limits)])


def default_workers() -> int:
    return max(1, min(cores(), memory() // (2 * GIB)))


def default_step_memory(workers: int) -> int:
    """Small enough that every worker can blow up at once without harm to the host."""
    return max(GIB, min(8 * GIB, memory() * 3 // 4 // workers))


@cache
def cpu() -> tuple[str, tuple[str, ...]]:
    """The processor's model and its features."""
    with open("/proc/cpuinfo") as file:
        info = dict(re.findall(r"^(.*?)\s*: (.*)", file.read(8192), re.MULTILINE)[::-1])
    features = info.get("flags") or info.get("Features", "")
    return info.get("model name", platform.machine()), tuple(sorted(features.split()))
