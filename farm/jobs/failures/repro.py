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

# The shell or the script itself uses these, so no tool's variable may have such a name.
_RESERVED_VARIABLES = (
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


def variable_for(tool: str) -> str:
    """Return the name of the shell variable that chooses a tool's executable."""
    name = re.sub(r"\W", "_", os.path.basename(tool), flags=re.ASCII).upper()
    if name in _RESERVED_VARIABLES or not name[:1].isalpha():
        return f"TOOL_{name}"
    return name


def needed(results: StepResults) -> list[StepResult]:
    """Return the results of the steps that repro.sh replays, the failed one last.

    The folder has the inputs, the reference's outputs and the imported IR, so the steps that made
    those are not replayed, and the framework need not be installed where the compiler is.
    """
    *before, fault = results
    replayed = [r for r in before if r.step.writes and r.step.stage not in ("reference", "import")]
    return [*replayed, fault]


def _step_to_wrap(results: StepResults) -> str:
    """Name the step that runs under WRAP: the last one under test.

    That may not be the step that failed, since wrong values show only in the comparison.
    """
    steps = [result.step for result in needed(results)]
    for step in reversed(steps):
        if step.under_test:
            return step.name
    return steps[-1].name


def script(results: StepResults, result: Result, toolchain: Toolchain) -> str:
    """Return the text of repro.sh."""
    steps = needed(results)
    *before, fault = steps
    settings = []
    if toolchain.overlay:
        overlay = shlex.quote(str(toolchain.overlay))
        settings.append(
            f'[ -n "$PYTHON" ] || export PYTHONPATH={overlay}${{PYTHONPATH:+:$PYTHONPATH}}'
        )
    # For each variable, the executable that the run used and a name to look for on PATH.
    programs = {"PYTHON": (toolchain.python, "python3")}
    for done in steps:
        if done.executable:
            programs[variable_for(done.step.culprit)] = (done.executable, done.step.culprit)
    for variable, places in programs.items():
        settings.append(f'[ -n "${variable}" ] || {variable}=$(found {shlex.join(places)})')
        settings.append(f'{variable}=$(absolute "${variable}")')
    return _SCRIPT.format(
        id=_printable(result.id),
        status=result.status,
        stage=result.stage,
        signature=_printable(result.signature or ""),
        tested=_printable(_step_to_wrap(results)),
        variables=", ".join(programs),
        settings="\n".join(settings),
        before="\n".join(
            f"replay before {_replay_arguments(done)} || failed $?" for done in before
        ),
        fault=_replay_arguments(fault),
        lasts=FAULT_LASTS,
    )


def steps_record(
    results: StepResults, seconds: float, memory: int, device_env: dict[str, str] | None = None
) -> str:
    """Return the text of steps.json: the steps to replay, their limits and the expected failure."""
    steps = [result.step for result in needed(results)]
    env = {}
    for step in steps:
        if step.device:
            env[step.name] = BASE_ENV | step.env | (device_env or {})
            # It takes whichever device the other machine offers.
            del env[step.name]["CUDA_VISIBLE_DEVICES"]
        else:
            env[step.name] = BASE_ENV | step.env
    outcome = results[-1].outcome
    record = {
        "status": outcome.status,
        "signature": outcome.signature,
        "timeout": seconds,
        "memory": memory,
        "steps": {step.name: asdict(step) for step in steps},
        "env": env,
        "wrapped": _step_to_wrap(results),
    }
    return json.dumps(record, indent=1)


def _replay_arguments(result: StepResult) -> str:
    step = result.step
    name = shlex.quote(step.name)
    if isinstance(step.action, Call):
        return name
    return f'{name} "${variable_for(step.culprit)}" {shlex.join(step.action.argv)}'


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
