"""StableHLO's reference interpreter.

Its bindings can neither take nor give a complex tensor, so each crosses as its two parts.
"""

from typing import Any

import numpy as np
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import func
from jaxlib.mlir.dialects import stablehlo as ops

from farm_runners import tensors
from farm_runners.calls import fit
from farm_runners.calls.outputs import save_reference
from farm_runners.frameworks import stablehlo
from farm_runners.tensors import Array


def evaluate(program: str, entry: str, inputs: str, output: str) -> None:
    arrays = list(tensors.load_inputs(folder=inputs))
    module = stablehlo.load_for_inputs(program, entry, list(map(tensors.mlir_type, arrays)))
    takes = ir.SymbolTable(module.operation)["main"].type.inputs
    fit.check(list(map(str, takes)), signless=False, folder=inputs)
    save_reference(output, interpret(module, arrays))


def interpret(module: Any, inputs: list[Array]) -> list[Array]:
    with module.context, ir.Location.unknown():
        if "chlo." in str(module):
            stablehlo.run_passes(
                module, "func.func(chlo-legalize-to-stablehlo,shape-legalize-to-stablehlo)"
            )
        # It refuses the operations that are on their way out, such as `dot`.
        stablehlo.run_passes(
            module, "func.func(stablehlo-legalize-deprecated-ops{fail-on-unused=0})"
        )
        main = ir.SymbolTable(module.operation)["main"]
        arguments = [stablehlo.to_attribute(part) for x in inputs for part in _parts(x)]
        _wrap_in_parts(module, main, [argument.type for argument in arguments])
        parts = map(stablehlo.from_attribute, ops.eval_module(module, arguments))
        return [
            _joined(next(parts), next(parts)) if _is_complex(kind) else next(parts)
            for kind in main.type.results
        ]


def _wrap_in_parts(module: Any, main: Any, takes: list[Any]) -> None:
    stablehlo.rename(module, main, "main_wrapped")

    def wrapper(*given: Any) -> list[Any]:
        parts = iter(given)
        arguments = [
            ops.complex(next(parts), next(parts)) if _is_complex(kind) else next(parts)
            for kind in main.type.inputs
        ]
        return [
            part
            for x in func.CallOp(main, arguments).results
            for part in ((ops.real(x), ops.imag(x)) if _is_complex(x.type) else (x,))
        ]

    with ir.InsertionPoint(module.body):
        func.FuncOp.from_py_func(*takes, name="main")(wrapper)


def _is_complex(kind: Any) -> bool:
    return isinstance(getattr(kind, "element_type", None), ir.ComplexType)


def _parts(array: Array) -> tuple[Array, ...]:
    return (array.real, array.imag) if array.dtype.kind == "c" else (array,)


def _joined(real: Array, imag: Array) -> Array:
    # Not `real + 1j * imag`, which makes NaN of an infinity.
    return np.stack([real, imag], axis=-1).view(f"c{2 * real.itemsize}")[..., 0]
