"""Confirms the faults in `fuzzed/` with the compilers' own tools, and none of the farm's steps.

Each case is compiled and run in a process of its own, on the target of its first known entry.
Outputs are compared with those of StableHLO's interpreter, or of eager torch. A case is confirmed
if it ends as its entry says: in an error, a crash or a mismatch.

    python proofs/raw_tools.py fuzzed/*.yaml
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from farm.suite.case import Case
from farm.suite.loader import load_suite
from farm_runners import tensors
from farm_runners.calls.inputs import make
from farm_runners.protocol.dtypes import FOUR_BIT
from farm_runners.tensors import Array

_MISMATCH = 10  # as an exit status
_LOCAL = ("--iree-hal-target-device=local", "--iree-hal-local-target-device-backends")
_IREE_FLAGS = {
    "iree-cpu": [_LOCAL[0], f"{_LOCAL[1]}=llvm-cpu", "--iree-llvmcpu-target-cpu=host"],
    "iree-vmvx": [_LOCAL[0], f"{_LOCAL[1]}=vmvx"],
    "iree-cuda": ["--iree-hal-target-device=cuda", "--iree-cuda-target=sm_80"],
}


def _run_tool(package: str, *words: str) -> None:
    """Run one of IREE's binaries, and end as it did if it fails."""
    import iree

    tool, *arguments = words
    binary = next(file for root in iree.__path__ for file in Path(root, package).glob(tool))
    status = subprocess.run([binary, *arguments]).returncode
    if status < 0:
        os.kill(os.getpid(), -status)
    if status:
        sys.exit(1)


def _on_iree(text: str, target: str, inputs: list[Array], like: list[Array]) -> list[Array]:
    Path("program.mlir").write_text(text)
    flags = [*_IREE_FLAGS[target], "--iree-input-demote-f64-to-f32=false"]
    _run_tool("compiler/_mlir_libs", "iree-compile", "program.mlir", *flags, "-o", "module.vmfb")
    if target == "iree-cuda":
        sys.exit(0)  # it compiled, and there is nothing to run it on
    words = ["--module=module.vmfb", "--function=main"]
    for at, array in enumerate(inputs):
        is_packed = tensors.dtype_name(array) in FOUR_BIT
        (tensors.packed(array) if is_packed else array).tofile(f"input{at}.bin")
        words.append(f"--input={tensors.describe(array)}=@input{at}.bin")
    words += [f"--output=@output{at}.bin" for at in range(len(like))]
    _run_tool("_runtime_libs", "iree-run-module", *words)
    return [_read(f"output{at}.bin", x) for at, x in enumerate(like)]


def _read(path: str, like: Array) -> Array:
    return make({"file": path, "shape": like.shape, "dtype": tensors.dtype_name(like)}, key="")


def _stablehlo(case: Case, target: str, inputs: list[Array]) -> tuple[list[Array], list[Array]]:
    import jax

    from farm_runners.frameworks import stablehlo, xla_client
    from farm_runners.references.interpreter import interpret

    jax.config.update("jax_enable_x64", True)
    text = case.source or ""
    is_judged = case.known[0].stage == "compare"
    expected = interpret(stablehlo.parse_text(text), inputs) if is_judged else []
    if target != "xla-cpu":
        return _on_iree(text, target, inputs, expected), expected
    executable = xla_client.compile_for_cpu(stablehlo.parse_text(text))
    return xla_client.run_on_cpu(executable, inputs), expected


def _torch(case: Case, target: str, inputs: list[Array]) -> tuple[list[Array], list[Array]]:
    import torch
    from torch_mlir import fx

    from farm_runners.frameworks.torch_inputs import to_numpy, to_torch

    names: dict[str, Any] = {}
    exec(case.source or "", names)

    def call(function: Any) -> list[Array]:
        outputs = function(*(to_torch(array.copy()) for array in inputs))
        return [to_numpy(x) for x in (outputs if isinstance(outputs, tuple) else [outputs])]

    expected = call(names["main"])
    if target == "inductor-cpu":
        return call(torch.compile(names["main"], fullgraph=True)), expected
    forward = {"forward": lambda _, *operands: names["main"](*operands)}
    module = type("Program", (torch.nn.Module,), forward)()
    text = str(fx.export_and_import(module, *map(to_torch, inputs), output_type="torch"))
    return _on_iree(text, target, inputs, expected), expected


def _agree(actual: Array, expected: Array) -> bool:
    """Compare loosely, so that only a gross error confirms a fault."""
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return False
    if tensors.kind(expected.dtype) not in "fc":
        return np.array_equal(actual, expected)
    return np.allclose(actual.astype(complex), expected.astype(complex), 0.02, 0.02, equal_nan=True)


def try_case(suite: str, name: str) -> None:
    (case,) = (case for case in load_suite(Path(suite)) if case.name == name)
    inputs = [make(tensor.model_dump(exclude_none=True), "") for tensor in case.calls[0].tensors]
    run = _torch if case.frontend == "torch" else _stablehlo
    actual, expected = run(case, case.known[0].target, inputs)
    if not all(map(_agree, actual, expected)):
        print(f"gave {actual}, and not {expected}", file=sys.stderr)
        sys.exit(_MISMATCH)


def main(suites: list[str]) -> int:
    unconfirmed = 0
    for suite in suites:
        for case in load_suite(Path(suite)):
            command = [sys.executable, Path(__file__).absolute(), "--case", case.path.absolute()]
            with tempfile.TemporaryDirectory() as folder:
                done = subprocess.run(
                    [*map(str, command), case.name], cwd=folder, capture_output=True
                )
            status = {0: "pass", _MISMATCH: "mismatch"}.get(done.returncode, "error")
            if done.returncode < 0:
                status = "crash"
            said = done.stderr.decode(errors="replace")
            entry = case.known[0]
            # An error must be the entry's, and not one of this script's own making.
            is_confirmed = status == entry.status and (
                status != "error" or bool(re.search(entry.match or "", said))
            )
            print(f"{'confirmed' if is_confirmed else 'NOT CONFIRMED'}: {case.name} ({status})")
            if not is_confirmed:
                unconfirmed += 1
                print(said[-1000:])
    return 1 if unconfirmed else 0


if __name__ == "__main__":
    if sys.argv[1:2] == ["--case"]:
        try_case(*sys.argv[2:])
    else:
        sys.exit(main(sys.argv[1:]))
