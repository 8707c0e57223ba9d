"""Finds the real FileCheck, runs it on a pass step's output, and names the checks that failed."""

import hashlib
import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from farm_runners.protocol import signatures
from farm_runners.protocol.actions import MLIR_BYTECODE
from farm_runners.protocol.blame import clip
from farm_runners.protocol.outcomes import Broken, Outcome, Skipped

_LONGEST_LINE = 300
_MISS = re.compile(r"^(?P<file>\S.*?):(?P<line>\d+)(?::\d+)?: error: .*\n(?P<next>.*)", re.M)
_EMPTY = re.compile(r"^filecheck error: '.*' is empty", re.I | re.M)
_COMMENT_MARK = re.compile(r"^\W+")
# The first line of a complaint of LLVM's FileCheck, or of the Python package.
COMPLAINT = re.compile(
    r"^[Ff]ile[Cc]heck error: |^.*: error: (?:Couldn't match|undefined variable"
    r"|\S+: (?:expected string|excluded string|is not on the line|is on the same line))",
    re.M,
)


def check(ir: str, program: str, prefix: str, executable: str | None) -> Outcome:
    """Hold a pass step's output to the CHECK lines of its program."""
    with open(ir, "rb") as file:
        if file.read(len(MLIR_BYTECODE)) == MLIR_BYTECODE:
            raise Broken("the pass wrote bytecode, and `filecheck` needs text")
    command = [executable] if executable else find_filecheck(os.environ.get("PATH", ""))
    if not command:
        raise Skipped("FileCheck is not installed: `pip install filecheck`, or install LLVM's")
    words = [program, f"--check-prefix={prefix}", f"--input-file={ir}"]
    done = subprocess.run(
        [*command, *words], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
    )
    print(done.stdout, end="")
    if done.returncode == 0:
        return Outcome("done")
    signature = signature_of(done.returncode, done.stdout, Path())
    if not signature:
        raise Broken(clip(f"FileCheck could not use the program's {prefix} lines\n{done.stdout}"))
    return Outcome("mismatch", signature, f"{message_of(done.stdout)}\nsee {ir}")


def find_filecheck(path: str) -> list[str]:
    """Return the command that runs LLVM's FileCheck, or else the package's. It may be empty."""
    if executable := find_llvm_tool("FileCheck", path):
        return [executable]
    if importlib.util.find_spec("filecheck"):
        return [sys.executable, "-P", "-m", "filecheck"]
    return []


def find_llvm_tool(name: str, path: str) -> str | None:
    """Look for one of LLVM's test tools on a PATH, or else beside the newest `FileCheck-N` there.

    Debian puts only that name on PATH, as a link into the folder that has all the tools.
    """
    if found := shutil.which(name, path=path):
        return found
    releases = {}
    for folder in reversed(path.split(os.pathsep)):
        for link in Path(folder).glob("FileCheck-*"):
            number = link.name.removeprefix("FileCheck-")
            if number.isdecimal():
                releases[int(number)] = link.resolve()
    for _, filecheck in sorted(releases.items(), reverse=True):
        if found := shutil.which(filecheck if name == "FileCheck" else filecheck.with_name(name)):
            return str(found)
    return None


def signature_of(status: int, log: str, cwd: Path) -> str | None:
    """Name the checks that FileCheck found not to hold, or return None if it did not get so far.

    Every miss counts, so that one which is known hides no other. Line numbers do not.
    """
    if _EMPTY.search(log):
        return "FileCheck was given no output"
    misses = [_directive(miss, cwd) for miss in _MISS.finditer(_without_dump(log))]
    if status != 1 or not misses:
        return None
    text, earlier = misses[0]
    signature = f"FileCheck failed on `{text}`"
    if len(misses) > 1:
        signature += f" and {len(misses) - 1} more"
    # Names and paths are scrubbed from a signature, and may be all that tells two checks apart.
    if len(misses) > 1 or earlier or signatures.normalise(signature) != signature:
        signature += f" #{hashlib.sha256(repr(misses).encode()).hexdigest()[:6]}"
    return signatures.normalise(signature)


def message_of(log: str) -> str:
    """Shorten FileCheck's words for a message. The lines that it quotes can be very long."""
    lines = [line[:_LONGEST_LINE].rstrip() for line in _without_dump(log).splitlines()]
    return clip("\n".join(filter(None, lines)))


def _without_dump(log: str) -> str:
    """Drop the annotated copy of its input with which FileCheck ends."""
    return log.partition("\nInput file: ")[0] + "\n"


def _directive(miss: re.Match[str], cwd: Path) -> tuple[str, int]:
    """Return the text of a check that failed, and how many lines above it say the same."""
    try:
        lines = (cwd / miss["file"]).read_text(errors="replace").split("\n")[: int(miss["line"])]
    except OSError:  # it was given on the command line
        lines = [miss["next"]]
    *above, text = (" ".join(_COMMENT_MARK.sub("", line).split()) for line in lines)
    return text, above.count(text)
