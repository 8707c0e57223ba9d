"""Watches lit's two shells, to learn how each command of a test's last pipeline ended.

lit itself reports one status for a pipeline. When a tool crashes, that is FileCheck's.
"""

import os
import re
import shlex
import subprocess
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest.mock import patch

import lit.TestRunner

_RUN_LINE = re.compile(r"RUN: at line (\d+)")
_ASSIGNMENT = re.compile(r"\w+=")
# Bash's own lines in a log: its trace, and its report of each process of a pipeline that died.
_TRACE = re.compile(r"^(?:\++ |.*\.script: line \d+: +\d+ | +\d+ [\w ()]+\| ).*\n?", re.M)
_START_OF_LINE = "set -x"  # lit has bash run this before each RUN line's own commands


@dataclass(frozen=True)
class Ran:
    """One command of a pipeline."""

    text: str  # as a shell would be given it
    status: int  # its own, before any `not` that lit's shell applies. A signal's is negative
    has_failed: bool
    log: str

    @property
    def words(self) -> list[str]:
        try:
            return shlex.split(self.text)
        except ValueError:
            return self.text.split()

    @property
    def tool_and_arguments(self) -> list[str]:
        words = self.words
        while len(words) > 1 and is_a_prefix(words[0]):
            del words[0]
        return words or [""]

    @property
    def tool(self) -> str:
        return os.path.basename(self.tool_and_arguments[0])


def is_a_prefix(word: str) -> bool:
    """Whether a word at the start of a command comes before the name of its tool."""
    return os.path.basename(word) in ("not", "!", "--crash", "env") or bool(_ASSIGNMENT.match(word))


@dataclass
class LastPipeline:
    """The pipeline that a test ran last. It has no commands until one has been seen."""

    commands: list[Ran] = field(default_factory=list)
    cwd: str = ""
    line: int = 0  # of the test's file
    run: int = 0  # which of the test's RUN lines that is, from 1


def watch(scratch: Path) -> LastPipeline:
    """Hook into lit for the rest of this process's life. The result is filled in as a test runs."""
    last = LastPipeline()
    _watch_own_shell(last)
    _watch_bash(last, scratch / "last-pipeline")
    return last


def _watch_own_shell(last: LastPipeline) -> None:
    execute, start = lit.TestRunner.executeShCmd, subprocess.Popen

    def watched(script: Any, shell: Any, results: list[Any], *args: Any, **settings: Any) -> Any:
        usual_env = dict(shell.env)
        # lit adds a pipeline's results once it has ended, so their count tells pipelines apart.
        pipelines: dict[int, list[tuple[Any, dict[str, str]]]] = {}

        def start_and_note(*args: Any, **settings: Any) -> Any:
            process = start(*args, **settings)
            pipelines.setdefault(len(results), []).append((process, dict(settings["env"])))
            return process

        with patch.object(subprocess, "Popen", start_and_note):
            ending = execute(script, shell, results, *args, **settings)
        first = max(pipelines, default=0)
        started = pipelines.get(first, [])
        if first + len(started) == len(results) and results[-1].exitCode != 127:
            pairs = zip(results[first:], started, strict=True)
            last.commands = [
                _ran(result, _words_of(result, process, env, usual_env), process.returncode)
                for result, (process, env) in pairs
            ]
        else:  # the last command was one of lit's built-ins, or could not be started
            result = results[-1]
            words = getattr(result.command, "args", ["sh"])
            last.commands = [_ran(result, list(map(str, words)), result.exitCode)]
        last.cwd = shell.cwd
        _note_line(last, "".join(r.stdout for r in results if r.stdout.startswith("# RUN: ")))
        return ending

    lit.TestRunner.executeShCmd = watched


def _ran(result: Any, words: list[str], status: int) -> Ran:
    text = shlex.join(words)
    for operator, file in getattr(result.command, "redirects", []):
        if operator == ("<",):
            text += f" < {shlex.quote(str(file))}"
    return Ran(text, status, bool(result.exitCode), result.stderr or result.stdout)


def _words_of(result: Any, process: Any, env: dict[str, str], usual: dict[str, str]) -> list[str]:
    """Return the words that a process was started with, and the `env` and `not` that lit took."""
    changed = [f"{name}={value}" for name, value in env.items() if usual.get(name) != value]
    words = ["env", *changed, *process.args] if changed else list(process.args)
    if bool(result.exitCode) != bool(process.returncode):
        words.insert(0, "not")
    return words


def _watch_bash(last: LastPipeline, record: Path) -> None:
    execute = lit.TestRunner.executeScript
    note_command = '{ farm_ran+=("$BASH_COMMAND"); } 2>/dev/null'
    fields = '"${PIPESTATUS[*]}" "$PWD" "${farm_ran[@]}"'
    write_record = f"{{ printf '%s\\0' {fields} >{shlex.quote(str(record))}; }} 2>/dev/null"
    traps = (
        f"{{ trap {shlex.quote(write_record)} EXIT; trap {shlex.quote(note_command)} DEBUG; }}"
        " 2>/dev/null"
    )

    def watched(test: Any, lit_config: Any, base: str, commands: list[str], cwd: str) -> Any:
        if not lit_config.getBashPath():
            return execute(test, lit_config, base, commands, cwd)
        ending = execute(test, lit_config, base, [traps, *commands], cwd)
        with suppress(OSError, ValueError):  # bash was killed, or the test set a trap of its own
            _read_record(last, record.read_text(errors="replace"), errors=ending[1])
        return ending

    lit.TestRunner.executeScript = watched


def _read_record(last: LastPipeline, record: str, errors: str) -> None:
    # The last command is noted twice, since the trap that writes the record is traced too.
    listed, last.cwd, *texts, _, _ = record.split("\0")
    statuses = list(map(int, listed.split()))
    _note_line(last, "\n".join(text for text in texts if text.startswith("echo ")))
    texts = texts[-len(statuses) :]
    if _START_OF_LINE in texts:  # bash does not note the commands of a subshell
        texts = ["sh"] * len(statuses)
    # The commands share one log, which for this RUN line begins after lit's echo of it.
    log = _TRACE.sub("", errors).rpartition(f"RUN: at line {last.line}")[2].partition("\n")[2]
    last.commands = [
        Ran(text, status, bool(status), log) for text, status in zip(texts, statuses, strict=True)
    ]


def _note_line(last: LastPipeline, echoed: str) -> None:
    if lines := list(dict.fromkeys(_RUN_LINE.findall(echoed))):
        last.line, last.run = int(lines[-1]), len(lines)
