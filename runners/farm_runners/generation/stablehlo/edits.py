"""Edits that make a StableHLO program simpler. Executing the result shows whether it is valid."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import Any

import numpy as np
from jaxlib.mlir import ir

from farm_runners.frameworks.stablehlo import from_constant, to_constant
from farm_runners.generation import simplifying
from farm_runners.generation.exactness import require
from farm_runners.generation.simplifying import Edit
from farm_runners.generation.stablehlo.builder import attribute
from farm_runners.generation.stablehlo.definedness import short_name
from farm_runners.generation.stablehlo.program import (
    Op,
    StablehloProgram,
    Value,
    blocks_of,
    callee_of,
    declare_signature,
    dtype_of,
    element_type,
    has_uses,
    is_tensor,
    nested_in,
    prune_block,
    set_results,
    tensor_type,
    terminator_of,
    unknown_axes,
    values_used_by,
)
from farm_runners.generation.stablehlo.rules import scalars
from farm_runners.generation.stablehlo.traits import (
    NEUTRAL,
    index_operands,
    is_scalar_constant,
    numbers_in,
)
from farm_runners.numbers import DType
from farm_runners.references.evaluator.program import CONSTANTS
from farm_runners.tensors import Array

# Their regions are ordinary code. A reduction's or a sort's obeys laws that an edit would break.
_CONTROL = ("while", "if", "case", "func")
_COMBINING = ("reduce", "reduce_window", "scatter")
_SIZE_ATTRIBUTES = ("limit_indices", "slice_sizes", "fft_length", "window_dimensions")


def removable(program: StablehloProgram) -> list[Op]:
    """List the operations that `keep` chooses among. A scalar constant stays while it is used."""
    return [op for op in program.operations if not is_scalar_constant(op)]


def keep(program: StablehloProgram, kept: Collection[int]) -> None:
    """Keep only some operations. What they took from the others becomes an input."""
    staying = [op for at, op in enumerate(removable(program)) if at in kept]
    leaving = [op for at, op in enumerate(removable(program)) if at not in kept]
    used_by_staying = {value for op in staying for value in values_used_by(op)}
    used_by_others = set(terminator_of(program.block).operands)
    used_by_others.update(value for op in leaving for value in values_used_by(op))
    outputs = [value for op in staying for value in op.results if value in used_by_others]
    set_results(program.block, list(filter(is_tensor, outputs)))
    for op in leaving:
        for value in op.results:
            if value in used_by_staying:
                require(is_tensor(value), "only a tensor can be an input")
                value.replace_all_uses_with(program.add_input(program.array_of(value), value.type))


def edits_of(program: StablehloProgram) -> Iterator[Edit]:
    """Yield every simplification, those that take out the most first."""
    yield from _result_edits(program)
    for name, op in _named(program):
        yield from _unwrappings(program, name, op)
    for name, op in _named(program):
        yield from _bypasses(program, name, op)
    yield from _type_edits(program)
    for name, op in _named(program):
        yield from _attribute_edits(name, op)
        indices = [program.held.get(op.operands[at]) for at in index_operands(op)]
        if all(indices) and any(held.array.any() for held in indices if held):
            yield Edit(f"{name} at index 0", partial(_zero_indices, program, op))
        if short_name(op.name) in _COMBINING and len(op.results) == 1:
            yield Edit(f"{name} as a sum", partial(_combine_by_sum, op), True)
    tame = [simplifying.tamed(array) for array in program.inputs]
    if any(new is not old for new, old in zip(tame, program.inputs, strict=True)):
        yield Edit("tame inputs", partial(setattr, program, "inputs", tame))
    for sizes in simplifying.size_changes(_shapes(program)):
        yield Edit(f"sizes {sizes}", partial(_resize, program, sizes))


def _named(program: StablehloProgram) -> Iterator[tuple[str, Op]]:
    """Yield the operations that may be edited, each under a name that most edits leave alone."""
    seen = Counter[str]()
    for op in program.all_operations():
        if short_name(op.parent.name) in _CONTROL and len(op.results):
            seen[op.name] += 1
            yield f"{op.name} #{seen[op.name]}", op


def _result_edits(program: StablehloProgram) -> Iterator[Edit]:
    names = {
        result: f"result {at} of {name}"
        for name, op in _named(program)
        for at, result in enumerate(op.results)
    }
    results = list(terminator_of(program.block).operands)
    for result in results if len(results) > 1 else ():
        name = names.get(result, "an input")
        yield Edit(f"only {name}", partial(set_results, program.block, [result]))
    for at, result in enumerate(results if len(results) > 2 else ()):
        name = names.get(result, "an input")
        others = results[:at] + results[at + 1 :]
        yield Edit(f"without {name}", partial(set_results, program.block, others))


def _unwrappings(program: StablehloProgram, name: str, op: Op) -> Iterator[Edit]:
    """Yield the edits that put a loop's body, a branch or a function in its caller's place."""
    kind = short_name(op.name)
    if callee := callee_of(op):
        yield Edit(f"inline {name}", partial(_inline, op, program.function_named(callee)), True)
    elif kind == "while":
        yield Edit(f"unwrap {name}", partial(_unwrap_keeping, program, op, blocks_of(op)[1]), True)
    elif kind in ("if", "case"):
        for at, block in enumerate(blocks_of(op)):
            yield Edit(
                f"unwrap branch {at} of {name}", partial(_unwrap_keeping, program, op, block), True
            )
    if kind in ("while", "if", "case"):
        for at, result in enumerate(op.results):
            if not has_uses(result):
                label = f"without value {at} of {len(op.results)} in {name}"
                yield Edit(label, partial(_drop_carried, op, at))


def _inline(call: Op, function: Any) -> None:
    copy = function.operation.clone(ip=False)
    _unwrap(call, blocks_of(copy)[0])


def _unwrap_keeping(program: StablehloProgram, op: Op, block: Any) -> None:
    """Unwrap a region, and return its unused results too, since the fault may lie behind one."""
    if op.parent == program.function.operation:
        unused = [result for result in op.results if is_tensor(result) and not has_uses(result)]
        set_results(program.block, [*terminator_of(program.block).operands, *unused])
    _unwrap(op, block)


def _unwrap(op: Op, block: Any) -> None:
    for argument, operand in zip(block.arguments, op.operands, strict=False):
        argument.replace_all_uses_with(operand)
    *inner, ending = block.operations
    for each in inner:
        each.move_before(op)
    for result, value in zip(op.results, ending.operands, strict=True):
        result.replace_all_uses_with(value)
    ending.erase()
    op.erase()


def _drop_carried(op: Op, at: int) -> None:
    """Rebuild a loop or a branch without one of its results."""

    def others(values: Any) -> list[Any]:
        return [value for place, value in enumerate(values) if place != at]

    is_loop = short_name(op.name) == "while"
    blocks = blocks_of(op)
    for block in blocks[1:] if is_loop else blocks:
        set_results(block, others(terminator_of(block).operands))
        prune_block(block)
    for block in blocks if is_loop else ():
        require(not has_uses(block.arguments[at]), "the loop needs it")
        block.erase_argument(at)
    smaller = ir.Operation.create(
        op.name,
        [result.type for result in others(op.results)],
        others(op.operands) if is_loop else list(op.operands),
        regions=len(blocks),
        ip=ir.InsertionPoint(op),
    )
    for block, region in zip(blocks, smaller.regions, strict=True):
        block.append_to(region)
    for old, new in zip(others(op.results), smaller.results, strict=True):
        old.replace_all_uses_with(new)
    op.erase()


def _bypasses(program: StablehloProgram, name: str, op: Op) -> Iterator[Edit]:
    """Yield the edits that replace an operation by a value from before it."""
    if len(op.results) > 1 or not is_tensor(op.result) or is_scalar_constant(op):
        return
    is_nested = op.parent != program.function.operation
    if is_nested:
        earlier = [*op.operands, *op.block.arguments]
        same_type = [value for value in earlier if value.type == op.result.type]
        if same_type:
            yield Edit(f"bypass {name}", partial(op.result.replace_all_uses_with, same_type[0]))
        else:
            yield Edit(f"bypass {name}", partial(_replace_by_input, program, op))
    elif op.result not in terminator_of(program.block).operands:
        for operand in op.operands:
            if operand.type == op.result.type:
                yield Edit(f"bypass {name}", partial(op.result.replace_all_uses_with, operand))
                break


def _replace_by_input(program: StablehloProgram, op: Op) -> None:
    require(op in list(nested_in(program.function)), "a function cannot see the inputs")
    require(not unknown_axes(op.result.type), "its shape is unknown")
    ones = np.ones(op.result.type.shape, dtype_of(op.result))
    op.result.replace_all_uses_with(program.add_input(ones, op.result.type))


def _type_edits(program: StablehloProgram) -> Iterator[Edit]:
    values = _tensors(program)
    if any(unknown_axes(value.type) for value in values):
        yield Edit("static shapes", partial(_make_static, program))
    for old, new in simplifying.dtype_changes(map(dtype_of, values)):
        yield Edit(f"{old} to {new}", partial(_change_dtype, program, old, new), True)


def _tensors(program: StablehloProgram) -> list[Value]:
    values: list[Value] = []
    for op in nested_in(program.module.operation):
        values += op.results
        values += (argument for block in blocks_of(op) for argument in block.arguments)
    return list(filter(is_tensor, values))


def _shapes(program: StablehloProgram) -> list[Any]:
    """List the shapes that the program states. All its others follow from these."""
    stating = ("broadcast_in_dim", "iota", "constant")
    made = [op for op in program.all_operations() if short_name(op.name) in stating]
    return [array.shape for array in program.inputs] + [op.result.type.shape for op in made]


def _make_static(program: StablehloProgram) -> None:
    for value in _tensors(program):
        if value in program.held:
            value.set_type(tensor_type(program.held[value].array.shape, dtype_of(value)))


def _change_dtype(program: StablehloProgram, old: DType, new: DType) -> None:
    def change(array: Array) -> Array:
        return simplifying.converted(array, new) if array.dtype == old else array

    def change_type(value: Value) -> Any:
        if dtype_of(value) != old:
            return value.type
        return ir.RankedTensorType.get(value.type.shape, element_type(new))

    _change_tensors(program, change, change_type)
    for op in program.all_operations():
        if "compare_type" in op.attributes and "TOTAL" not in str(op.attributes["compare_type"]):
            op.attributes["compare_type"] = attribute(
                scalars.compare_type(dtype_of(op.operands[0]))
            )


def _resize(program: StablehloProgram, sizes: dict[int, int]) -> None:
    def change_type(value: Value) -> Any:
        shape = [sizes.get(size, size) for size in value.type.shape]
        return ir.RankedTensorType.get(shape, value.type.element_type)

    _change_tensors(program, partial(simplifying.resized, sizes=sizes), change_type)
    for op in program.all_operations():
        for name in _SIZE_ATTRIBUTES:
            if name in op.attributes:
                changed = [sizes.get(size, size) for size in op.attributes[name]]
                op.attributes[name] = attribute(changed)
        if short_name(op.name) == "top_k":
            length = op.operands[0].type.shape[-1]
            if 0 <= length < op.attributes["k"].value:
                op.attributes["k"] = attribute(length)


def _change_tensors(
    program: StablehloProgram, change: Callable[[Array], Array], change_type: Callable[[Value], Any]
) -> None:
    """Change every input and constant, and the type of every tensor to suit."""
    program.inputs = [change(array) for array in program.inputs]
    constants = [op for op in nested_in(program.module.operation) if op.name in CONSTANTS]
    arrays = [change(from_constant(op.result)) for op in constants]
    for value in _tensors(program):
        value.set_type(change_type(value))
    for op, array in zip(constants, arrays, strict=True):
        changed = to_constant(array)
        ir.InsertionPoint(op).insert(changed)
        op.result.replace_all_uses_with(changed.result)
        op.erase()
    for op in nested_in(program.module.operation):
        if op.name == "func.func":
            declare_signature(op)
        elif short_name(op.name) == "tuple":
            op.result.set_type(ir.TupleType.get_tuple([value.type for value in op.operands]))


def _attribute_edits(name: str, op: Op) -> Iterator[Edit]:
    for key, (neutral, _) in NEUTRAL.items():
        if key not in op.attributes:
            continue
        numbers = numbers_in(op.attributes[key])
        plainer = {
            "neutral": np.full_like(numbers, neutral),
            "not negative": np.maximum(numbers, neutral),
            "not positive": np.minimum(numbers, neutral),
        }
        for how, changed in plainer.items():
            if (changed != numbers).any():
                change = partial(_set_numbers, op, key, changed.astype(numbers.dtype))
                yield Edit(f"{key} of {name} {how}", change)


def _zero_indices(program: StablehloProgram, op: Op) -> None:
    for at in index_operands(op):
        zeros = np.zeros_like(program.array_of(op.operands[at]))
        op.operands[at] = program.add_input(zeros, op.operands[at].type)


def _combine_by_sum(op: Op) -> None:
    """Make a reduction or a scatter add its elements, whatever it did with them."""
    (block,) = blocks_of(op)
    dtype = dtype_of(op.result)
    plain = "or" if dtype.kind == "b" else "add"
    names = [short_name(each.name) for each in block.operations]
    require(names != [plain, "return"], "it is a sum already")
    with ir.InsertionPoint(terminator_of(block)):
        total = scalars.apply(plain, *block.arguments)
    set_results(block, [total])
    if short_name(op.name) != "scatter":
        zero = to_constant(np.zeros((), dtype))
        ir.InsertionPoint(op).insert(zero)
        op.operands[1] = zero.result


def _set_numbers(op: Op, key: str, numbers: Array) -> None:
    if numbers.ndim == 1 and numbers.dtype == bool:
        op.attributes[key] = ir.DenseBoolArrayAttr.get(numbers.tolist())
    else:
        op.attributes[key] = attribute(numbers if numbers.ndim > 1 else numbers.tolist())
