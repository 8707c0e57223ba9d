"""Edits that make a torch function simpler. Executing the result shows whether it is valid."""

import ast
from collections.abc import Collection, Iterator
from functools import partial

from farm_runners.frameworks.torch_inputs import to_numpy
from farm_runners.generation import simplifying
from farm_runners.generation.simplifying import Edit
from farm_runners.generation.torch.program import TorchProgram
from farm_runners.numbers import DType

_LARGEST_DIM = 4  # a literal up to this may number a dimension, so it is not taken for a size
# Without these, right compilers could differ.
_NEEDED_KEYWORDS = ("stable", "eps")


def keep(program: TorchProgram, kept: Collection[int]) -> None:
    """Keep only some statements. What they took from the others becomes an input."""
    leaving = [name for at, name in enumerate(program.statements) if at not in kept]
    used_by_others = set(program.results)
    for name in leaving:
        used_by_others.update(program.operands_of(program.statements[name]))
    for name in leaving:
        del program.statements[name]
        program.inputs[name] = to_numpy(program.values[name].tensor.contiguous())
    program.results = [name for name in program.statements if name in used_by_others]


def edits_of(program: TorchProgram) -> Iterator[Edit]:
    """Yield every simplification, those that take out the most first."""
    results = program.results
    for name in results if len(results) > 1 else ():
        yield Edit(f"only {name}", partial(setattr, program, "results", [name]))
    for name in results if len(results) > 2 else ():
        others = [other for other in results if other != name]
        yield Edit(f"without {name}", partial(setattr, program, "results", others))
    dtypes = [to_numpy(value.tensor).dtype for value in program.values.values()]
    for old, new in simplifying.dtype_changes(dtypes):
        if new.name != "uint32":  # torch has few operations for it
            yield Edit(f"{old} to {new}", partial(_change_dtype, program, old, new), True)
    for name, expression in program.statements.items():
        for call in (node for node in ast.walk(expression) if isinstance(node, ast.Call)):
            for keyword in call.keywords:
                if keyword.arg not in _NEEDED_KEYWORDS:
                    yield Edit(
                        f"{name} without {keyword.arg}", partial(call.keywords.remove, keyword)
                    )
    tame = {name: simplifying.tamed(array) for name, array in program.inputs.items()}
    yield Edit("tame inputs", partial(setattr, program, "inputs", tame))
    for sizes in simplifying.size_changes(array.shape for array in program.inputs.values()):
        yield Edit(f"sizes {sizes}", partial(_resize, program, sizes))


def _nodes(program: TorchProgram) -> Iterator[ast.AST]:
    for expression in program.statements.values():
        yield from ast.walk(expression)


def _change_dtype(program: TorchProgram, old: DType, new: DType) -> None:
    for name, array in program.inputs.items():
        if array.dtype == old:
            program.inputs[name] = simplifying.converted(array, new)
    for node in _nodes(program):
        if isinstance(node, ast.Attribute) and node.attr == old.name:
            node.attr = new.name


def _resize(program: TorchProgram, sizes: dict[int, int]) -> None:
    for name, array in program.inputs.items():
        array = simplifying.resized(array, sizes)
        if array.dtype.name == "int64":  # it may hold indices, which must stay within any size
            array = array.clip(-1, 1) if (abs(array) > 1).any() and array.min() >= 0 else array
        program.inputs[name] = array
    for node in _nodes(program):
        if isinstance(node, ast.Constant) and type(node.value) is int and node.value > _LARGEST_DIM:
            node.value = sizes.get(node.value, node.value)
