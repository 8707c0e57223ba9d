"""MLIR's own JIT, for IR that passes have lowered to loops over buffers."""

import ctypes
import json
import math
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from torch_mlir import ir as mlir
from torch_mlir.execution_engine import ExecutionEngine

from farm_runners import tensors
from farm_runners.backends.guarded_heap import ALIGNMENT, GuardedHeap
from farm_runners.backends.mlir_runtime import Runtime, viewed
from farm_runners.calls import fit
from farm_runners.frameworks.mlir import parse, run_passes
from farm_runners.protocol import mlir_text
from farm_runners.protocol.actions import PRINTED
from farm_runners.protocol.invocations import Invocation, InvocationData
from farm_runners.protocol.outcomes import Broken
from farm_runners.tensors import Array

_TO_LLVM = (
    "func.func(convert-linalg-to-loops,convert-vector-to-scf),convert-bufferization-to-memref,"
    "expand-strided-metadata,lower-affine,convert-scf-to-cf,func.func(arith-expand),"
    "convert-complex-to-standard,convert-math-to-llvm,convert-math-to-libm,convert-vector-to-llvm,"
    "finalize-memref-to-llvm{use-generic-functions},convert-to-llvm,reconcile-unrealized-casts"
)


def build(ir: str, entries: list[str], output: str) -> None:
    compile_module(parse(ir), entries, output)


def compile_module(module: Any, entries: list[str], output: str) -> None:
    buffers = {entry: _expose(module, entry) for entry in dict.fromkeys(entries)}
    module.operation.walk(_without_padding)
    run_passes(module, _TO_LLVM)
    heap, runtime = GuardedHeap(), Runtime()
    _require_defined(module, dict([*heap.symbols(), *runtime.symbols()]))
    engine = _engine(module, heap, runtime)
    try:
        engine.lookup(entries[0])  # so that code generation's faults show here
    except RuntimeError as error:  # the entry exists, so it is something that LLVM calls
        raise Broken(
            "the compiled code needs a function that this target's runtime does not have"
        ) from error
    Path(output).mkdir(exist_ok=True)
    Path(output, "llvm.mlir").write_text(str(module))
    Path(output, "buffers.json").write_text(json.dumps(buffers))


def _expose(module: Any, entry: str) -> dict[str, Any]:
    """Give a function a C interface, and return its argument types and result buffers."""
    symbols = mlir.SymbolTable(module.operation)
    if entry not in symbols:
        raise Broken(f"the program defines no function `{entry}`")
    function = symbols[entry]
    kind = mlir.TypeAttr(function.attributes["function_type"]).value
    if not isinstance(kind, mlir.FunctionType):
        raise Broken("mlir-cpu lowers to LLVM itself: stop the passes at loops over memrefs")
    for taken in kind.inputs:
        if "<" in str(taken):  # otherwise it is a scalar
            _shape_and_dtype(taken)  # raises unless it is a ranked memref
            _check_layout(taken)
    kind = _with_scalars_in_buffers(function, kind)
    function.attributes["llvm.emit_c_interface"] = mlir.UnitAttr.get(module.context)
    return {
        "takes": list(map(str, kind.inputs)),
        "gives": list(map(_shape_and_dtype, kind.results)),
    }


def _with_scalars_in_buffers(function: Any, kind: Any) -> Any:
    """Turn each scalar result into a rank-0 buffer, and return the function's new type.

    All results can then be read back in the same way.
    """
    scalars = [at for at, given in enumerate(kind.results) if "<" not in str(given)]
    results = list(kind.results)
    with function.context, function.location:
        for at in scalars:
            results[at] = mlir.MemRefType.get([], results[at])
        for block in function.regions[0].blocks:
            end = block.operations[len(block.operations) - 1]
            if end.operation.name != "func.return":
                continue
            for at in scalars:
                with mlir.InsertionPoint(end):
                    sizes = {"operandSegmentSizes": mlir.DenseI32ArrayAttr.get([0, 0])}
                    buffer = mlir.Operation.create("memref.alloc", [results[at]], [], sizes).result
                    mlir.Operation.create("memref.store", [], [end.operands[at], buffer])
                end.operands[at] = buffer
        kind = mlir.FunctionType.get(kind.inputs, results)
        function.attributes["function_type"] = mlir.TypeAttr.get(kind)
    return kind


def _without_padding(operation: Any) -> Any:
    """Drop an allocation's alignment where the heap provides it already.

    MLIR aligns by padding, which would lie between the buffer and its margin.
    """
    is_aligned = operation.name == "memref.alloc" and "alignment" in operation.attributes
    if is_aligned and operation.attributes["alignment"].value <= ALIGNMENT:
        del operation.attributes["alignment"]
    return mlir.WalkResult.ADVANCE


def _require_defined(module: Any, provided: Collection[str]) -> None:
    """Refuse a call of a function that nothing defines, which the JIT would blame on the entry."""
    process = ctypes.CDLL(None)
    text = module.operation.get_asm(large_elements_limit=16)
    for name in dict.fromkeys(re.findall(r"llvm\.call @([\w.$]+)", text)):
        declaration = mlir.SymbolTable(module.operation)[name]
        is_external = not declaration.regions[0].blocks and not name.startswith("llvm.")
        if is_external and name not in provided and not hasattr(process, name):
            raise Broken(f"the program calls `{name}`, which this target's runtime does not have")


def _engine(module: Any, heap: GuardedHeap, runtime: Runtime) -> Any:
    engine = ExecutionEngine(module)
    for name, address in (*heap.symbols(), *runtime.symbols()):
        engine.raw_register_runtime(name, ctypes.c_void_p(address))
    return engine


def _shape_and_dtype(kind: Any) -> tuple[list[int], str]:
    dtype = mlir_text.dtype_of(str(kind))
    if not isinstance(kind, mlir.MemRefType) or not dtype:
        raise Broken(f"mlir-cpu passes ranked memrefs, not {kind}: bufferize function boundaries")
    return list(kind.shape), dtype


def _check_layout(kind: Any) -> None:
    """Refuse a memref type that is not dense and row-major.

    The compiled code would use the strides of the type, whatever those of the input are.
    """
    strides, offset = kind.get_strides_and_offset()
    unknown = mlir.ShapedType.get_dynamic_stride_or_offset()
    dense = []
    for at in range(kind.rank):
        inner_sizes = kind.shape[at + 1 :]
        is_static = all(size >= 0 for size in inner_sizes)
        dense.append(math.prod(inner_sizes) if is_static else unknown)
    pairs = zip([offset, *strides], [0, *dense], strict=True)
    if 0 not in kind.shape and any(stated not in (unknown, true) for stated, true in pairs):
        raise Broken(f"mlir-cpu passes dense row-major buffers, which do not fit {kind}")


def execute(built: str, declared: str, calls: InvocationData, output: str) -> None:
    buffers = json.loads(Path(built, "buffers.json").read_text())
    heap, runtime = GuardedHeap(), Runtime()
    engine = _engine(parse(f"{built}/llvm.mlir"), heap, runtime)
    program = Path(declared).read_text(errors="replace")
    for call in Invocation.all_from(calls):
        types = mlir_text.declared_types(program, call.entry)
        result_types = types[1] if types else []
        outputs = _invoke(engine, heap, call, buffers[call.entry], result_types)
        tensors.save_all(call.folder(output), outputs)
        if runtime.printed:
            text = "".join(runtime.printed)
            runtime.printed.clear()
            print(text, end="")
            Path(call.folder(output), PRINTED).write_text(text)


def _invoke(
    engine: Any, heap: GuardedHeap, call: Invocation, buffers: dict[str, Any], gives: list[str]
) -> list[Array]:
    # The JIT checks nothing, and would read past a buffer's end.
    fit.check(buffers["takes"], folder=call.folder())
    stored = tensors.load_inputs(mapped=True, folder=call.folder())
    inputs = [heap.copy(x, f"input {at}") for at, x in enumerate(stored)]
    returned = np.zeros(sum(_descriptor_words(shape) for shape, _ in buffers["gives"]), np.int64)

    # Each argument's memory, and whether it is a descriptor. The results' descriptors come first.
    values: list[tuple[Array, bool]] = []
    if buffers["gives"]:
        values.append((returned, True))
    input_buffers = []
    for array, kind in zip(inputs, buffers["takes"], strict=True):
        if "<" in kind:
            input_buffers.append(array)
            values.append((_descriptor(array), True))
        else:
            values.append((array, False))

    # The JIT takes the address of each argument, and a buffer's argument is a descriptor's address.
    arguments = []
    for value, is_descriptor in values:
        address = ctypes.c_void_p(value.ctypes.data)
        arguments.append(ctypes.pointer(address) if is_descriptor else address)
    engine.invoke(call.entry, *arguments)
    heap.check()
    if not buffers["gives"]:  # the function works in place
        return input_buffers
    return _read_results(returned.tolist(), buffers["gives"], gives)


def _read_results(
    words: list[int], results: list[tuple[list[int], str]], declared: list[str]
) -> list[Array]:
    """Copy out each result, given the words of their descriptors laid end to end."""
    declared_dtypes = dict(enumerate(map(mlir_text.dtype_of, declared)))
    outputs = []
    for index, (shape, dtype) in enumerate(results):
        length = _descriptor_words(shape)
        descriptor, words = words[:length], words[length:]
        if declared_dtypes.get(index) == f"u{dtype}":  # lowering made it signless
            dtype = f"u{dtype}"
        outputs.append(viewed(descriptor, tensors.numpy_dtype(dtype)).copy())
    return outputs


def _descriptor_words(shape: list[int]) -> int:
    # A descriptor is two pointers, an offset, the sizes and the strides: all of them 64 bits.
    return 3 + 2 * len(shape)


def _descriptor(array: Array) -> Array:
    strides = [stride // array.itemsize for stride in array.strides]
    return np.array([array.ctypes.data, array.ctypes.data, 0, *array.shape, *strides], np.int64)
