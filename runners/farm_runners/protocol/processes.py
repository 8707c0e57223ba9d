"""Linux process trees, read from /proc."""

import mmap
import os
from contextlib import suppress
from pathlib import Path


def children(pid: int) -> list[int]:
    found: list[int] = []
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with suppress(OSError):
                found += map(int, Path(f"/proc/{pid}/task/{thread}/children").read_bytes().split())
    return found


def tree(pid: int) -> list[int]:
    pids = [pid]
    for parent in pids:
        pids += children(parent)
    return pids


def resident_bytes(pid: int) -> int:
    """Of a process and all below it. Address space is no guide: a small jit reserves gigabytes."""
    pages = 0
    for member in tree(pid):
        with suppress(OSError, IndexError):
            pages += int(Path(f"/proc/{member}/statm").read_bytes().split()[1])
    return pages * mmap.PAGESIZE
