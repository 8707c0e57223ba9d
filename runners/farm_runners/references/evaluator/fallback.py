"""Runs one operation by itself on XLA, as eager JAX would, where the evaluator lacks it."""

from collections.abc import Sequence
from functools import cache
from typing import Any, cast

import numpy as np
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import func

from farm_runners.frameworks import stablehlo, xla_client
from farm_runners.numbers import narrow, widen
from farm_runners.references.evaluator.program import Functions, IrNode, refusal
from farm_runners.tensors import Array

# Any other custom call may be to a function that only the program's own process has.
_RUNS_ALONE = ("stablehlo.", "chlo.", "@lapack_", "@mhlo.", "@ApproxTopK")
_NEEDS_OTHERS = ("infeed", "outfeed", "send", "recv", "replica_id", "collective_broadcast")


def can_run(node: IrNode) -> bool:
    if not node.name.startswith(_RUNS_ALONE) or node.name.endswith(_NEEDS_OTHERS):
        return False
    is_static = all(kind.is_static for kind in (*node.operand_types, *node.result_types))
    return is_static and not any(body.captures for body in node.bodies)


def run(functions: Functions, node: IrNode, operands: Sequence[Array]) -> list[Array]:
    if node.name.startswith("@lapack_") and not any(operand.size for operand in operands):
        # Its results are empty but for a status of 0, and XLA may fail to size a workspace for it.
        return [
            widen(np.zeros(cast(tuple[int, ...], kind.shape), kind.dtype))
            for kind in node.result_types
        ]
    inputs = [narrow(x, kind.dtype) for x, kind in zip(operands, node.operand_types, strict=True)]
    return [widen(result) for result in xla_client.run_on_cpu(_compiled(functions, node), inputs)]


@cache
def _compiled(functions: Functions, node: IrNode) -> Any:
    """Compile a module whose `main` is the operation. It keeps the functions that this may call."""
    context = functions.module.context
    with context, ir.Location.unknown():
        module = ir.Module.create()
        with ir.InsertionPoint(module.body):
            for symbol in functions.module.body.operations:
                if ir.SymbolTable.get_symbol_name(symbol).value != "main":
                    symbol.operation.clone().attributes["sym_visibility"] = ir.StringAttr.get(
                        "private"
                    )

            def main(*given: Any) -> list[Any]:
                alone = node.source.clone()
                for at, value in enumerate(given):
                    alone.operands[at] = value
                return list(alone.results)

            func.FuncOp.from_py_func(*(operand.type for operand in node.source.operands))(main)
        stablehlo.run_passes(module, "symbol-dce")
    try:
        return xla_client.compile_for_cpu(module)
    except RuntimeError as error:
        raise refusal(f"the evaluator lacks `{node.name}`, and XLA cannot run it either") from error
