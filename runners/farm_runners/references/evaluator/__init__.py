"""The farm's own evaluator of StableHLO and CHLO, in NumPy and SciPy.

`program` reads the IR, `machine` runs it, and `numbers` says how values are held and rounded. Each
other file has a family of operations, which it adds to the table in `rules` as it is imported.
"""

from typing import Any

import numpy as np

from farm_runners import tensors
from farm_runners.calls import fit
from farm_runners.calls.outputs import save_reference
from farm_runners.frameworks import stablehlo
from farm_runners.protocol.outcomes import Broken
from farm_runners.references.evaluator import (  # noqa: F401
    arithmetic,
    bitwise,
    contractions,
    control,
    indexing,
    linear_algebra,
    reductions,
    shapes,
    sharding,
    sorting,
    special,
)
from farm_runners.references.evaluator.machine import TRIALS, Trial
from farm_runners.references.evaluator.numbers import narrow, widen
from farm_runners.references.evaluator.program import Functions, refusal
from farm_runners.tensors import Array


def evaluate(program: str, entry: str, inputs: str, output: str) -> None:
    """Write the outputs of a program's function `entry`, for the tensors in the folder `inputs`."""
    module = stablehlo.parse(program)
    takes = Functions(module).signature(entry).inputs
    fit.check(list(map(str, takes)), signless=False, folder=inputs)
    save_reference(output, outputs_of(module, entry, list(tensors.load_inputs(folder=inputs))))


def outputs_of(module: Any, entry: str, inputs: list[Array]) -> list[Array]:
    """Evaluate a function of a module. Raises Broken if it has no one right answer.

    If it meets something that the specification leaves open, it is run again with other choices.
    So a division by zero that a `select` discards does no harm.
    """
    functions = Functions(module)
    first = Trial(functions, 0)
    outputs = _run(first, entry, inputs)
    if not first.open_points:
        return outputs
    for number in range(1, TRIALS):
        others = _run(Trial(functions, number), entry, inputs)
        for index, (output, other) in enumerate(zip(outputs, others, strict=True)):
            if not _agree(output, other):
                points = "; ".join(first.open_points)
                raise refusal(f"output {index} is left to the implementation: {points}")
    return outputs


def _run(trial: Trial, entry: str, inputs: list[Array]) -> list[Array]:
    body = trial.functions.body(entry)
    outputs = []
    with np.errstate(all="ignore"):
        values = trial.call(entry, [widen(x) for x in inputs])
        for value, kind in zip(values, body.result_types, strict=True):
            if not kind.is_tensor:
                raise Broken(f"`{entry}` returns a tuple or a token, and only tensors are compared")
            outputs.append(narrow(value, kind.dtype))
    return outputs


def _agree(first: Array, second: Array) -> bool:
    if first.shape != second.shape:
        return False
    if first.dtype not in (np.float64, np.complex128):
        return np.array_equal(first, second, equal_nan=True)
    # No narrower dtype has rounded away the evaluator's own errors, which move with the choices.
    scale = np.abs(first[np.isfinite(first)]).max(initial=0)
    return np.allclose(first, second, rtol=0, atol=1e-14 * scale, equal_nan=True)
