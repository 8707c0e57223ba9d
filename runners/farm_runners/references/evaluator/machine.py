"""Runs the bodies of functions and regions, one operation at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import ml_dtypes
import numpy as np

from farm_runners.numbers import DType, carrier, round_to
from farm_runners.protocol.outcomes import Broken
from farm_runners.references.evaluator import fallback
from farm_runners.references.evaluator.program import Functions, IrBody, IrNode, refusal
from farm_runners.references.evaluator.rules import RULES, Semantics
from farm_runners.tensors import Array

TRIALS = 3  # the number of ways in which each open point is decided


@dataclass(frozen=True)
class Shard:
    """One device's run of a manual computation."""

    device: int
    # Waits for every device to reach the same operation, and returns what each of them gave.
    exchange: Callable[[IrNode, Any], dict[int, Any]]


@dataclass(frozen=True)
class Trial:
    """One run of a program. Its number decides whatever the specification leaves open."""

    functions: Functions
    number: int
    # Those met so far, in order, each with whether it is a permutation.
    open_points: dict[str, bool] = field(default_factory=dict)
    shard: Shard | None = None
    rounds_floats: bool = True  # if not, every float keeps the precision of f64
    fallbacks: dict[str, None] = field(default_factory=dict)  # the operations that XLA has run
    # Is shown each operation at any depth, with its operands and its results before rounding.
    watch: Callable[["Site", list[Any], list[Any]], None] | None = None

    def call(self, name: str, arguments: Sequence[Any]) -> list[Any]:
        return Activation(self, {}).run(self.functions.body(name), arguments)


@dataclass(frozen=True, slots=True)
class Activation:
    """The values of one call of a function."""

    trial: Trial
    values: dict[int, Any]
    is_lifted: bool = False  # whole arrays stand where the IR declares scalars

    def run(self, body: IrBody, arguments: Sequence[Any]) -> list[Any]:
        values = self.values
        values.update(zip(body.arguments, arguments, strict=True))
        for node in body.nodes:
            results = self.apply(node, [values[number] for number in node.operands])
            values.update(zip(node.results, results, strict=True))
            for number in node.last_uses:
                del values[number]
        return [values[number] for number in body.results]

    def apply(self, node: IrNode, operands: list[Any]) -> list[Any]:
        rule = RULES.get(node.name)
        if not rule:
            return Site(node, self).fall_back(operands)
        if rule.is_elementwise and node.is_dynamic:
            _check_same_shapes(node, operands)
        site = Site(node, self)
        results = rule.function(site, *operands)
        if not isinstance(results, list):
            results = [results]
        if self.trial.watch:
            self.trial.watch(site, operands, results)
        return self._finish(node, rule, results)

    def _finish(self, node: IrNode, rule: Semantics, results: list[Any]) -> list[Any]:
        """Round an operation's results, and hold them to their declared shapes."""
        finished = []
        for value, kind in zip(results, node.result_types, strict=True):
            if kind.is_tensor:
                value = np.asarray(value)
                if rule.rounds:  # the one place where results are rounded
                    value = round_to(value, self._precision_of(kind.dtype))
                if not self.is_lifted and not kind.admits(value.shape):
                    raise Broken(f"`{node.name}` gives the shape {value.shape}, not {kind.shape}")
            finished.append(value)
        return finished

    def _precision_of(self, dtype: DType) -> DType:
        if self.trial.rounds_floats or carrier(dtype).kind not in "fc":
            return dtype
        return carrier(dtype)


@dataclass(slots=True)
class Site:
    """An operation as it is being evaluated. `site[name]` is one of its attributes."""

    node: IrNode
    activation: Activation

    def __getitem__(self, name: str) -> Any:
        value = self.node.attribute(name)
        if value is None:
            raise self.refuse(f"it has no `{name}`")
        return value

    def get(self, name: str, default: Any = None) -> Any:
        value = self.node.attribute(name)
        return default if value is None else value

    @property
    def dtype(self) -> DType:
        """The declared dtype of the first result."""
        return self.node.result_types[0].dtype

    @property
    def operand_dtype(self) -> DType:
        """The declared dtype of the first operand."""
        return self.node.operand_types[0].dtype

    @property
    def shape(self) -> tuple[int, ...]:
        """The declared shape of the first result, which must be static."""
        kind = self.node.result_types[0]
        if not kind.is_static:
            raise self.refuse("its result has no static shape")
        return cast(tuple[int, ...], kind.shape)

    @property
    def bodies(self) -> list[IrBody]:
        return self.node.bodies

    def function(self, name: str) -> IrBody:
        return self.activation.trial.functions.body(name)

    def run(self, body: IrBody, arguments: Sequence[Any]) -> list[Any]:
        """Run one of the operation's regions, or a function."""
        return self._enter(body, self.activation.is_lifted).run(body, arguments)

    def map(self, body: IrBody, arrays: Sequence[Array]) -> list[Array]:
        """Apply a body that takes and gives scalars to each element of some arrays."""
        shape = np.broadcast_shapes(*(array.shape for array in arrays))
        if self._is_elementwise(body):
            results = self._enter(body, is_lifted=True).run(body, arrays)
            return [np.broadcast_to(result, shape) for result in results]
        arrays = np.broadcast_arrays(*arrays)
        results = [np.empty(shape, carrier(kind.dtype)) for kind in body.result_types]
        for index in np.ndindex(shape):
            scalars = self.run(body, [np.asarray(array[index]) for array in arrays])
            for result, scalar in zip(results, scalars, strict=True):
                result[index] = scalar
        return results

    def choose(self, what: str, is_permutation: bool = False) -> int:
        """Note that the specification leaves `what` open, and return which way to decide it.

        The caller should decide differently for each number below TRIALS.
        """
        trial = self.activation.trial
        trial.open_points[f"`{self.node.name}` leaves open {what}"] = is_permutation
        return trial.number

    def leave_open(self, where: Any, value: Array, what: str, result: int = 0) -> Array:
        """Put an arbitrary number in those elements of a result that have no one right value."""
        if not np.any(where):
            return value
        dtype = self.node.result_types[result].dtype
        candidates = [0, np.nan, 1]
        if carrier(dtype).kind in "iu":
            limits = ml_dtypes.iinfo(dtype)
            candidates = [1, limits.min, limits.max]
        return np.where(where, np.array(candidates[self.choose(what)], carrier(dtype)), value)

    def fall_back(self, operands: Sequence[Any]) -> list[Array]:
        """Have XLA run this one operation, which the evaluator lacks."""
        if self.activation.trial.shard or not fallback.can_run(self.node):
            raise refusal(f"the evaluator lacks `{self.node.name}`")
        self.activation.trial.fallbacks[self.node.name] = None
        return fallback.run(self.activation.trial.functions, self.node, operands)

    def refuse(self, why: str) -> Broken:
        return refusal(f"the evaluator cannot judge `{self.node.name}`: {why}")

    def _enter(self, body: IrBody, is_lifted: bool) -> Activation:
        outer = self.activation
        captured = {number: outer.values[number] for number in body.captures}
        return Activation(outer.trial, captured, is_lifted)

    def _is_elementwise(self, body: IrBody) -> bool:
        for node in body.nodes:
            if any(kind.shape != () for kind in (*node.operand_types, *node.result_types)):
                return False
            if node.name == "func.call":
                if not self._is_elementwise(self.function(node.attribute("callee"))):
                    return False
            elif node.name not in RULES or not RULES[node.name].is_elementwise:
                return False
        return True


def _check_same_shapes(node: IrNode, operands: list[Array]) -> None:
    """Refuse dynamic dimensions that differ, which NumPy might broadcast in silence."""
    shapes = {operand.shape for operand in operands if operand.ndim}
    if len(shapes) > 1:
        raise Broken(f"the operands of `{node.name}` differ in shape: {sorted(shapes)}")
