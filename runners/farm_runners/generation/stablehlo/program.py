"""A StableHLO program together with the value of everything in it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxlib.mlir import ir

from farm_runners import tensors
from farm_runners.generation.exactness import Undefined, require
from farm_runners.generation.stablehlo.definedness import Definedness, short_name
from farm_runners.numbers import DType, narrow, widen
from farm_runners.protocol.dtypes import DTYPE_NAMES, MLIR_SPELLINGS
from farm_runners.protocol.outcomes import Broken
from farm_runners.references.evaluator import evaluation_of
from farm_runners.references.evaluator.machine import Activation, Trial
from farm_runners.references.evaluator.program import BodyReader, Functions
from farm_runners.tensors import Array

Value = Any  # MLIR's own
Op = Any

EMPTY = "func.func @main() {\n  return\n}"
# The evaluator reads the shape of these operations' results from their types.
_DECLARE_THEIR_SHAPES = ("broadcast_in_dim", "reshape", "iota", "constant")
# An edit can leave operands that do not fit, and NumPy then raises before MLIR is asked.
_MISFITS = (Broken, ValueError, IndexError, TypeError, ir.MLIRError)


@dataclass(frozen=True)
class Held:
    """What a value holds, in the evaluator's form."""

    array: Any
    is_exact: bool = True


class StablehloProgram:
    """A module that is being written or edited, and is executed one operation at a time.

    A strict one accepts only what has a single right answer. Any other need only be evaluable.
    """

    def __init__(self, text: str, entry: str, inputs: Sequence[Array], is_strict: bool) -> None:
        self.module = ir.Module.parse(text)
        self.entry = entry
        self.function = ir.SymbolTable(self.module.operation)[entry]
        self.block = self.function.regions[0].blocks[0]
        self.inputs = list(inputs)
        self.is_strict = is_strict
        self.held: dict[Value, Held] = {}

    @property
    def operations(self) -> list[Op]:
        """The entry function's own operations, but for its return."""
        return [op.operation for op in self.block.operations][:-1]

    def add_input(self, array: Array, kind: Any) -> Value:
        argument = self.block.add_argument(kind, ir.Location.unknown())
        self.inputs.append(array)
        self.held[argument] = Held(widen(array))
        return argument

    def array_of(self, value: Value) -> Array:
        """Return what a tensor holds, in its declared dtype."""
        return narrow(self.held[value].array, dtype_of(value))

    def execute(self, op: Op) -> None:
        """Compute an operation's results, and give their types the shapes that they have."""
        outer = values_used_by(op)
        declared = [result.type for result in op.results]
        if short_name(op.name) not in _DECLARE_THEIR_SHAPES:
            for result in filter(is_tensor, op.results):
                result.set_type(ir.UnrankedTensorType.get(result.type.element_type))
        watch = Definedness(self.is_strict)
        trial = Trial(Functions(self.module), 0, watch=watch)
        values = {number: self.held[value].array for number, value in enumerate(outer)}
        try:
            node = BodyReader(outer).node(op)
            with np.errstate(all="ignore"):
                arrays = Activation(trial, values).apply(node, [values[n] for n in node.operands])
        except _MISFITS as error:
            raise Undefined(str(error)) from error
        has_inexact_operand = not all(self.held[value].is_exact for value in outer)
        is_exact = not has_inexact_operand and not watch.rounds
        if self.is_strict:
            # Half of a Cholesky factor is open. `text` checks that no result depends on it.
            require(["cholesky" in point for point in trial.open_points], "a result is left open")
            may_decide_by_rounding = has_inexact_operand or (watch.rounds and watch.steps > 1)
            require(not (watch.decides and may_decide_by_rounding), "rounding would decide")
        for result, kind, array in zip(op.results, declared, arrays, strict=True):
            is_float = not is_tensor(result) or array.dtype.kind in "fc"
            if is_tensor(result):
                result.set_type(tensor_type(array.shape, dtype_of(result), unknown_axes(kind)))
            self.held[result] = Held(array, is_exact or not is_float)

    def execute_all(self) -> None:
        for argument, array in zip(self.block.arguments, self.inputs, strict=True):
            self.held[argument] = Held(widen(array))
        for op in self.operations:
            self.execute(op)

    def prune(self) -> None:
        """Erase the operations, inputs and functions that no result needs."""
        prune_block(self.block)
        for at in reversed(range(len(self.inputs))):
            if not has_uses(self.block.arguments[at]):
                self.block.erase_argument(at)
                del self.inputs[at]
        needed = set(map(callee_of, self.all_operations())) | {self.entry}
        for symbol in list(self.module.body.operations):
            if symbol.operation.name == "func.func" and name_of(symbol) not in needed:
                symbol.erase()

    def all_operations(self, function: Any = None) -> Iterator[Op]:
        """Yield the operations of the entry at any depth, and those of the functions it calls."""
        for op in nested_in(function or self.function):
            yield op
            if callee := callee_of(op):
                yield from self.all_operations(self.function_named(callee))

    def function_named(self, name: str) -> Any:
        return ir.SymbolTable(self.module.operation)[name]

    def text(self) -> str:
        """Return the program's text, once MLIR has verified it and it has been evaluated whole."""
        for name in ("arg_attrs", "res_attrs"):  # they would describe a signature that is gone
            if name in self.function.attributes:
                del self.function.attributes[name]
        declare_signature(self.function)
        require(len(terminator_of(self.block).operands) > 0, "it has no result")
        verify(self.module.operation)
        try:
            evaluation = evaluation_of(self.module, self.entry, self.inputs)
        except _MISFITS as error:
            raise Undefined(str(error)) from error
        require(not (self.is_strict and evaluation.remarks.open_points), "a result is left open")
        if len(self.module.operation.attributes):
            return str(self.module)
        return "".join(f"{op.get_asm(use_local_scope=True)}\n" for op in self.module.body)


def verify(op: Op) -> None:
    try:
        op.verify()
    except ir.MLIRError as error:
        raise Undefined(str(error)) from error


def is_tensor(value: Value) -> bool:
    return isinstance(value.type, ir.RankedTensorType | ir.UnrankedTensorType)


def dtype_of(value: Value) -> DType:
    return tensors.numpy_dtype(DTYPE_NAMES[str(value.type.element_type)])


def element_type(dtype: DType) -> Any:
    name = DTYPE_NAMES[dtype.name]
    return ir.Type.parse(MLIR_SPELLINGS.get(name, name))


def tensor_type(shape: Sequence[int], dtype: DType, unknown: Sequence[int] = ()) -> Any:
    dynamic = ir.ShapedType.get_dynamic_size()
    sizes = [dynamic if axis in unknown else size for axis, size in enumerate(shape)]
    return ir.RankedTensorType.get(sizes, element_type(dtype))


def unknown_axes(kind: Any) -> list[int]:
    if not isinstance(kind, ir.RankedTensorType):
        return []
    return [axis for axis, size in enumerate(kind.shape) if size < 0]


def has_uses(value: Value) -> bool:
    return any(True for _ in value.uses)


def blocks_of(op: Op) -> list[Any]:
    return [block for region in op.regions for block in region.blocks]


def nested_in(op: Op) -> Iterator[Op]:
    """Yield the operations in an operation's regions, at any depth."""
    for block in blocks_of(op):
        for inner in list(block.operations):
            yield inner.operation
            yield from nested_in(inner)


def values_used_by(op: Op) -> list[Value]:
    """List an operation's operands, and the values from outside that its regions use."""
    inner = list(nested_in(op))
    defined = {result for each in inner for result in each.results}
    for each in (op, *inner):
        defined.update(argument for block in blocks_of(each) for argument in block.arguments)
    used = (operand for each in (op, *inner) for operand in each.operands)
    return list(dict.fromkeys(value for value in used if value not in defined))


def callee_of(op: Op) -> str | None:
    for name in ("callee", "decomposition"):
        if name in op.attributes:
            return str(op.attributes[name].value)
    return None


def name_of(function: Any) -> str:
    return str(ir.SymbolTable.get_symbol_name(function).value)


def terminator_of(block: Any) -> Op:
    return block.operations[len(block.operations) - 1].operation


def set_results(block: Any, values: Sequence[Value]) -> None:
    """Make a block return these values."""
    old = terminator_of(block)
    ir.Operation.create(old.name, operands=list(values), ip=ir.InsertionPoint(old))
    old.erase()


def declare_signature(function: Any) -> None:
    """Set a function's type to what its body takes and returns."""
    (block,) = blocks_of(function)
    takes = [argument.type for argument in block.arguments]
    gives = [value.type for value in terminator_of(block).operands]
    function.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(takes, gives))


def prune_block(block: Any) -> None:
    for op in reversed(list(block.operations)[:-1]):
        if any(map(has_uses, op.results)):
            for inner in blocks_of(op):
                prune_block(inner)
        else:
            op.erase()
