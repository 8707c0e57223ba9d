"""Linux process trees, read from /proc."""

import mmap
import os
import signal
from collections.abc import Iterator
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


def kill_tree(pid: int) -> None:
    if not pid:  # 0 would mean every process of this group
        return
    for member in tree(pid):
        with suppress(ProcessLookupError):
            os.kill(member, signal.SIGKILL)


def resident_bytes(pid: int) -> int:
    """Add up the resident memory of a process and its descendants."""
    # Address space is no guide, since a small jit reserves gigabytes.
    return sum(resident for resident, _ in _memory(pid))


def private_bytes(pid: int) -> int:
    """Add up that memory without mapped files, such as libraries."""
    return sum(resident - shared for resident, shared in _memory(pid))


def _memory(pid: int) -> Iterator[tuple[int, int]]:
    for member in tree(pid):
        with suppress(OSError, ValueError):
            resident, shared = Path(f"/proc/{member}/statm").read_bytes().split()[1:3]
            yield int(resident) * mmap.PAGESIZE, int(shared) * mmap.PAGESIZE
