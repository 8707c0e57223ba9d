"""Assembles PTX, as a card's driver would on loading it."""

import re
import subprocess
import sys
from pathlib import Path

from farm_runners.protocol.actions import Command, Step
from farm_runners.protocol.blame import judge_step
from farm_runners.protocol.messages import Ending
from farm_runners.protocol.outcomes import Stop

_USE = re.compile(r"^(?:ptxas info|.* bytes spill ).*\n", re.MULTILINE)


def assemble(ptxas: str, built: str, arch: str, usage: str = "/dev/null") -> str:
    """Assemble each kernel, and return what was done, for the job's message.

    With no `arch`, the PTX's own target is used.
    Each kernel's use of registers and spills is written to the file `usage`.
    """
    kernels = sorted(Path(built).glob("*.ptx"))
    uses: list[str] = []
    for kernel in kernels:
        arch = arch or re.findall(r"(?m)^\.target (\w+)", kernel.read_text())[0]
        done = subprocess.run(
            [ptxas, "-v", f"-arch={arch}", kernel, "-o", "/dev/null"],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
        uses += _USE.findall(done.stdout)
        done.stdout = _USE.sub("", done.stdout)
        sys.stderr.write(done.stdout)
        if "not defined for option 'gpu-name'" in done.stdout:
            return f"PTX not assembled: this ptxas does not know {arch}"
        if too_new := re.search(r"Unsupported \.version (\S+);", done.stdout):
            return f"PTX not assembled: this ptxas does not know PTX {too_new[1]}"
        ending = Ending(returncode=done.returncode)
        step = Step("ptxas", "compile", Command("ptxas", ()))
        outcome = judge_step(step, ending, done.stdout, wrote_output=True)
        if outcome.status != "done":
            raise Stop(outcome)
    Path(usage).write_text("".join(uses) or "Used 0 registers, 0 bytes spill stores\n")
    return f"PTX assembled for {arch}" if kernels else "the program has no kernels"
