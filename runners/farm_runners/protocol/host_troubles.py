"""Tells whether a failed step's own words lay the failure on the host."""

import mmap
import re
from pathlib import Path

from farm_runners.protocol import device_faults, host_wordings
from farm_runners.protocol.actions import SOURCE, Step
from farm_runners.protocol.diagnostics import glog_level, lines_of, without_places
from farm_runners.protocol.outcomes import Outcome

_WARNING = re.compile(r"^WARNING\b|Warning: ")
_DYING = re.compile(r"Check failed|LLVM ERROR: |terminate called|Assertion|UNREACHABLE")


def wording_of(step: Step, outcome: Outcome, log: str, folder: Path | None) -> str | None:
    """Return the words that show a failure to be the host's, or None if there are none.

    `folder` is the case's, if the step has one.
    """
    found = re.findall(host_wordings.DAMAGE, outcome.diagnostic)
    if not device_faults.KERNEL_FAULT.search(outcome.diagnostic):
        for line in _lines_of_the_failure(step, outcome, log):
            if not device_faults.REFUSED_CODE.search(line):
                found += re.findall(host_wordings.SHORTAGE, line)
    for words in dict.fromkeys(found):
        if not folder or not _is_in_the_program(words, folder):
            return str(words)
    return None


def _lines_of_the_failure(step: Step, outcome: Outcome, log: str) -> list[str]:
    """Return the diagnostic without what the tool only remarked on, before it failed."""
    fatal, errors, remarks = set(), set(), set()
    for line in lines_of(log):
        level = glog_level(line)
        if level == "F":
            fatal.add(without_places(line))
        elif level == "E" and step.device:
            errors.add(without_places(line))
        elif level or _WARNING.search(line):
            # With no device, an error too: XLA logs that there is no GPU, and compiles without one.
            remarks.add(without_places(line))
    said = outcome.diagnostic.splitlines()
    lines = [line for line in said if line not in remarks]
    if outcome.status != "crash":
        return lines or said[-1:]  # a command may log its error and exit
    return [*(line for line in lines if line in errors), *_dying_words(lines, fatal)]


def _dying_words(lines: list[str], fatal: set[str]) -> list[str]:
    for at, line in enumerate(lines):
        if line in fatal or _DYING.search(line):
            return lines[at:]
    return lines[-2:]  # cuDNN aborts one line after it says why


def _is_in_the_program(words: str, folder: Path) -> bool:
    """Whether the case's program or a helper has these words, so that a tool only quotes them."""
    source = folder / SOURCE
    for path in {*source.glob("program.*"), *source.rglob("*.py")}:
        if not path.is_file() or not path.stat().st_size:
            continue
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
            if content.find(words.encode()) >= 0:
                return True
    return False
