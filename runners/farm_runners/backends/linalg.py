"""Linalg on tensors, bufferized by upstream passes and then given to MLIR's JIT."""

from farm_runners.backends import mlir
from farm_runners.frameworks.mlir import parse, run_passes

# torch-mlir's own passes deal only with what it adds to linalg: tm_tensor, and the random seed.
_TO_BUFFERS = (
    "func.func(refback-generalize-tensor-pad,refback-generalize-tensor-concat,"
    "linalg-generalize-named-ops,linalg-fuse-elementwise-ops),convert-shape-to-std,"
    # First in place, or a loop that inserts into a tensor would copy all of it on each trip.
    "one-shot-bufferize{allow-unknown-ops allow-return-allocs-from-loops},"
    "func.func(tm-tensor-bufferize),"
    "one-shot-bufferize{copy-before-write bufferize-function-boundaries"
    " function-boundary-type-conversion=identity-layout-map},"
    "refback-mlprogram-bufferize,func.func(buffer-deallocation-pipeline),"
    "func.func(tm-tensor-to-loops,refback-munge-memref-copy,convert-linalg-to-loops,"
    "refback-expand-ops-for-llvm,math-extend-to-supported-types,"
    "arith-emulate-unsupported-floats{source-types=bf16 target-type=f32},"
    "arith-expand{include-bf16})"
)


def build(ir: str, entries: list[str], output: str) -> None:
    module = parse(ir)
    run_passes(module, _TO_BUFFERS)
    mlir.compile_module(module, entries, output)
