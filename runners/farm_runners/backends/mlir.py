"""MLIR's own JIT, for IR that passes have lowered to loops over buffers."""

import ctypes
import json
from pathlib import Path
from typing import Any

import numpy as np
from torch_mlir import ir as mlir
from torch_mlir.execution_engine import ExecutionEngine

from farm_runners import fit, tensors
from farm_runners.passes.mlir import parse, run_passes
from farm_runners.protocol import mlir_text
from farm_runners.protocol.outcomes import Broken
from farm_runners.tensors import Array

_TO_LLVM = (
    "func.func(convert-linalg-to-loops,convert-vector-to-scf),convert-bufferization-to-memref,"
    "expand-strided-metadata,lower-affine,convert-scf-to-cf,func.func(arith-expand),"
    "convert-complex-to-standard,convert-math-to-llvm,convert-math-to-libm,convert-vector-to-llvm,"
    "convert-to-llvm,reconcile-unrealized-casts"
)


def build(ir: str, entry: str, device: str, output: str) -> None:
    compile_module(parse(ir), entry, output)


def compile_module(module: Any, entry: str, output: str) -> None:
    symbols = mlir.SymbolTable(module.operation)
    if entry not in symbols:
        raise Broken(f"the program defines no function `{entry}`")
    function = symbols[entry]
    kind = mlir.TypeAttr(function.attributes["function_type"]).value
    if not isinstance(kind, mlir.FunctionType):
        raise Broken("mlir-cpu lowers to LLVM itself: stop the passes at loops over memrefs")
    for taken in kind.inputs:
        _buffer(taken)
    buffers = {"takes": list(map(str, kind.inputs)), "gives": list(map(_buffer, kind.results))}
    function.attributes["llvm.emit_c_interface"] = mlir.UnitAttr.get(module.context)
    run_passes(module, _TO_LLVM)
    ExecutionEngine(module).lookup(entry)  # so that a fault in code generation is one at compile
    Path(output).mkdir(exist_ok=True)
    Path(output, "llvm.mlir").write_text(str(module))
    Path(output, "buffers.json").write_text(json.dumps(buffers))


def _buffer(kind: Any) -> tuple[list[int], str]:
    dtype = mlir_text.dtype_of(str(kind))
    if not isinstance(kind, mlir.MemRefType) or not dtype:
        raise Broken(f"mlir-cpu passes ranked memrefs, not {kind}: bufferize function boundaries")
    return list(kind.shape), dtype


def execute(built: str, declared: str, entry: str, device: str, output: str) -> None:
    buffers = json.loads(Path(built, "buffers.json").read_text())
    fit.check(buffers["takes"])  # the JIT checks nothing, and would read past a buffer's end
    inputs = list(tensors.load_inputs())
    # A descriptor is two pointers, an offset, the sizes and the strides: all of them 64 bits.
    returned = np.zeros(sum(3 + 2 * len(shape) for shape, _ in buffers["gives"]), np.int64)
    descriptors = [returned] * bool(buffers["gives"]) + [_describe(array) for array in inputs]
    engine = ExecutionEngine(parse(f"{built}/llvm.mlir"))
    engine.invoke(entry, *(ctypes.pointer(ctypes.c_void_p(d.ctypes.data)) for d in descriptors))

    types = mlir_text.declared_types(Path(declared).read_text(errors="replace"), entry)
    stated = dict(enumerate(map(mlir_text.dtype_of, types[1] if types else [])))
    words, outputs = returned.tolist(), []
    for index, (shape, dtype) in enumerate(buffers["gives"]):
        descriptor, words = words[: 3 + 2 * len(shape)], words[3 + 2 * len(shape) :]
        signless = stated.get(index) == f"u{dtype}"
        outputs.append(_view(descriptor, tensors.numpy_dtype(f"u{dtype}" if signless else dtype)))
    tensors.save_all(output, outputs)


def _describe(array: Array) -> Array:
    strides = [stride // array.itemsize for stride in array.strides]
    return np.array([array.ctypes.data, array.ctypes.data, 0, *array.shape, *strides], np.int64)


def _view(descriptor: list[int], dtype: np.dtype[Any]) -> Array:
    _, address, offset, *rest = descriptor
    shape, strides = rest[: len(rest) // 2], rest[len(rest) // 2 :]
    if 0 in shape:
        return np.empty(shape, dtype)
    first = (ctypes.c_char * dtype.itemsize).from_address(address + offset * dtype.itemsize)
    raw = np.frombuffer(memoryview(first), f"V{dtype.itemsize}")
    steps = [stride * dtype.itemsize for stride in strides]
    return np.lib.stride_tricks.as_strided(raw, shape, steps).copy().view(dtype)
