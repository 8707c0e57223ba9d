"""Assembles PTX, as a card's driver would on loading it."""

import subprocess
import sys
from pathlib import Path

from farm_runners.protocol.blame import judge_step
from farm_runners.protocol.steps import Ending, Step, Stop


def assemble(ptxas: str, built: str, arch: str) -> str:
    """Returns what was done, for the job's message."""
    kernels = sorted(Path(built).glob("*.ptx"))
    for kernel in kernels:
        done = subprocess.run(
            [ptxas, f"-arch={arch}", kernel, "-o", "/dev/null"],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
        sys.stderr.write(done.stdout)
        if "not defined for option 'gpu-name'" in done.stdout:
            return f"PTX not assembled: this ptxas does not know {arch}"
        ending = Ending(returncode=done.returncode)
        outcome = judge_step(Step("ptxas", "compile", "ptxas"), ending, done.stdout, True)
        if outcome.status != "done":
            raise Stop(outcome)
    return f"PTX assembled for {arch}" if kernels else "the program has no kernels"
