"""The steps of `farm locate`, for any language that can trace, evaluate and write operations."""

import pickle
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from farm_runners import tensors
from farm_runners.graphs.errors import nudged, relative_error, rounding_of, typical
from farm_runners.protocol.graph import CUT, VALUES, Error, Graph
from farm_runners.tensors import Array

_TRACE = Path("trace.pickle")


@dataclass(frozen=True)
class Trace:
    """A program's graph, with the code from which any part of it can be written out."""

    graph: Graph
    code: list[Any]  # each operation, as its language writes it
    context: Any = None  # what else that language needs


class Values(dict[str, Any]):
    """A graph's values by name. One that has not been set is the reference's."""

    def __init__(self, trace: Trace, evaluate: "Evaluate") -> None:
        self._trace = trace
        self._evaluate = evaluate

    @cached_property
    def files(self) -> dict[str, str]:
        return self._trace.graph.files()

    def stored(self, name: str) -> Array:
        return np.array(tensors.load(self.files[name]))

    def __missing__(self, name: str) -> Any:
        if Path(self.files[name]).exists():
            return self.stored(name)
        operations = self._trace.graph.operations
        at = next(at for at, operation in enumerate(operations) if name in operation.results)
        return self.results_of(at)[name]

    def results_of(self, at: int, change: Callable[[Any], Any] = lambda x: x) -> dict[str, Any]:
        """Evaluate one operation, with `change` applied to each of its operands."""
        operation = self._trace.graph.operations[at]
        operands = {name: change(self[name]) for name in operation.operands}
        return dict(zip(operation.results, self._evaluate(self._trace, at, operands), strict=True))

    def save(self, name: str, value: Any) -> None:
        if isinstance(value, np.ndarray | np.generic):
            tensors.save(self.files[name], value)


Evaluate = Callable[[Trace, int, dict[str, Any]], list[Any]]
# Given the operations, the inputs and the outputs, it writes a program in the folder CUT.
Write = Callable[[Trace, list[int], list[str], list[str], Values], None]


@dataclass(frozen=True)
class Steps:
    """The steps of `farm locate`, built on one language's functions."""

    traced: Callable[..., Trace]
    evaluate: Evaluate
    write: Write

    def trace(self, **source: Any) -> dict[str, Any]:
        """List the program's operations, and save what each gives when it is run by itself."""
        trace = self.traced(**source)
        values = Values(trace, self.evaluate)
        operations = trace.graph.operations
        Path(VALUES).mkdir(exist_ok=True)
        for name, array in zip(trace.graph.inputs, tensors.load_inputs(), strict=True):
            values.save(name, array)
        for at, operation in enumerate(operations):
            for name, value in values.results_of(at).items():
                values.save(name, value)
                if not isinstance(value, np.ndarray | np.generic):
                    operations[at] = replace(operation, is_helper=True)
        _TRACE.write_bytes(pickle.dumps(trace))
        return asdict(trace.graph)

    def cut(self, operations: list[int], inputs: list[str], outputs: list[str]) -> None:
        trace = pickle.loads(_TRACE.read_bytes())
        Path(CUT).mkdir(exist_ok=True)
        self.write(trace, operations, inputs, outputs, Values(trace, self.evaluate))

    def measure(self, exposed: list[str], actual: str, operations: list[int]) -> dict[str, Any]:
        """Return the error of each `exposed` value of a compiled program.

        The reference redoes `operations` from the compiled values before them, which separates
        the error that each one adds from the error in its operands.
        """
        trace = pickle.loads(_TRACE.read_bytes())
        values = Values(trace, self.evaluate)
        compiled = dict(zip(exposed, map(tensors.load, tensors.paths(actual)), strict=False))
        errors = {x: Error(relative_error(got, values.stored(x))) for x, got in compiled.items()}
        usable = {x: got for x, got in compiled.items() if _alike(got, values.stored(x))}
        values.update(usable)
        for at in operations:
            for name, own in values.results_of(at).items():
                if name in compiled:
                    errors[name] = self._error(values, at, name, compiled[name], own, errors[name])
                values[name] = usable.get(name, own)
        return {name: asdict(error) for name, error in errors.items()}

    def _error(
        self, values: Values, at: int, name: str, got: Array, own: Array, error: Error
    ) -> Error:
        arisen = relative_error(got, own)
        rounding = rounding_of(own)
        if arisen > rounding:  # a sum that nearly cancels is moved far by its operands' last bits
            moved = relative_error(values.results_of(at, nudged)[name], own)
            if np.isfinite(moved):
                rounding += 4 * moved
        return replace(error, own=arisen, rounding=rounding, scale=typical(own))


def _alike(one: Array, other: Array) -> bool:
    return (one.shape, one.dtype) == (other.shape, other.dtype)
