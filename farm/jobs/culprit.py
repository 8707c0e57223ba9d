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
from farm_runners.protocol.lit_files import lit_details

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
        self._in_dump = False
        self._frozen = False

    def write(self, data: bytes) -> None:
        if self._frozen:
            return
        lines: list[bytearray] = []
        if b"\n" in data:
            *lines, self._pending = (self._pending + data).split(b"\n")
        else:
            self._pending = self._pending + data
        self._frozen = len(self._pending) + len(self.ir) > _LARGEST_IR
        for line in lines:
            if line.startswith(b"// -----// IR Dump") and (header := _HEADER.match(line)):
                self.name = header[1].decode(errors="replace")
                self.ir = bytearray()
                self._in_dump = True
            elif line[:1] in b" }#!{" or _OPERATION.match(line):
                if self._in_dump:
                    self.ir += line + b"\n"
            else:
                self._in_dump = False
                if _FAULT.search(line[:2000]):
                    self._frozen = True
                    return


class LastRunning:
    """A log that keeps only the innermost of the passes that were running when MLIR gave up."""

    def __init__(self) -> None:
        self.name = ""
        self.ir = b""
        self._tail = b""

    def write(self, data: bytes) -> None:
        self._tail = self._tail[-_LONGEST_LIST:] + data
        if not self.name and (found := _RUNNING.search(self._tail)):
            self.name = found[1].decode(errors="replace")


def decides_signature(result: StepResult) -> bool:
    """Whether the name of the pass belongs in this result's signature.

    A crash with no message and no symbols differs from the tool's other crashes only by its pass.
    """
    signal = result.outcome.signal
    if not signal:
        return False
    tool = lit_details(result.outcome).get("tool", result.step.label)
    return result.outcome.signature == signatures.of_crash("", signal, tool)


def name_pass(
    executor: Executor, result: StepResult, folder: Path, seconds: float | None
) -> StepResult:
    """Rerun a failed step, and add the pass that was running to its result if that can be told."""
    given = [folder / name for name in result.step.reads if name.endswith(".mlir")]
    is_model = sum(path.stat().st_size for path in given if path.is_file()) > _MODEL_BYTES
    step = _step_that_prints_ir(result, is_model)
    if not step:
        return result
    if is_model and result.outcome.status in ("timeout", "oom"):
        return result  # a tool that is killed lists nothing
    if is_model and not decides_signature(result):
        # The name is only a hint here, so it is not worth a long wait.
        seconds = max(2.5 * result.seconds, _LEAST_SECONDS)
    is_listed = is_model and (not isinstance(step.action, Call) or "crash" in step.action.args)
    dump = LastRunning() if is_listed else LastDump()
    try:
        ending = executor.fork(step, result.executable, folder, seconds, dump)
    except TemplateLost:
        return result
    raised = ending.reply is not None and ending.reply.raised
    failed_again = ending.limit or ending.returncode or raised
    first_limit = result.outcome.status if result.outcome.status in ("timeout", "oom") else None
    if not failed_again or not dump.name or ending.limit != first_limit:
        return result
    name = re.sub(r"\{.*", "", dump.name).strip()
    make_way(folder, f"{result.step.name}.pass.txt").write_text(f"{dump.name}\n")
    if dump.ir:
        make_way(folder, f"{result.step.name}.before-pass.mlir").write_bytes(dump.ir)
    outcome = replace(result.outcome, message=f"{result.outcome.message}\nin pass {name}")
    if decides_signature(result):
        short_name = re.split("[ :]", name)[0]
        outcome = replace(outcome, signature=f"{outcome.signature} during {short_name}")
    return replace(result, outcome=outcome)


def _step_that_prints_ir(result: StepResult, is_model: bool) -> Step | None:
    """Return a copy of the step that reports its passes and discards its output, if possible."""
    step, action = result.step, result.step.action
    flags = _LIST_RUNNING_PASSES if is_model else _SHOW_IR
    if isinstance(action, Call) and (crash := lit_details(result.outcome).get("crash")):
        args = action.args | {"crash": crash, "flags": flags}
        return replace(step, action=replace(action, args=args))
    if not action.prints_ir or step.device or result.outcome.status == "mismatch":
        return None
    if isinstance(action, Call):
        show_ir = "part" if is_model else True
        args = action.args | {"show_ir": show_ir, "output": os.devnull}
        return replace(step, action=replace(action, args=args))
    # A script may do anything when it is run again, and need not know MLIR's flags.
    if not result.executable or not is_binary(result.executable):
        return None
    argv = list(action.argv)
    for at, word in enumerate(argv):
        if word in step.writes:
            argv[at] = os.devnull
    env = step.env | {"LLVM_DISABLE_SYMBOLIZATION": "1"}
    argv += flags
    return replace(step, action=replace(action, argv=tuple(argv)), env=env)
