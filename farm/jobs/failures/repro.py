"""Writes repro.sh: a job's steps, one a line, up to the one that failed."""

import json
import os
import re
import shlex
from dataclasses import asdict

from farm.execution.executor import StepResult
from farm.execution.toolchains.toolchain import Toolchain
from farm.jobs.workspace import StepResults
from farm.runs.results import Result
from farm.targets.environment import BASE_ENV
from farm_runners.protocol.actions import Call
from farm_runners.protocol.outcomes import FAULT_LASTS

_SCRIPT = """\
#!/bin/sh
# {id}
# {status} at {stage}: {signature}
#
# Exits 1 while the fault lasts, 0 once it is gone and 125 if it cannot tell, as `git bisect run`
# expects. To try another build, set: {variables}
# To run {tested} under a debugger or a sanitizer, set WRAP, as in WRAP='gdb --args'.

found() {{ if [ -x "$1" ]; then echo "$1"; else command -v "$2" || echo "$2"; fi; }}
absolute() {{ case $1 in /*) echo "$1" ;; */*) echo "$PWD/$1" ;; *) echo "$1" ;; esac; }}
{settings}

# A copy, so that the evidence stays as it is.
work=$(mktemp -d) || exit 125
trap 'rm -rf "$work"' EXIT
export CALLED_FROM="$PWD"
cp -R "$(dirname "$0")/." "$work" && cd "$work" || exit 125
replay() {{ "$PYTHON" replay.pyz "$@"; }}
failed() {{ case $1 in {lasts}) exit 1 ;; *) exit 125 ;; esac; }}
replay unpack || exit 125

{before}
replay fault {fault} || failed $?
"""


def variable_for(tool: str) -> str:
    name = re.sub(r"\W", "_", os.path.basename(tool), flags=re.ASCII).upper()
    is_taken = name in (
        "PATH",
        "HOME",
        "IFS",
        "PWD",
        "PYTHON",
        "WRAP",
        "SHELL",
        "TMPDIR",
        "ENV",
        "LANG",
    )
    return f"TOOL_{name}" if is_taken or not name[:1].isalpha() else name


def needed(results: StepResults) -> list[StepResult]:
    """The folder has the inputs, the reference's outputs and the imported IR, so the steps that
    made those are not replayed, and the framework need not be installed where the compiler is.
    """
    *before, fault = results
    return [
        *(r for r in before if r.step.writes and r.step.stage not in ("reference", "import")),
        fault,
    ]


def _wrapped(results: StepResults) -> str:
    """The last step of the compiler's, since wrong values show only in the step after it."""
    steps = [result.step for result in needed(results)]
    return next((step for step in reversed(steps) if step.under_test), steps[-1]).name


def script(results: StepResults, result: Result, toolchain: Toolchain) -> str:
    *before, fault = steps = needed(results)
    settings = []
    if toolchain.overlay:
        overlay = shlex.quote(str(toolchain.overlay))
        settings.append(
            f'[ -n "$PYTHON" ] || export PYTHONPATH={overlay}${{PYTHONPATH:+:$PYTHONPATH}}'
        )
    programs = {"PYTHON": (toolchain.python, "python3")} | {
        variable_for(r.step.culprit): (r.executable, r.step.culprit) for r in steps if r.executable
    }
    for variable, places in programs.items():
        settings.append(f'[ -n "${variable}" ] || {variable}=$(found {shlex.join(places)})')
        settings.append(f'{variable}=$(absolute "${variable}")')
    return _SCRIPT.format(
        id=_comment(result.id),
        status=result.status,
        stage=result.stage,
        signature=_comment(result.signature or ""),
        tested=_comment(_wrapped(results)),
        variables=", ".join(programs),
        settings="\n".join(settings),
        before="\n".join(f"replay before {_line(done)} || failed $?" for done in before),
        fault=_line(fault),
        lasts=FAULT_LASTS,
    )


def steps_record(
    results: StepResults, seconds: float, memory: int, device_env: dict[str, str] | None = None
) -> str:
    steps = [result.step for result in needed(results)]
    # A step on a device takes whichever one the other machine offers.
    unmasked = {name: value for name, value in BASE_ENV.items() if name != "CUDA_VISIBLE_DEVICES"}
    env = {
        step.name: unmasked | step.env | (device_env or {}) if step.device else BASE_ENV | step.env
        for step in steps
    }
    outcome = results[-1].outcome
    record = {
        "status": outcome.status,
        "signature": outcome.signature,
        "timeout": seconds,
        "memory": memory,
        "steps": {step.name: asdict(step) for step in steps},
        "env": env,
        "wrapped": _wrapped(results),
    }
    return json.dumps(record, indent=1)


def _line(result: StepResult) -> str:
    step, name = result.step, shlex.quote(result.step.name)
    if isinstance(step.action, Call):
        return name
    return f'{name} "${variable_for(step.culprit)}" {shlex.join(step.action.argv)}'


def _comment(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
