"""A StableHLO or JAX program as the operations of its `main`, with its calls inlined."""

import io
import re
from pathlib import Path
from typing import Any

from jaxlib.mlir import ir

from farm_runners import tensors
from farm_runners.frameworks import stablehlo
from farm_runners.frontends import hlo
from farm_runners.frontends import jax as jax_frontend
from farm_runners.graphs.steps import Steps, Trace, Values
from farm_runners.protocol.actions import SOURCE
from farm_runners.protocol.graph import CUT, Graph, Operation
from farm_runners.protocol.invocations import Invocation, InvocationData
from farm_runners.references.evaluator import evaluation_of

_VALUE = re.compile(r"%[\w.$-]+(?:#\d+)?")
_PLACE = re.compile(r'"([^"]*)":(\d+):\d+')


def _traced(program: str, entry: str, seed: int, calls: InvocationData, **options: Any) -> Trace:
    call = Invocation.all_from(calls)[-1]
    if program.endswith(".py"):
        (lowered,) = jax_frontend.traced(program, seed, [call], **options)
        module = stablehlo.parse_text(lowered.as_text(debug_info=True))
    elif program.endswith(".hlo"):
        module = stablehlo.parse_text(hlo.lifted(program))
    else:
        input_types = list(map(tensors.mlir_type, tensors.load_inputs(mapped=True)))
        module = stablehlo.load_for_inputs(program, call.entry, input_types)
    main = ir.SymbolTable(module.operation)["main"]
    with module.context:
        _inline_calls(module, main.regions[0].blocks[0])
    block = main.regions[0].blocks[0]
    state = ir.AsmState(main)
    *body, ending = block.operations
    values = [*block.arguments, *(result for each in body for result in each.results)]
    types = {value.get_name(state): str(value.type) for value in values}
    operations, code = [], []
    for each in body:
        printed = io.StringIO()
        each.print(state, file=printed)
        code.append(printed.getvalue().strip())
        results = [result.get_name(state) for result in each.results]
        is_constant = each.operation.name == "stablehlo.constant"
        used = [] if is_constant else _VALUE.findall(code[-1].partition(" = ")[2])
        operands = [name for name in dict.fromkeys(used) if name in types]
        location = str(each.location)
        place = _place(location, program)
        scope = _scope(location)
        operations.append(
            Operation(each.operation.name, operands, results, place, scope, is_constant)
        )
    inputs = [argument.get_name(state) for argument in block.arguments]
    outputs = [operand.get_name(state) for operand in ending.operands]
    others = {
        f"@{each.attributes['sym_name'].value}": str(each)
        for each in module.body.operations
        if each != main
    }
    return Trace(Graph(inputs, operations, outputs), code, (types, others))


def _inline_calls(module: Any, block: Any) -> None:
    """Inline every `func.call` in a block.

    jaxlib's MLIR has the inliner pass, but not the extension that lets it inline `func.call`.
    """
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
    """Return a location's first FILE:LINE in the user's code, or else its first of all, if any."""
    inside = f"{Path(SOURCE).absolute()}/"
    places = []
    for file, line in _PLACE.findall(location):
        if file == "-":
            file = program
        file = file.replace(inside, f"{SOURCE}/")
        places.append(f"{file}:{line}")
    own = [place for place in places if place.startswith(f"{SOURCE}/")]
    return own[:1] or places[:1]


def _scope(location: str) -> str:
    """Return JAX's name stack at a location, which names the modules of a Flax model."""
    found = re.search(r'"jit\(main\)/([^"]*)/[^"/]*"', location)
    return found[1] if found else ""


def _text(trace: Trace, operations: list[int], inputs: list[str], outputs: list[str]) -> str:
    """Return a module whose `main` has these operations, with the functions that they call."""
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
    for name in inputs:
        if "#" in name:  # one result of several, as in `%0#1`, is no valid name for an argument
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
    return evaluation_of(module, "main", list(operands.values())).outputs


def _write(
    trace: Trace, operations: list[int], inputs: list[str], outputs: list[str], _: Values
) -> None:
    Path(CUT, "program.mlir").write_text(_text(trace, operations, inputs, outputs))


_STEPS = Steps(_traced, _evaluate, _write)
trace, cut, measure = _STEPS.trace, _STEPS.cut, _STEPS.measure
