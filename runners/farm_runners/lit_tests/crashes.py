"""Takes the command that crashed out of its test: to name its pass, and to run it without lit."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any, NoReturn

from farm_runners.lit_tests.shells import LastPipeline
from farm_runners.protocol.lit_files import ALONE

_MLIR_TOOL = re.compile(r".*-opt(?:-\d+)?|iree-compile")
_REDIRECTION = re.compile(r"\d?>>?(?:&\d)?")


def is_mlir_binary(tool: str, executable: str | None) -> bool:
    """Whether a tool knows MLIR's flags. A script may not, and may do anything when run again."""
    if not executable or not _MLIR_TOOL.fullmatch(tool):
        return False
    with open(executable, "rb") as file:
        return file.read(4) == b"\x7fELF"


def script_up_to(pipeline: LastPipeline, culprit: int) -> str:
    """Return a script that runs a pipeline as far as one command, and gives that its arguments.

    Only that command's standard error is kept.
    """
    *before, last = (ran.text.removeprefix("not ") for ran in pipeline.commands[: culprit + 1])
    commands = [f"{{ {text}; }} 2>/dev/null" for text in before]
    commands.append(f'{last} "$@" 2>&3 >/dev/null')
    return f"exec 3>&2; cd {shlex.quote(pipeline.cwd)} && {' | '.join(commands)}"


def run_again(script: str, arguments: list[str], env: dict[str, str]) -> NoReturn:
    """Run a script, and exit with its status."""
    env = env | {"LLVM_DISABLE_SYMBOLIZATION": "1"}
    shell = shutil.which("bash") or "/bin/sh"
    sys.exit(subprocess.run([shell, "-c", script, shell, *arguments], env=env).returncode)


def write_alone(pipeline: LastPipeline, culprit: int, test: str, copy: str, tool: str) -> None:
    """Write an ordinary suite that runs just this command, if its input is the test's own file."""
    name, *words = pipeline.commands[culprit].tool_and_arguments
    if words.count(test) != 1 or not _MLIR_TOOL.fullmatch(os.path.basename(name)):
        return
    arguments = []
    remaining = iter(words)
    for word in remaining:
        if word == "-o" or (_REDIRECTION.fullmatch(word) and "&" not in word):
            next(remaining, None)
        elif word not in (test, "<", "-") and not _REDIRECTION.fullmatch(word):
            arguments.append(word.replace("${", "$${"))
    case: dict[str, Any] = {"name": "alone", "frontend": "mlir", "file": copy, "targets": []}
    case["passes"] = [{"tool": tool, "args": arguments}]
    Path(ALONE).write_text(json.dumps({"cases": [case]}, indent=2) + "\n")
