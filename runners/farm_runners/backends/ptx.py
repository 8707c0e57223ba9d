"""Assembles PTX, as a card's driver would on loading it."""

import re
import subprocess
import sys
from pathlib import Path

from farm_runners.protocol.actions import Command, Step
from farm_runners.protocol.blame import judge_step
from farm_runners.protocol.messages import Ending
from farm_runners.protocol.outcomes import Stop


def assemble(ptxas: str, built: str, arch: str) -> str:
    """Returns what was done, for the job's message. With no `arch`, the PTX's own is taken."""
    kernels = sorted(Path(built).glob("*.ptx"))
    for kernel in kernels:
        arch = arch or re.findall(r"(?m)^\.target (\w+)", kernel.read_text())[0]
        done = subprocess.run(
            [ptxas, f"-arch={arch}", kernel, "-o", "/dev/null"],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
        sys.stderr.write(done.stdout)
        if "not defined for option 'gpu-name'" in done.stdout:
            return f"PTX not assembled: this ptxas does not know {arch}"
        if too_new := re.search(r"Unsupported \.version (\S+);", done.stdout):
            return f"PTX not assembled: this ptxas does not know PTX {too_new[1]}"
        ending = Ending(returncode=done.returncode)
        outcome = judge_step(
            Step("ptxas", "compile", Command("ptxas", ())), ending, done.stdout, True
        )
        if outcome.status != "done":
            raise Stop(outcome)
    return f"PTX assembled for {arch}" if kernels else "the program has no kernels"
