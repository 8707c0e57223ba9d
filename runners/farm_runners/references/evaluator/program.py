"""Reads MLIR's functions into plain objects, once, so that a loop does not pay for the bindings."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import chlo
from jaxlib.mlir.dialects import stablehlo as ops

from farm_runners import tensors
from farm_runners.frameworks import stablehlo
from farm_runners.numbers import DType, widen
from farm_runners.protocol.dtypes import DTYPE_NAMES
from farm_runners.protocol.outcomes import Broken

CONSTANTS = ("stablehlo.constant", "chlo.constant", "arith.constant")

_RETURNS = ("func.return", "stablehlo.return", "sdy.return")
_ENUMS = (
    ops.ComparisonDirectionAttr,
    ops.ComparisonTypeAttr,
    ops.FftTypeAttr,
    ops.TransposeAttr,
    chlo.ComparisonDirectionAttr,
    chlo.ComparisonTypeAttr,
)
_RECORDS = (
    ops.ConvDimensionNumbers,
    ops.DotDimensionNumbers,
    ops.GatherDimensionNumbers,
    ops.ScatterDimensionNumbers,
)
_SCALARS = (ir.BoolAttr, ir.IntegerAttr, ir.FloatAttr, ir.StringAttr, ir.FlatSymbolRefAttr)


def refusal(problem: str) -> Broken:
    """Make the error for a program that the evaluator cannot judge."""
    return Broken(f"{problem}\nUse `reference: eager`, or another reference.")


class LackingType(Broken):
    """The program has a type that the evaluator does not hold, such as a quantised one."""

    def __init__(self, kind: str, owner: str) -> None:
        super().__init__(f"the evaluator lacks the type {kind}, which `{owner}` has")
        self.kind = kind


@dataclass(frozen=True, slots=True)
class ValueType:
    """A declared type. A dynamic dimension is None, and so is the shape of an unranked tensor."""

    dtype: DType
    shape: tuple[int | None, ...] | None
    is_tensor: bool = True  # if not, it is a tuple or a token

    @property
    def is_static(self) -> bool:
        return self.shape is not None and None not in self.shape

    def admits(self, shape: tuple[int, ...]) -> bool:
        if shape == self.shape or self.shape is None:
            return True
        if len(shape) != len(self.shape):
            return False
        return all(own in (None, size) for own, size in zip(self.shape, shape, strict=True))


@dataclass(eq=False, slots=True)
class IrNode:
    """An operation. Values are known by their numbers within the function."""

    name: str
    source: Any  # MLIR's own object
    operands: list[int]
    operand_types: list[ValueType]
    results: list[int]
    result_types: list[ValueType]
    bodies: list["IrBody"]
    is_dynamic: bool  # the shape of some operand is not static
    last_uses: list[int] = field(default_factory=list)  # values that no later operation needs
    attributes: dict[str, Any] = field(default_factory=dict)  # those that have been read so far

    def attribute(self, name: str) -> Any:
        """Return an attribute as a Python value, or None if the operation does not have it."""
        if name not in self.attributes:
            self.attributes[name] = self._read(name)
        return self.attributes[name]

    def _read(self, name: str) -> Any:
        if name not in self.source.attributes:
            return None
        try:
            if self.name in CONSTANTS:
                return widen(stablehlo.from_constant(self.source.results[0]))
            return _as_python(self.source.attributes[name])
        except (TypeError, ValueError, RuntimeError) as error:
            raise refusal(f"the evaluator cannot read `{name}` of `{self.name}`") from error


@dataclass(eq=False, slots=True)
class IrBody:
    """The one block of a function or of a region."""

    arguments: list[int]
    argument_types: list[ValueType]
    nodes: list[IrNode]
    results: list[int]
    result_types: list[ValueType]
    captures: set[int]  # the values of enclosing blocks that it uses


class Functions:
    """A module's functions. Each is read when it is first called."""

    def __init__(self, module: Any) -> None:
        self.module = module  # its operations live only as long as it does
        self.symbols = ir.SymbolTable(module.operation)
        self._bodies: dict[str, IrBody] = {}

    def signature(self, name: str) -> Any:
        return ir.TypeAttr(self._find(name).attributes["function_type"]).value

    def body(self, name: str) -> IrBody:
        if name not in self._bodies:
            self._bodies[name] = BodyReader().read(self._find(name).regions[0], f"@{name}")
        return self._bodies[name]

    def _find(self, name: str) -> Any:
        if name not in self.symbols or self.symbols[name].operation.name != "func.func":
            raise Broken(f"the program defines no function `{name}`")
        return self.symbols[name]


class BodyReader:
    """Reads one function or one operation, and numbers its values.

    `outer` are the values that it uses and does not define. They take the first numbers.
    """

    def __init__(self, outer: Sequence[Any] = ()) -> None:
        self._numbers: dict[Any, int] = {}
        self._types: list[ValueType] = []
        self._known_types: dict[Any, ValueType] = {}
        self._define(outer, "an operand")

    def read(self, region: Any, owner: str) -> IrBody:
        if len(region.blocks) != 1:
            raise refusal(f"the evaluator needs `{owner}` to have a body of one block")
        block = region.blocks[0]
        arguments = self._define(block.arguments, owner)
        nodes = [self.node(operation.operation) for operation in block.operations]
        if not nodes or nodes[-1].name not in _RETURNS:
            raise refusal(f"the evaluator lacks `{owner}`")
        end = nodes.pop()

        defined = set(arguments).union(*(node.results for node in nodes))
        needed = set(end.operands)
        for node in reversed(nodes):
            used = set(node.operands).union(*(body.captures for body in node.bodies))
            node.last_uses = list((used & defined) - needed)
            needed |= used
        takes = self._types_of(arguments)
        return IrBody(arguments, takes, nodes, end.operands, end.operand_types, needed - defined)

    def node(self, operation: Any) -> IrNode:
        name = operation.name
        operands = [self._numbers[value] for value in operation.operands]
        if name == "stablehlo.custom_call":
            attributes = operation.attributes
            name = f"@{attributes['call_target_name'].value}"
            if "indices_of_shape_operands" in attributes:
                # These only repeat the shapes of the results.
                shapes = _as_python(attributes["indices_of_shape_operands"])
                operands = [value for at, value in enumerate(operands) if at not in shapes]
        bodies = [self.read(region, name) for region in operation.regions]
        results = self._define(operation.results, name)
        takes, gives = self._types_of(operands), self._types_of(results)
        is_dynamic = not all(kind.is_static for kind in takes)
        return IrNode(name, operation, operands, takes, results, gives, bodies, is_dynamic)

    def _define(self, values: Any, owner: str) -> list[int]:
        numbers = []
        for value in values:
            kind = value.type
            if kind not in self._known_types:
                self._known_types[kind] = _value_type(kind, owner)
            self._numbers[value] = len(self._types)
            numbers.append(len(self._types))
            self._types.append(self._known_types[kind])
        return numbers

    def _types_of(self, numbers: list[int]) -> list[ValueType]:
        return [self._types[number] for number in numbers]


def _value_type(kind: Any, owner: str) -> ValueType:
    if isinstance(kind, ir.TupleType) or ops.TokenType.isinstance(kind):
        return ValueType(np.dtype(object), None, is_tensor=False)
    is_tensor = isinstance(kind, ir.RankedTensorType | ir.UnrankedTensorType)
    if not is_tensor or str(kind.element_type) not in DTYPE_NAMES:
        raise LackingType(str(kind), owner)
    dtype = tensors.numpy_dtype(DTYPE_NAMES[str(kind.element_type)])
    if not kind.has_rank:
        return ValueType(dtype, None)
    return ValueType(dtype, tuple(size if size >= 0 else None for size in kind.shape))


def _as_python(attribute: Any) -> Any:
    if isinstance(attribute, _SCALARS):
        return attribute.value
    if isinstance(attribute, ir.DenseI64ArrayAttr | ir.DenseBoolArrayAttr):
        return list(attribute)
    if isinstance(attribute, ir.DenseElementsAttr):
        return stablehlo.from_attribute(attribute).tolist()
    if isinstance(attribute, ir.ArrayAttr):
        return [_as_python(item) for item in attribute]
    if isinstance(attribute, ir.DictAttr):
        return {item.name: _as_python(item.attr) for item in attribute}
    for enum in _ENUMS:
        if enum.isinstance(attribute):
            return enum(attribute).value
    for record in _RECORDS:
        if record.isinstance(attribute):
            return record(attribute)
    return attribute
