"""Reads a program's file in an isolated process, since a bug report's file may crash its parser."""

import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from farm.jobs.host import LocalHost
from farm.suite.attachments import MAX_PROGRAM_BYTES
from farm.suite.helpers import helpers_of
from farm.support.exits import Mistake, NoAnswer
from farm.support.files import shown
from farm.targets import program_files
from farm_runners.protocol.actions import MLIR_BYTECODE, Step
from farm_runners.protocol.outcomes import Outcome


@dataclass(frozen=True)
class ProgramFile:
    """A program's file, and what its parser found in it."""

    path: Path
    text: str | None  # None if it is binary
    # The arguments of each public function, as `farm_runners.frontends.outlines` describes them.
    functions: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    dialects: frozenset[str] = frozenset()
    why_unread: str | None = None  # for MLIR that no parser here takes

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    @property
    def is_mlir(self) -> bool:
        return self.suffix in program_files.MLIR_SUFFIXES


def read_program(path: Path, host: LocalHost) -> ProgramFile:
    """Read a file. MLIR that no parser takes is still returned, for the compilers to fail on."""
    text = _text_of(path)
    failures = []
    with tempfile.TemporaryDirectory(dir=host.scratch) as scratch:
        folder = Path(scratch)
        is_python = path.suffix.lower() == ".py"
        read = _copy_with_helpers(path, text or "", folder) if is_python else path
        for step in program_files.outlining(read):
            outcome = _perform(step, folder, host)
            if outcome.status == "done":
                dialects = frozenset(outcome.value.get("dialects", ()))
                return ProgramFile(path, text, outcome.value["functions"], dialects)
            failures.append(outcome)
    failure = next((each for each in failures if each.status != "skipped"), failures[0])
    unread = ProgramFile(path, text, why_unread=failure.signature or failure.message)
    if unread.is_mlir:
        return unread
    if failure.status == "skipped":
        raise NoAnswer(f"{shown(path)}: {failure.message}")
    raise Mistake(f"{shown(path)}: it cannot be read: {failure.message}")


def _perform(step: Step, folder: Path, host: LocalHost) -> Outcome:
    return host.executor.precheck(step) or host.executor.perform(step, folder).outcome


def _text_of(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            is_bytecode = file.read(len(MLIR_BYTECODE)) == MLIR_BYTECODE
        if is_bytecode or path.suffix.lower() in (".onnx", ".pt2"):
            return None
        if path.stat().st_size > MAX_PROGRAM_BYTES:
            raise Mistake(f"{shown(path)}: past the limit of {MAX_PROGRAM_BYTES >> 20} MiB of text")
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise Mistake(f"{shown(path)}: not UTF-8 text") from None
    except OSError as error:
        raise Mistake(f"{shown(path)}: {error.strerror}") from None
    if not text.strip():
        raise Mistake(f"{shown(path)}: this file is empty")
    return text


def _copy_with_helpers(path: Path, text: str, folder: Path) -> Path:
    """Lay out a Python program as its jobs will, so that loading it cannot touch the user's."""
    for helper in helpers_of(text, path.parent, path):
        copy = folder / helper.relative_to(path.parent)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(helper, copy)
    return Path(shutil.copyfile(path, folder / "program.py"))
