"""Names the pass that was running, by running the step again with the IR printed before each."""

import os
import re
from dataclasses import replace
from pathlib import Path

from farm.execution.executor import Executor, StepResult
from farm.execution.isolation.child import TemplateLost
from farm.execution.toolchains.toolchain import is_binary
from farm_runners.protocol import signatures
from farm_runners.protocol.actions import Call, Step, make_way

_SHOW_IR = (
    "--mlir-print-ir-before-all",
    "--mlir-print-ir-module-scope",
    "--mlir-disable-threading",
)
# Printing a model before each pass takes many times as long as compiling it, even without its
# weights. MLIR's crash handler lists the passes that were running, at no cost.
_LIST_RUNNING_PASSES = (
    "--mlir-pass-pipeline-crash-reproducer=tmp/reproducer.mlir",
    "--mlir-elide-elementsattrs-if-larger=16",
    "--mlir-elide-resource-strings-if-larger=64",
    "--mlir-disable-threading",
)
_MODEL_BYTES = 100_000  # of IR
_LEAST_SECONDS = 5
_OPERATION = re.compile(rb'"?[a-z_]\w*\.[\w.]+"?[ (]|module\b')
_RUNNING = re.compile(rb"Pipeline failed while executing \[[^\n]*`([^`\n]+)` on '[^\n]*\]: ")
_HEADER = re.compile(rb"// -----// IR Dump Before (.*?) ?(?:\('[^\n]*)?//-----")
_FAULT = re.compile(rb"(?:^\S.*|^)\berror: |^LLVM ERROR|^PLEASE submit|^Please report|^Traceback")
_LARGEST_IR = 64 << 20
_LONGEST_LIST = 1 << 16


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
            elif line[:1] in b" }#!{" or _OPERATION.match(line):
                self.ir += line + b"\n" if self._within else b""
            else:
                self._within = False
                if _FAULT.search(line[:2000]):
                    self._frozen = True
                    return


class LastRunning:
    """A log that keeps only the innermost of the passes that were running when MLIR gave up."""

    def __init__(self) -> None:
        self.name, self.ir, self._tail = "", b"", b""

    def write(self, data: bytes) -> None:
        self._tail = self._tail[-_LONGEST_LIST:] + data
        if not self.name and (found := _RUNNING.search(self._tail)):
            self.name = found[1].decode(errors="replace")


def decides_signature(result: StepResult) -> bool:
    """A crash with no words and no symbols is told from the tool's others only by its pass."""
    signal = result.outcome.signal
    return bool(signal) and result.outcome.signature == signatures.of_crash(
        "", signal or "", result.step.label
    )


def name_pass(
    executor: Executor, result: StepResult, folder: Path, seconds: float | None
) -> StepResult:
    given = [folder / name for name in result.step.reads if name.endswith(".mlir")]
    is_model = sum(path.stat().st_size for path in given if path.is_file()) > _MODEL_BYTES
    if not (step := _showing_ir(result, is_model)):
        return result
    if is_model and result.outcome.status in ("timeout", "oom"):
        return result  # a tool that is killed lists nothing
    if is_model and not decides_signature(result):
        seconds = max(2.5 * result.seconds, _LEAST_SECONDS)  # past which the name is done without
    is_listed = is_model and not isinstance(step.action, Call)
    dump = LastRunning() if is_listed else LastDump()
    try:
        ending = executor.fork(step, result.executable, folder, seconds, dump)
    except TemplateLost:
        return result
    went_well = (
        not ending.limit and not ending.returncode and not (ending.reply and ending.reply.raised)
    )
    if (
        went_well
        or not dump.name
        or ending.limit != {"timeout": "timeout", "oom": "oom"}.get(result.outcome.status)
    ):
        return result
    name = re.sub(r"\{.*", "", dump.name).strip()
    make_way(folder, f"{result.step.name}.pass.txt").write_text(f"{dump.name}\n")
    if dump.ir:
        make_way(folder, f"{result.step.name}.before-pass.mlir").write_bytes(dump.ir)
    outcome = replace(result.outcome, message=f"{result.outcome.message}\nin pass {name}")
    if decides_signature(result):
        outcome = replace(
            outcome, signature=f"{outcome.signature} during {re.split('[ :]', name)[0]}"
        )
    return replace(result, outcome=outcome)


def _showing_ir(result: StepResult, is_model: bool) -> Step | None:
    step, action = result.step, result.step.action
    if not action.prints_ir or step.device or result.outcome.status == "mismatch":
        return None
    if isinstance(action, Call):
        args = action.args | {"show_ir": "part" if is_model else True, "output": os.devnull}
        return replace(step, action=replace(action, args=args))
    # A script may do anything when it is run again, and need not know MLIR's flags.
    if not result.executable or not is_binary(result.executable):
        return None
    argv = [os.devnull if word in step.writes else word for word in action.argv]
    env = step.env | {"LLVM_DISABLE_SYMBOLIZATION": "1"}
    argv += _LIST_RUNNING_PASSES if is_model else _SHOW_IR
    return replace(step, action=replace(action, argv=tuple(argv)), env=env)
