"""StableHLO's reference interpreter.

Its bindings can neither take nor give a complex tensor, so each crosses as its two parts.
"""

from collections.abc import Callable, Iterator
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
    names = stablehlo.result_names(module, "main")
    save_reference(output, interpret(module, arrays), names)


def interpret(module: Any, inputs: list[Array]) -> list[Array]:
    with module.context, ir.Location.unknown():
        if "chlo." in str(module):
            stablehlo.run_passes(
                module, "func.func(chlo-legalize-to-stablehlo,shape-legalize-to-stablehlo)"
            )
        # The interpreter refuses deprecated operations, such as `dot`.
        stablehlo.run_passes(
            module, "func.func(stablehlo-legalize-deprecated-ops{fail-on-unused=0})"
        )
        main = ir.SymbolTable(module.operation)["main"]
        arguments = [stablehlo.to_attribute(part) for x in inputs for part in _parts(x)]
        _wrap_in_parts(module, main, [argument.type for argument in arguments])
        parts = map(stablehlo.from_attribute, ops.eval_module(module, arguments))
        return _join_complex(main.type.results, parts, _joined)


def _wrap_in_parts(module: Any, main: Any, takes: list[Any]) -> None:
    """Add a new `main` that calls the old one, with each complex tensor as two real ones."""
    stablehlo.rename(module, main, "main_wrapped")

    def wrapper(*given: Any) -> list[Any]:
        arguments = _join_complex(main.type.inputs, iter(given), ops.complex)
        results = []
        for result in func.CallOp(main, arguments).results:
            if _is_complex(result.type):
                results += [ops.real(result), ops.imag(result)]
            else:
                results.append(result)
        return results

    with ir.InsertionPoint(module.body):
        func.FuncOp.from_py_func(*takes, name="main")(wrapper)


def _join_complex(types: Any, parts: Iterator[Any], join: Callable[[Any, Any], Any]) -> list[Any]:
    """Take a value of each type from `parts`. A complex one is joined from the next two."""
    values = []
    for kind in types:
        if _is_complex(kind):
            real, imag = next(parts), next(parts)
            values.append(join(real, imag))
        else:
            values.append(next(parts))
    return values


def _is_complex(kind: Any) -> bool:
    return isinstance(getattr(kind, "element_type", None), ir.ComplexType)


def _parts(array: Array) -> tuple[Array, ...]:
    return (array.real, array.imag) if array.dtype.kind == "c" else (array,)


def _joined(real: Array, imag: Array) -> Array:
    # Not `real + 1j * imag`, which makes NaN of an infinity.
    return np.stack([real, imag], axis=-1).view(f"c{2 * real.itemsize}")[..., 0]
