"""Recognises the host's limits on every process. A step that hits one is not at fault."""

import re
import resource
from contextlib import suppress
from pathlib import Path

from farm_runners.protocol.outcomes import Outcome

_USUAL_STACK = 8 << 20
_SIGNALS = {"SIGXFSZ": "file size (ulimit -f)", "SIGXCPU": "processor time (ulimit -t)"}
_WORDS = {
    r"File too large|File size limit exceeded": _SIGNALS["SIGXFSZ"],
    r"CPU time limit exceeded": _SIGNALS["SIGXCPU"],
    r"Too many open files": "open files (ulimit -n)",
    r"(?i:fork|thread|clone|spawn|BlockingIOError|system_error)(?s:.{0,120})Resource temporarily"
    r"|[Cc]an(?:not|'t) (?:fork|start new thread)|pthread_create.{0,20} failed": (
        "processes (ulimit -u)"
    ),
}
_NO_ROOM = re.compile(r"Cannot allocate memory|failed to map segment|memory exhausted")


def _oom_kills() -> int:
    with suppress(OSError, IndexError):
        return int(Path("/proc/vmstat").read_text().split("oom_kill ")[1].split()[0])
    return 0


_OOM_KILLS_AT_START = _oom_kills()


def limit_met(outcome: Outcome, is_out_of_memory: bool) -> str | None:
    """Return the host's limit that caused an error or a crash, or None if none did."""
    if outcome.signal in _SIGNALS:
        return _SIGNALS[outcome.signal]
    for pattern, limit in _WORDS.items():
        if re.search(pattern, outcome.diagnostic):
            return limit
    has_memory_limit = _soft_limit(resource.RLIMIT_AS) or _soft_limit(resource.RLIMIT_DATA)
    if has_memory_limit and (is_out_of_memory or _NO_ROOM.search(outcome.diagnostic)):
        return "address space (ulimit -v)"
    if outcome.signal == "SIGSEGV" and 0 < _soft_limit(resource.RLIMIT_STACK) < _USUAL_STACK:
        return "stack size (ulimit -s)"
    if outcome.signal == "SIGKILL" and _soft_limit(resource.RLIMIT_CPU):
        return _SIGNALS["SIGXCPU"]
    if outcome.signal == "SIGKILL" and _oom_kills() > _OOM_KILLS_AT_START:
        return "memory"
    return None


def _soft_limit(kind: int) -> int:
    """Return a resource's soft limit, or 0 if it is unlimited."""
    return max(resource.getrlimit(kind)[0], 0)
