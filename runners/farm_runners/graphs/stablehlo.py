"""A StableHLO or JAX program as the operations of its `main`, with its calls inlined."""

import io
import re
from pathlib import Path
from typing import Any

import numpy as np
from jaxlib.mlir import ir

from farm_runners.backends import xla
from farm_runners.frameworks import stablehlo
from farm_runners.frontends import jax as jax_frontend
from farm_runners.graphs.steps import Steps, Trace, Values
from farm_runners.protocol.actions import SOURCE
from farm_runners.protocol.graph import CUT, Graph, Operation
from farm_runners.references.interpreter import interpret

_VALUE = re.compile(r"%[\w.$-]+(?:#\d+)?")
_PLACE = re.compile(r'"([^"]*)":(\d+):\d+')
_MOST_INTERPRETED = 20_000  # elements, past which an operation is left to XLA


def _traced(program: str, entry: str, seed: int, dynamic: list[list[int]], **options: Any) -> Trace:
    if (text := program).endswith(".py"):
        Path(text := "traced.mlir").write_text(
            jax_frontend.located(program, entry, seed, **options)
        )
    module = stablehlo.load_for_inputs(text, entry if text == program else "main")
    main = ir.SymbolTable(module.operation)["main"]
    with module.context:
        _inline_calls(module, main.regions[0].blocks[0])
    block, state = main.regions[0].blocks[0], ir.AsmState(main)
    *body, ending = block.operations
    values = [*block.arguments, *(result for each in body for result in each.results)]
    types = {value.get_name(state): str(value.type) for value in values}
    operations, code = [], []
    for each in body:
        each.print(state, file=(printed := io.StringIO()))
        code.append(printed.getvalue().strip())
        results = [result.get_name(state) for result in each.results]
        is_constant = each.operation.name == "stablehlo.constant"
        used = [] if is_constant else _VALUE.findall(code[-1].partition(" = ")[2])
        operands = [name for name in dict.fromkeys(used) if name in types]
        place, scope = _place(str(each.location), program), _scope(str(each.location))
        operations.append(
            Operation(each.operation.name, operands, results, place, scope, is_constant)
        )
    inputs, outputs = ([x.get_name(state) for x in xs] for xs in (block.arguments, ending.operands))
    others = {
        f"@{each.attributes['sym_name'].value}": str(each)
        for each in module.body.operations
        if each != main
    }
    return Trace(Graph(inputs, operations, outputs), code, (types, others))


def _inline_calls(module: Any, block: Any) -> None:
    """jaxlib's MLIR has the inliner's pass, but not what lets that touch `func.call`."""
    while calls := [each for each in block.operations if each.operation.name == "func.call"]:
        for call in calls:
            callee = ir.SymbolTable(module.operation)[call.callee.value].operation.clone(False)
            inner = callee.regions[0].blocks[0]
            for argument, operand in zip(inner.arguments, call.operands, strict=True):
                argument.replace_all_uses_with(operand)
            *body, ending = inner.operations
            for each in body:
                each.move_before(call)
                each.operation.location = ir.Location.callsite(each.location, [call.location])
            for result, returned in zip(call.results, ending.operands, strict=True):
                result.replace_all_uses_with(returned)
            call.erase()
            callee.erase()


def _place(location: str, program: str) -> list[str]:
    places = [(program if file == "-" else file, n) for file, n in _PLACE.findall(location)]
    inside = f"{Path(SOURCE).absolute()}/"
    spelt = [f"{file.replace(inside, f'{SOURCE}/')}:{line}" for file, line in places]
    return [place for place in spelt if place.startswith(f"{SOURCE}/")][:1] or spelt[:1]


def _scope(location: str) -> str:
    """JAX's name stack, which has a Flax model's modules in it."""
    found = re.search(r'"jit\(main\)/([^"]*)/[^"/]*"', location)
    return found[1] if found else ""


def _text(trace: Trace, operations: list[int], inputs: list[str], outputs: list[str]) -> str:
    types, others = trace.context
    takes = ", ".join(f"{name}: {types[name]}" for name in inputs)
    gives = ", ".join(types[name] for name in outputs)
    lines = [
        f"func.func @main({takes}) -> ({gives}) {{",
        *(f"  {trace.code[at]}" for at in operations),
        f"  return {', '.join(outputs)} : {gives}",
        "}\n",
    ]
    text = "\n".join(lines)
    for name in (name for name in inputs if "#" in name):  # which an argument cannot be called
        text = re.sub(rf"{re.escape(name)}\b", f"%part{name[1:].replace('#', '_')}", text)
    unused = dict(others)
    while called := unused.keys() & set(re.findall(r"@[\w.$-]+", text)):
        text = "\n".join([*map(unused.pop, sorted(called)), text])
    return text


def _evaluate(trace: Trace, at: int, operands: dict[str, Any]) -> list[Any]:
    results = trace.graph.operations[at].results
    if not results:
        return []
    module = stablehlo.parse_text(_text(trace, [at], list(operands), results))
    kind = ir.SymbolTable(module.operation)["main"].type
    size = sum(np.prod(each.shape) for each in [*kind.inputs, *kind.results])
    if size > _MOST_INTERPRETED or "custom_call" in trace.code[at]:
        return xla.run_on_cpu(module, list(operands.values()))
    return interpret(module, list(operands.values()))


def _write(
    trace: Trace, operations: list[int], inputs: list[str], outputs: list[str], _: Values
) -> None:
    Path(CUT, "program.mlir").write_text(_text(trace, operations, inputs, outputs))


_STEPS = Steps(_traced, _evaluate, _write)
trace, cut, measure = _STEPS.trace, _STEPS.cut, _STEPS.measure
