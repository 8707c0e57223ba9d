"""A torch function of plain assignments, together with the value of each name in it."""

import ast
from dataclasses import dataclass
from typing import Any, Self

import torch

from farm_runners.frameworks.torch_inputs import to_torch
from farm_runners.generation.exactness import Undefined, require
from farm_runners.generation.torch import definedness
from farm_runners.tensors import Array

_IMPORTS = "import torch\nimport torch.nn.functional as F\n"


@dataclass(frozen=True)
class Computed:
    """A tensor that a name holds."""

    tensor: torch.Tensor
    is_exact: bool = True


class TorchProgram:
    """A function that is being written or edited, and is executed one statement at a time.

    A strict one accepts only what has a single right answer. Any other need only run.
    """

    def __init__(self, entry: str = "main", is_strict: bool = True) -> None:
        self.entry = entry
        self.is_strict = is_strict
        self.inputs: dict[str, Array] = {}
        self.statements: dict[str, ast.expr] = {}  # by the name that each assigns
        self.results: list[str] = []
        self.values: dict[str, Computed] = {}

    @classmethod
    def parsed(cls, text: str, entry: str, inputs: list[Array], is_strict: bool) -> Self:
        """Read a function that only assigns new names, and returns some of them."""
        *imports, function = ast.parse(text).body
        require([ast.unparse(each) in _IMPORTS.splitlines() for each in imports], "it has more")
        if not isinstance(function, ast.FunctionDef) or function.name != entry:
            raise Undefined("it is no plain function")
        names = [argument.arg for argument in function.args.args]
        require(len(names) == len(inputs) and not function.decorator_list, "it is not plain")
        program = cls(entry, is_strict)
        program.inputs = dict(zip(names, inputs, strict=True))
        *assignments, ending = function.body
        for statement in assignments:
            match statement:
                case ast.Assign([ast.Name(name)], value) if name not in [
                    *names,
                    *program.statements,
                ]:
                    program.statements[name] = value
                case _:
                    raise Undefined("a statement is no assignment to a new name")
        if not isinstance(ending, ast.Return) or not ending.value:
            raise Undefined("it returns nothing")
        returned = ending.value.elts if isinstance(ending.value, ast.Tuple) else [ending.value]
        for value in returned:
            if not isinstance(value, ast.Name):
                value = ast.Name(program.add(value))
            program.results.append(value.id)
        return program

    def add_input(self, array: Array) -> str:
        name = self._new_name("x")
        self.inputs[name] = array
        self.values[name] = Computed(to_torch(array.copy()))
        return name

    def add(self, expression: ast.expr) -> str:
        name = self._new_name("v")
        self.statements[name] = expression
        return name

    def _new_name(self, letter: str) -> str:
        taken = self.inputs.keys() | self.statements.keys()
        return next(name for n in range(len(taken) + 1) if (name := f"{letter}{n}") not in taken)

    def operands_of(self, expression: ast.expr) -> list[str]:
        names = (node.id for node in ast.walk(expression) if isinstance(node, ast.Name))
        return [n for n in dict.fromkeys(names) if n in self.inputs or n in self.statements]

    def execute(self, expression: ast.expr) -> Computed:
        operands = {name: self.values[name] for name in self.operands_of(expression)}
        tensors = {name: each.tensor for name, each in operands.items()}
        result = evaluated(expression, tensors)
        if not self.is_strict:
            return Computed(result)
        has_inexact = not all(each.is_exact for each in operands.values())
        rounds = definedness.check(
            names_called(expression),
            tensors,
            result,
            has_inexact,
            lambda others: evaluated(expression, others),
        )
        return Computed(result, not result.is_floating_point() or not (has_inexact or rounds))

    def execute_all(self) -> None:
        self.values = {name: Computed(to_torch(x.copy())) for name, x in self.inputs.items()}
        for name, expression in self.statements.items():
            self.values[name] = self.execute(expression)

    def prune(self) -> None:
        """Drop the statements and inputs that no result needs."""
        needed = set(self.results)
        for name, expression in reversed(self.statements.items()):
            if name in needed:
                needed.update(self.operands_of(expression))
        self.statements = {name: each for name, each in self.statements.items() if name in needed}
        self.inputs = {name: each for name, each in self.inputs.items() if name in needed}

    def text(self) -> str:
        lines = [f"{name} = {ast.unparse(each)}" for name, each in self.statements.items()]
        body = "".join(f"    {line}\n" for line in [*lines, f"return {', '.join(self.results)}"])
        imports = _IMPORTS if "F." in body else "import torch\n"
        return f"{imports}\ndef {self.entry}({', '.join(self.inputs)}):\n{body}"


def evaluated(expression: ast.expr, tensors: dict[str, torch.Tensor]) -> torch.Tensor:
    names: dict[str, Any] = {"torch": torch, "F": torch.nn.functional, **tensors}
    try:
        result = eval(ast.unparse(expression), names)
    except Exception as error:  # eager torch refuses operands that do not fit, in many ways
        raise Undefined(str(error)) from error
    if not isinstance(result, torch.Tensor):
        raise Undefined("it gives no tensor")
    return result


def names_called(expression: ast.expr) -> list[str]:
    """List the functions and methods that an expression calls, or `slice` if it only indexes."""
    calls = (node.func for node in ast.walk(expression) if isinstance(node, ast.Call))
    return [call.attr for call in calls if isinstance(call, ast.Attribute)] or ["slice"]
