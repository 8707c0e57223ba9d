"""What an operation's rule writes with: it finds operands that fit, and emits operations."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from jaxlib.mlir import ir

from farm_runners.frameworks.stablehlo import to_attribute, to_constant
from farm_runners.generation.dice import ANY, LEAST_UNKNOWN
from farm_runners.generation.exactness import MOST_ELEMENTS, Undefined, require
from farm_runners.generation.operands import Between, OperandChooser, Shaped
from farm_runners.generation.stablehlo.program import (
    StablehloProgram,
    Value,
    dtype_of,
    element_type,
    is_tensor,
    tensor_type,
    terminator_of,
    unknown_axes,
    verify,
)
from farm_runners.numbers import DType
from farm_runners.tensors import Array

RegionWriter = Callable[[Any], None]
Rule = Callable[["Builder"], object]

I32: DType = np.dtype(np.int32)
I64: DType = np.dtype(np.int64)
BOOL: DType = np.dtype(bool)

_TRIES = 12  # for each operation that is wanted


@dataclass(frozen=True)
class Operand(Shaped):
    value: Value


@dataclass(kw_only=True)
class Builder(OperandChooser[Operand]):
    """Writes one block. Each operation is executed as it is emitted, or raises Undefined."""

    program: StablehloProgram
    rules: list[Rule]
    block: Any
    depth: int = 0
    sees_inputs: bool = True  # a function's body does not, so it gets constants

    def values_of(self, x: Operand) -> Array:
        return np.asarray(self.program.held[x.value].array.real)

    def write(self, count: int) -> None:
        """Apply random rules, until `count` of them have given a defined result."""
        for _ in range(count * _TRIES):
            if count and self.attempt(self.dice.choice(self.rules)):
                count -= 1

    def attempt(self, rule: Rule) -> bool:
        """Apply a rule. What a failed one leaves in the block is unused, and is pruned later."""
        before = len(self.pool)
        try:
            rule(self)
        except Undefined:
            del self.pool[before:]
            return False
        return True

    def inside(self, block: Any, **changes: Any) -> "Builder":
        """Return a builder for a nested block, which must have its terminator already."""
        changes = {"pool": list(self.pool)} | changes
        return replace(self, block=block, depth=self.depth + 1, **changes)

    def operand(
        self, kinds: str = ANY, least_rank: int = 0, most_rank: int = 4, between: Between = None
    ) -> Operand:
        """Choose an earlier value of these kinds, or a new one."""
        if earlier := self.earlier(kinds, least_rank, most_rank, between):
            return earlier
        shape = self.dice.shape(least_rank, most_rank)
        return self.given(self.dice.values(shape, self.dice.dtype(kinds), between))

    def tensor(self, shape: Sequence[int], dtype: DType, between: Between = None) -> Operand:
        """Choose an operand of just this type: an earlier value, a broadcast or a new one."""
        shape = tuple(shape)
        require(math.prod(shape) <= MOST_ELEMENTS, "a tensor is too large")
        if earlier := self.earlier_of_type(shape, dtype, between):
            return earlier
        if shape and self.dice.chance(0.2):
            axes = self.dice.axes(len(shape))
            smaller = self.tensor([shape[axis] for axis in axes], dtype, between)
            return self.broadcast(smaller, shape, axes)
        return self.given(self.dice.values(shape, dtype, between))

    def like(self, x: Operand, between: Between = None) -> Operand:
        return self.tensor(x.shape, x.dtype, between)

    def given(self, array: Array) -> Operand:
        """Make a new input with these values, or sometimes a constant, which compilers fold."""
        unknown = self._unknown_axes(array.shape)
        is_constant = array.size <= 64 and not unknown and self.dice.chance(0.2)
        if is_constant or not self.sees_inputs:
            return self.constant(array)
        kind = tensor_type(array.shape, array.dtype, unknown)
        return self._operand_of(self.program.add_input(array, kind))

    def constant(self, values: Any, dtype: DType | None = None) -> Operand:
        op = to_constant(np.asarray(values, dtype))
        ir.InsertionPoint(terminator_of(self.block)).insert(op)
        self.program.execute(op)
        constant = self._operand_of(op.result)
        require(not self.has_unknown(constant.shape), "a constant has no unknown size")
        return constant

    def has_unknown(self, shape: Sequence[int]) -> bool:
        return bool(self._unknown_axes(shape))

    def sizes(self, shape: Sequence[int]) -> Operand:
        """Make a shape into a tensor. Its unknown sizes are read from other tensors."""
        if not self.has_unknown(shape):
            return self.constant(shape, I32)
        pieces = [self.emit("reshape", self._size(size), shape=(1,)) for size in shape]
        return self.emit("concatenate", *pieces, dimension=0)

    def _size(self, size: int) -> Operand:
        if size < LEAST_UNKNOWN:
            return self.constant(size, I32)
        having = [x for x in self.pool if size in x.shape]
        x = having[0] if having else self.given(self.dice.values((size,), I32))
        return self.emit("get_dimension_size", x, dtype=I32, dimension=x.shape.index(size))

    def broadcast(self, x: Operand, shape: Sequence[int], axes: list[int]) -> Operand:
        if self.has_unknown(shape):
            sizes = self.sizes(shape)
            return self.emit("dynamic_broadcast_in_dim", x, sizes, broadcast_dimensions=axes)
        return self.emit("broadcast_in_dim", x, shape=shape, broadcast_dimensions=axes)

    def iota(self, shape: Sequence[int], dtype: DType, axis: int) -> Operand:
        if self.has_unknown(shape):
            return self.emit("dynamic_iota", self.sizes(shape), dtype=dtype, iota_dimension=axis)
        return self.emit("iota", dtype=dtype, shape=shape, iota_dimension=axis)

    def emit(
        self,
        name: str,
        *operands: Operand,
        dtype: DType | None = None,
        shape: Sequence[int] | None = None,
        **attributes: Any,
    ) -> Operand:
        """Emit an operation with one result, which has its first operand's dtype by default.

        Its shape comes from executing it, so only an operation that declares one needs `shape`.
        """
        dtype = operands[0].dtype if dtype is None else dtype
        gives = dtype if shape is None else tensor_type(shape, dtype)
        result: Operand = self.emit_all(name, operands, [gives], **attributes)[0]
        return result

    def emit_all(
        self,
        name: str,
        /,
        operands: Sequence[Operand | Value],
        gives: Sequence[Any],
        regions: Sequence[RegionWriter] = (),
        **attributes: Any,
    ) -> list[Any]:
        """Emit an operation whose results have these dtypes, or these types of MLIR's.

        Each tensor among the results is returned as an Operand, and joins the pool.
        """
        op = ir.Operation.create(
            name if "." in name else f"stablehlo.{name}",
            [_result_type(each) for each in gives],
            [x.value if isinstance(x, Operand) else x for x in operands],
            {key: attribute(value) for key, value in attributes.items()},
            regions=len(regions),
            ip=ir.InsertionPoint(terminator_of(self.block)),
        )
        for write, region in zip(regions, op.regions, strict=True):
            write(region)
        self.program.execute(op)
        takes_unknown = any(unknown_axes(x.type) for x in op.operands) or "dynamic" in name
        results = []
        for result in op.results:
            if not is_tensor(result):
                results.append(result)
                continue
            x = self._operand_of(result)
            require(takes_unknown or not self.has_unknown(x.shape), "a known size is too large")
            result.set_type(tensor_type(x.shape, x.dtype, self._unknown_axes(x.shape)))
            results.append(x)
        verify(op)
        self.pool += [x for x in results if isinstance(x, Operand)]
        return results

    def _operand_of(self, value: Value) -> Operand:
        return Operand(self.program.held[value].array.shape, dtype_of(value), value)

    def _unknown_axes(self, shape: Sequence[int]) -> list[int]:
        if not self.dice.is_dynamic:
            return []
        return [axis for axis, size in enumerate(shape) if size >= LEAST_UNKNOWN]


def _result_type(given: Any) -> Any:
    if isinstance(given, np.dtype):
        return ir.UnrankedTensorType.get(element_type(given))
    return given


def attribute(value: Any) -> Any:
    """Convert a rule's argument to an attribute. A string is MLIR's own spelling of one."""
    if isinstance(value, bool):
        return ir.BoolAttr.get(value)
    if isinstance(value, int):
        return ir.Attribute.parse(f"{value} : i64")
    if isinstance(value, list | tuple):
        return ir.DenseI64ArrayAttr.get(list(value))
    if isinstance(value, np.ndarray):
        return to_attribute(value)
    if isinstance(value, str):
        return ir.Attribute.parse(value)
    return value


def record(name: str, **fields: list[int] | int) -> str:
    """Spell one of StableHLO's records of dimension numbers."""
    written = ", ".join(f"{key} = {value}" for key, value in fields.items() if value != [])
    return f"#stablehlo.{name}<{written}>"
