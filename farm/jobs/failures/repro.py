"""Writes repro.sh: a job's steps, one a line, up to the one that failed."""

import json
import os
import re
import shlex
from dataclasses import asdict

from farm.execution.devices.workers import device_env
from farm.execution.isolation.template import BASE_ENV
from farm.execution.toolchains.toolchain import Toolchain
from farm.jobs.bench import Trail
from farm.jobs.host import Performed
from farm.runs.results import Result
from farm_runners.protocol.steps import FAULT_LASTS

_SCRIPT = """\
#!/bin/sh
# {id}
# {status} at {stage}: {signature}
#
# Exits 1 while the fault lasts, 0 once it is gone and 125 if it cannot tell, as `git bisect run`
# expects. To try another build, set: {variables}

found() {{ if [ -x "$1" ]; then echo "$1"; else command -v "$2" || echo "$2"; fi; }}
absolute() {{ case $1 in /*) echo "$1" ;; */*) echo "$PWD/$1" ;; *) echo "$1" ;; esac; }}
{settings}

# A copy, so that the evidence stays as it is.
work=$(mktemp -d) || exit 125
trap 'rm -rf "$work"' EXIT
cp -R "$(dirname "$0")/." "$work" && cd "$work" || exit 125
replay() {{ "$PYTHON" replay.pyz "$@"; }}

{before}
replay fault {fault}
case $? in 0) exit 0 ;; {lasts}) exit 1 ;; *) exit 125 ;; esac
"""


def variable_for(tool: str) -> str:
    name = re.sub(r"\W", "_", os.path.basename(tool), flags=re.ASCII).upper()
    is_taken = name in ("PATH", "HOME", "IFS", "PWD", "PYTHON", "SHELL", "TMPDIR", "ENV", "LANG")
    return f"TOOL_{name}" if is_taken or not name[:1].isalpha() else name


def needed(trail: Trail) -> list[Performed]:
    """The folder has the inputs, the reference's outputs and the imported IR, so the steps that
    made those are not replayed, and the framework need not be installed where the compiler is.
    """
    kept = [p for p in trail[:-1] if p.step.stage not in ("reference", "import")]
    return [*(p for p in kept if p.step.tool != "ptxas"), trail[-1]]


def script(trail: Trail, result: Result, toolchain: Toolchain) -> str:
    *before, fault = steps = needed(trail)
    settings = []
    if toolchain.overlay:
        overlay = shlex.quote(str(toolchain.overlay))
        settings.append(
            f'[ -n "$PYTHON" ] || export PYTHONPATH={overlay}${{PYTHONPATH:+:$PYTHONPATH}}'
        )
    programs = {"PYTHON": (toolchain.python, "python3")} | {
        variable_for(p.step.tool): (p.executable, p.step.culprit) for p in steps if p.executable
    }
    for variable, places in programs.items():
        settings.append(f'[ -n "${variable}" ] || {variable}=$(found {shlex.join(places)})')
        settings.append(f'{variable}=$(absolute "${variable}")')
    return _SCRIPT.format(
        id=_comment(result.id),
        status=result.status,
        stage=result.stage,
        signature=_comment(result.signature or ""),
        variables=", ".join(programs),
        settings="\n".join(settings),
        before="\n".join(f"replay before {_line(performed)} || exit 125" for performed in before),
        fault=_line(fault),
        lasts=FAULT_LASTS,
    )


def steps_record(trail: Trail, seconds: float, memory: int) -> str:
    steps = [performed.step for performed in needed(trail)]
    env = {}
    for step in steps:
        env[step.name] = BASE_ENV | step.env | (device_env(step.device, "") if step.device else {})
        if step.device == "cuda":  # whichever card the other machine offers
            del env[step.name]["CUDA_VISIBLE_DEVICES"]
    outcome = trail[-1].outcome
    record = {
        "status": outcome.status,
        "signature": outcome.signature,
        "timeout": seconds,
        "memory": memory,
        "steps": {step.name: asdict(step) for step in steps},
        "env": env,
    }
    return json.dumps(record, indent=1)


def _line(performed: Performed) -> str:
    step = performed.step
    command = f' "${variable_for(step.tool)}" {shlex.join(step.argv)}' if step.argv else ""
    return shlex.quote(step.name) + command


def _comment(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
