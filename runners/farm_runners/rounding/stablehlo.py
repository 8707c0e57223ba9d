"""Derives the bounds of a StableHLO program. The evaluator computes each operation."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from farm_runners import tensors
from farm_runners.frameworks import stablehlo
from farm_runners.protocol.invocations import Invocation, InvocationData
from farm_runners.protocol.outcomes import Broken
from farm_runners.references.evaluator.machine import Activation, Site, Trial
from farm_runners.references.evaluator.program import (
    CONSTANTS,
    Functions,
    IrBody,
    IrNode,
    ValueType,
)
from farm_runners.references.evaluator.rules import RULES
from farm_runners.rounding import bounds
from farm_runners.rounding.ensemble import Ensemble, Underivable
from farm_runners.rounding.models import Accuracy
from farm_runners.rounding.shaker import Shaker, require_small
from farm_runners.rounding.stablehlo_models import model_of
from farm_runners.tensors import Array

_CALLEES = {"func.call": "callee", "stablehlo.composite": "decomposition"}
# These only pass on whatever they are given, so the evaluator's own functions take ensembles.
_PASSING = (
    *("stablehlo.tuple", "stablehlo.get_tuple_element", "stablehlo.optimization_barrier"),
    *("stablehlo.after_all", "stablehlo.create_token"),
)


def derive(
    program: str, entry: str, seed: int, calls: InvocationData, accuracy: Accuracy, output: str
) -> None:
    def each_call() -> Iterator[tuple[str, bounds.Outputs]]:
        module = stablehlo.parse(program)
        for call in Invocation.all_from(calls):
            inputs = list(tensors.load_inputs(True, call.folder()))
            yield call.folder(output), outputs_of(module, call.entry, inputs, accuracy)

    bounds.save_all(output, each_call)


def outputs_of(module: Any, entry: str, inputs: list[Array], accuracy: Accuracy) -> bounds.Outputs:
    shaker = Shaker(accuracy)
    functions = Functions(module)
    try:
        body = functions.body(entry)
        _require_small(body.result_types)
        given = [shaker.given(np.asarray(array)) for array in inputs]
        values = _Lockstep(shaker, functions).run(body, given, {})
    except Broken as refusal:
        raise Underivable(refusal.outcome.signature) from None
    return [(value, kind.dtype) for value, kind in zip(values, body.result_types, strict=True)]


class _Lockstep:
    """Takes all the runs through a program together, along the path that the truth takes."""

    def __init__(self, shaker: Shaker, functions: Functions) -> None:
        self._shaker = shaker
        self._functions = functions
        self._unrounded = Trial(functions, 0, rounds_floats=False)

    def run(self, body: IrBody, arguments: Sequence[Any], outer: dict[int, Any]) -> list[Any]:
        values = {number: outer[number] for number in body.captures}
        values.update(zip(body.arguments, arguments, strict=True))
        for node in body.nodes:
            results = self._apply(node, [values[number] for number in node.operands], values)
            values.update(zip(node.results, results, strict=True))
            for number in node.last_uses:
                del values[number]
        return [values[number] for number in body.results]

    def _apply(self, node: IrNode, operands: list[Any], values: dict[int, Any]) -> list[Any]:
        if node.name in CONSTANTS:
            return [self._shaker.given(node.attribute("value"), node.result_types[0].dtype)]
        if node.name in _CALLEES:
            return self.run(self._functions.body(node.attribute(_CALLEES[node.name])), operands, {})
        if node.name == "sdy.named_computation":
            return self.run(node.bodies[0], operands, values)
        if node.name in ("stablehlo.if", "stablehlo.case"):
            return self._branch(node, operands[0], values)
        if node.name == "stablehlo.while":
            return self._loop(node, operands, values)
        if node.name in _PASSING:
            results = RULES[node.name].function(
                Site(node, Activation(self._unrounded, {})), *operands
            )
            return results if isinstance(results, list) else [results]
        return self._compute(node, operands, values)

    def _compute(self, node: IrNode, operands: list[Any], values: dict[int, Any]) -> list[Any]:
        if node.name != "stablehlo.broadcast_in_dim":  # that one takes no memory
            _require_small(node.result_types)
        captured = sorted(set[int]().union(*(body.captures for body in node.bodies)))

        def function(given: list[Array]) -> list[Array]:
            outer = dict(zip(captured, given[len(operands) :], strict=True))
            return Activation(self._unrounded, outer).apply(node, given[: len(operands)])

        model = model_of(node, [operand.truth for operand in operands], self._functions)
        dtypes = [kind.dtype for kind in node.result_types]
        return self._shaker.apply(model, function, operands + [values[n] for n in captured], dtypes)

    def _branch(self, node: IrNode, choice: Ensemble, values: dict[int, Any]) -> list[Any]:
        def taken(index: Array) -> IrBody:
            if node.name == "stablehlo.if":
                return node.bodies[0 if index else 1]
            return node.bodies[int(index) if 0 <= index < len(node.bodies) else -1]

        body = taken(choice.truth)
        strays = {}
        for run, index in choice.runs.items():
            if taken(index) is not body:
                strays[run] = self._alone(run, values).run(taken(index), [])
        return _with_strays(self.run(body, [], values), strays)

    def _loop(self, node: IrNode, state: list[Any], values: dict[int, Any]) -> list[Any]:
        condition, body = node.bodies
        strays: dict[str, list[Any]] = {}
        while True:
            (goes_on,) = self.run(condition, state, values)
            # An integer keeps only the runs that differ from its truth.
            for run in goes_on.runs.keys() - strays.keys():
                own = [_in_run(run, value) for value in state]
                if goes_on.runs[run]:
                    alone = self._alone(run, values)
                    own = alone.apply(node, self._alone(run, values).run(body, own))
                strays[run] = own
            if not goes_on.truth:
                return _with_strays(state, strays)
            state = self.run(body, state, values)

    def _alone(self, run: str, values: dict[int, Any]) -> Activation:
        """Return the means for one run to go on by itself, where it leaves the truth's path."""
        own = {number: _in_run(run, value) for number, value in values.items()}
        return Activation(Trial(self._functions, 0), own)


def _require_small(kinds: Sequence[ValueType]) -> None:
    for kind in kinds:
        require_small(math.prod(size or 1 for size in kind.shape or ()))


def _in_run(run: str, value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(_in_run(run, element) for element in value)
    return value.of(run) if isinstance(value, Ensemble) else value


def _with_strays(values: Sequence[Any], strays: dict[str, Any]) -> list[Any]:
    """Return values with what the runs that took another path have in their place."""
    joined = []
    for at, value in enumerate(values):
        theirs = {run: own[at] for run, own in strays.items()}
        if isinstance(value, tuple):
            value = tuple(_with_strays(value, theirs))
        elif isinstance(value, Ensemble):
            if any(other.shape != value.truth.shape for other in theirs.values()):
                raise Underivable("rounding may decide the shape of a tensor")
            value = Ensemble(value.truth, value.runs | theirs, value.roundings)
        joined.append(value)
    return joined
