"""Gives a test the tools that the user chose, and those that its PATH lacks."""

import os
import re
import shlex
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from farm_runners.passes.filecheck import find_filecheck, find_llvm_tool

_LLVM_TEST_TOOLS = ("not", "count", "split-file")


@dataclass(frozen=True)
class Provided:
    """The scripts in `folder` that stand in for tools, ahead of the config's own `path`."""

    folder: Path
    commands: dict[str, list[str]]  # what each script runs
    path: str

    def executable(self, word: str) -> str | None:
        """Return the program that really runs for the first word of a command."""
        name = word.removeprefix(f"{self.folder}/")
        if name in self.commands:
            return self.commands[name][0]
        return shutil.which(word, path=self.path)


def _stand_ins(path: str, chosen: dict[str, str], binaries: dict[str, str]) -> dict[str, list[str]]:
    """Return the commands that are to run in place of what a test's PATH gives, by name.

    `binaries` are those of the installed wheels. They replace only pip's wrappers of them, which
    turn a signal into an exit code. Any other build on PATH is the one that lit would test.
    """
    commands = {}
    for name, binary in binaries.items():
        if shutil.which(name, path=path) in (None, _wrapper_of(name)):
            commands[name] = [binary]
    if not shutil.which("FileCheck", path=path) and (filecheck := find_filecheck(path)):
        commands["FileCheck"] = filecheck
    for name in _LLVM_TEST_TOOLS:
        if not shutil.which(name, path=path) and (found := find_llvm_tool(name, path)):
            commands[name] = [found]
    return commands | {name: [executable] for name, executable in chosen.items()}


def provide(
    config: Any, folder: Path, chosen: dict[str, str], binaries: dict[str, str]
) -> Provided:
    """Write the stand-ins as scripts in a folder, and make a test's config lead to them."""
    path = config.environment.get("PATH", "")
    commands = _stand_ins(path, chosen, binaries)
    for name, command in commands.items():
        script = folder / os.path.basename(name)
        script.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        script.chmod(0o755)
        # LLVM's configs put a tool's whole path in place of its name, which PATH has no say in.
        if name in chosen:
            whole_path = rf"(?:%[Sp])?/(?:[^\s'\"|;&]*/)?{re.escape(script.name)}"
        else:
            whole_path = re.escape(_wrapper_of(name))
        word = rf"(?<![^\s|;&(])(['\"]?){whole_path}\1(?![^\s|;&)])"
        config.substitutions.append((word, str(script)))
    config.environment["PATH"] = os.pathsep.join([str(folder), path])
    return Provided(folder, commands, path)


def _wrapper_of(name: str) -> str:
    return os.path.join(os.path.dirname(sys.executable), name)
