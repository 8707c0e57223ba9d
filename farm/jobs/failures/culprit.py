"""Names the pass that was running, by running the step again with the IR printed before each."""

import os
import re
from dataclasses import replace
from pathlib import Path

from farm.execution.isolation.child import TemplateLost
from farm.execution.toolchains.toolchain import is_binary
from farm.jobs.host import Host, Performed
from farm_runners.protocol.registry import PASS_TOOLS
from farm_runners.protocol.steps import Step

_SHOW_IR = (
    "--mlir-print-ir-before-all",
    "--mlir-print-ir-module-scope",
    "--mlir-disable-threading",
)
_MLIR_TOOL = re.compile(r"iree-compile|.*-opt(?:-\d+)?")
_HEADER = re.compile(rb"// -----// IR Dump Before (.*?) ?(?:\('[^\n]*)?//-----")
_FAULT = re.compile(rb"(?:^\S.*|^)\berror: |^LLVM ERROR|^PLEASE submit|^Please report|^Traceback")
_LARGEST_IR = 64 << 20


class LastDump:
    """A log that keeps only the last dump of IR before the first sign of the fault."""

    def __init__(self) -> None:
        self.name = ""
        self.ir = bytearray()
        self._pending = bytearray()
        self._within = self._frozen = False

    def write(self, data: bytes) -> None:
        if self._frozen:
            return
        *lines, self._pending = (
            (self._pending + data).split(b"\n") if b"\n" in data else [self._pending + data]
        )
        self._frozen = len(self._pending) + len(self.ir) > _LARGEST_IR
        for line in lines:
            if line.startswith(b"// -----// IR Dump") and (header := _HEADER.match(line)):
                self.name = header[1].decode(errors="replace")
                self.ir, self._within = bytearray(), True
            elif line[:1] in b" }#!{" or line.startswith((b"module", b'"builtin.module"')):
                self.ir += line + b"\n" if self._within else b""
            else:
                self._within = False
                if _FAULT.search(line[:2000]):
                    self._frozen = True
                    return


def decides_signature(performed: Performed) -> bool:
    """A crash with no words and no symbols is told from the tool's others only by its pass."""
    outcome = performed.outcome
    return outcome.signature == f"{outcome.signal} in {performed.step.culprit}"


def name_pass(host: Host, performed: Performed, folder: Path, seconds: float | None) -> Performed:
    if not (step := _showing_ir(performed)):
        return performed
    dump = LastDump()
    try:
        ending = host.fork(step, performed.executable, folder, seconds, dump)
    except TemplateLost:
        return performed
    went_well = (
        not ending.limit and not ending.returncode and "exception" not in (ending.reply or {})
    )
    if (
        went_well
        or not dump.name
        or bool(ending.limit) != (performed.outcome.status in ("timeout", "oom"))
    ):
        return performed
    name = re.sub(r"\{.*", "", dump.name).strip()
    (folder / f"{performed.step.name}.pass.txt").write_text(f"{dump.name}\n")
    (folder / f"{performed.step.name}.before-pass.mlir").write_bytes(dump.ir)
    outcome = replace(performed.outcome, message=f"{performed.outcome.message}\nin pass {name}")
    if decides_signature(performed):
        outcome = replace(
            outcome, signature=f"{outcome.signature} during {re.split('[ :]', name)[0]}"
        )
    return replace(performed, outcome=outcome)


def _showing_ir(performed: Performed) -> Step | None:
    step, executable = performed.step, performed.executable
    if performed.outcome.status == "mismatch":
        return None
    if step.stage == "passes" and step.tool in PASS_TOOLS:
        return replace(step, args=step.args | {"show_ir": True, "output": os.devnull})
    # A script may do anything when it is run again, and need not know MLIR's flags.
    if executable and _MLIR_TOOL.fullmatch(step.culprit) and is_binary(executable):
        env = step.env | {"LLVM_DISABLE_SYMBOLIZATION": "1"}
        return replace(step, argv=(*step.argv[:-1], os.devnull, *_SHOW_IR), env=env)
    return None
