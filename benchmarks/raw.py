"""Runs corpus cases with the raw tools and no farm: `raw.py IREE_COMPILE CASE.json...`.

lit starts it once for each case, and the floor once for each core. It imports only what a case
needs.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import iree.runtime
import numpy as np

_IREE_FLAGS = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-input-demote-f64-to-f32=false",
    "--iree-llvmcpu-target-cpu=host",
]


def check(actual: Any, expected: Any) -> None:
    np.testing.assert_allclose(np.asarray(actual), np.asarray(expected), 1e-5, 1e-5, strict=True)


def load(source: str) -> Any:
    names: dict[str, Any] = {}
    exec(source, names)
    return names["main"]


def from_jax(source: str, inputs: list[Any]) -> tuple[str, Any]:
    import jax

    main = load(source)
    with jax.disable_jit():
        expected = main(*map(jax.device_put, inputs))
    lowered = jax.jit(main, keep_unused=True).lower(*inputs)
    check(lowered.compile()(*inputs), expected)
    return lowered.as_text(), expected


def from_torch(source: str, inputs: list[Any]) -> tuple[str, Any]:
    import torch
    from torch_mlir import fx

    main = load(source)
    tensors = list(map(torch.from_numpy, inputs))
    module = type("Program", (torch.nn.Module,), {"forward": lambda _, x, y: main(x, y)})()
    return str(fx.export_and_import(module, *tensors, output_type="torch")), main(*tensors).numpy()


def from_stablehlo(source: str, inputs: list[Any]) -> tuple[str, Any]:
    from jaxlib.mlir import ir
    from jaxlib.mlir._mlir_libs import _jax_mlir_ext
    from jaxlib.mlir.dialects import stablehlo

    registry = ir.DialectRegistry()
    _jax_mlir_ext.register_dialects(registry)
    with ir.Context() as context, ir.Location.unknown():
        context.append_dialect_registry(registry)
        stablehlo.register_dialect(context)
        arguments = [ir.DenseElementsAttr.get(x) for x in inputs]
        return source, np.array(stablehlo.eval_module(ir.Module.parse(source), arguments)[0])


def run(compiler: str, case: dict[str, Any]) -> None:
    generator = np.random.default_rng(0)
    inputs = [generator.uniform(-1, 1, x["shape"]).astype("f4") for x in case["inputs"]]
    frontend = {"jax": from_jax, "torch": from_torch, "stablehlo": from_stablehlo}[case["frontend"]]
    ir, expected = frontend(case["source"], inputs)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in.mlir").write_text(ir)
        subprocess.run(
            [compiler, "in.mlir", *_IREE_FLAGS, "-o", "out.vmfb"], cwd=folder, check=True
        )
        module = iree.runtime.load_vm_flatbuffer(
            Path(folder, "out.vmfb").read_bytes(), driver="local-task"
        )
    check(module.main(*inputs).to_host(), expected)


if __name__ == "__main__":
    for path in sys.argv[2:]:
        run(sys.argv[1], json.loads(Path(path).read_text()))
    os._exit(0)  # skip the interpreter's slow shutdown, as the farm's steps do
