"""The farm's own evaluator of StableHLO and CHLO, in NumPy and SciPy.

`program` reads the IR, `machine` runs it, and `fallback` has XLA run an operation that it lacks.
Each other file has a family of operations, which it adds to the table in `rules` on import.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from farm_runners import tensors
from farm_runners.calls import fit
from farm_runners.calls.outputs import Remarks, save_reference, save_remarks
from farm_runners.frameworks import stablehlo
from farm_runners.numbers import narrow, widen
from farm_runners.protocol.outcomes import Broken
from farm_runners.references import interpreter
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
from farm_runners.references.evaluator.program import Functions, LackingType
from farm_runners.tensors import Array


@dataclass(frozen=True)
class Evaluation:
    """The outputs of a function."""

    outputs: list[Array]
    open_elements: list[Array]  # for each output, those that are left to the implementation
    remarks: Remarks


def evaluate(program: str, entry: str, inputs: str, output: str) -> None:
    """Write the outputs of a program's function `entry`, for the tensors in the folder `inputs`."""
    module = stablehlo.parse(program)
    takes = Functions(module).signature(entry).inputs
    fit.check(list(map(str, takes)), signless=False, folder=inputs)
    try:
        evaluation = evaluation_of(module, entry, list(tensors.load_inputs(folder=inputs)))
    except LackingType as lack:
        interpreter.evaluate(program, entry, inputs, output)
        save_remarks(output, Remarks(fallbacks=[f"the whole program, for its {lack.kind}"]), [])
        return
    save_reference(output, evaluation.outputs, stablehlo.result_names(module, entry))
    save_remarks(output, evaluation.remarks, evaluation.open_elements)


def evaluation_of(module: Any, entry: str, inputs: list[Array]) -> Evaluation:
    """Evaluate a function of a module.

    If it meets something that the specification leaves open, it is run again with other choices.
    So a division by zero that a `select` discards does no harm.
    """
    functions = Functions(module)
    first = Trial(functions, 0)
    outputs = _run(first, entry, inputs)
    masks = [np.zeros(output.shape, bool) for output in outputs]
    for number in range(1, TRIALS if first.open_points else 0):
        others = _run(Trial(functions, number), entry, inputs)
        for at, (output, other) in enumerate(zip(outputs, others, strict=True)):
            masks[at] |= _differing(output, other)
    if any(first.open_points.values()):
        # An element that a few orders happen to leave in its place may be moved by another.
        masks = [np.full(mask.shape, mask.any()) for mask in masks]
    open_points = list(first.open_points) if any(map(np.any, masks)) else []
    return Evaluation(outputs, masks, Remarks(open_points, list(first.fallbacks)))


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


def _differing(first: Array, second: Array) -> Array:
    if first.shape != second.shape:
        return np.ones(first.shape, bool)
    first, second, dtype = widen(first), widen(second), first.dtype
    if first.dtype.kind not in "fc":
        return np.asarray(first != second)
    slack = 0.0
    if dtype == first.dtype:
        # No narrower dtype has rounded away the evaluator's own errors, which move with choices.
        slack = 1e-14 * np.abs(first[np.isfinite(first)]).max(initial=0)
    return np.asarray(~np.isclose(first, second, rtol=0, atol=slack, equal_nan=True))
