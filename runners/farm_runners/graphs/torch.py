"""A PyTorch program as its exported graph, each operation being a line of Python."""

import operator
import os
import re
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch.fx import Node
from torch.fx.proxy import TracerBase

from farm_runners.frameworks.torch_export import export_alone, keeping_sizes_unknown
from farm_runners.frameworks.torch_inputs import to_numpy, to_torch
from farm_runners.frameworks.torch_programs import Flat, load_calls
from farm_runners.graphs.steps import Steps, Trace, Values
from farm_runners.protocol.actions import SOURCE
from farm_runners.protocol.graph import CUT, Graph, Operation
from farm_runners.protocol.invocations import Invocation, InvocationData

_WEIGHTS = "weights.pt"
_IMPORTS = "import math\nimport operator\nfrom math import inf, nan\n\nimport torch\n"
_FRAME = re.compile(r'File "(.*?)", line (\d+)')
_PLUMBING = tuple(
    f"{os.path.dirname(path)}/" for path in (torch.__file__, os.path.dirname(__file__))
)


def _traced(program: str, entry: str, seed: int, calls: InvocationData, **modes: bool) -> Trace:
    invocations = Invocation.all_from(calls)

    def load() -> Flat:
        *earlier, last = load_calls(program, entry, seed, invocations, **modes)
        for module in earlier:
            module(*module.inputs())
        return last

    # torch would keep only the frames of functions that are called `forward`.
    all_frames = patch.object(TracerBase, "_filter_traceback_frames", lambda _, frames: frames)
    with keeping_sizes_unknown(any(invocations[-1].dynamic)), all_frames:
        exported = export_alone(load)
        exported = exported.run_decompositions({})  # which only makes it change nothing in place
    held = exported.state_dict | exported.constants
    specs = exported.graph_signature.input_specs
    weights = {spec.arg.name: held[spec.target].detach() for spec in specs if spec.target in held}
    torch.save({name: value.clone() for name, value in weights.items()}, _WEIGHTS)
    operations, code, unknown = [], [], {}
    for node in exported.graph.nodes:
        value = node.meta.get("val")
        if isinstance(value, torch.Tensor):
            unknown[_name(node)] = [at for at, n in enumerate(value.shape) if type(n) is not int]
        if node.name in weights:
            operations.append(Operation("weight", [], [_name(node)], is_helper=True))
            code.append(f"{_name(node)} = weights[{node.name!r}]")
        elif node.op in ("call_function", "get_attr") and node.users and not _is_part(node):
            operations.append(_operation(node))
            code.append(_statements(node))
    inputs = [f"{spec.arg.name}_" for spec in specs if spec.arg.name not in weights]
    outputs = [
        f"{name}_" for name in exported.graph_signature.user_outputs if isinstance(name, str)
    ]
    return Trace(Graph(inputs, operations, outputs, unknown), code)


def _name(node: Node) -> str:
    return f"{node.name}_"  # no imported name ends in an underscore, so none can clash


def _is_part(node: Node) -> bool:
    return node.target is operator.getitem


def _parts(node: Node) -> list[Node]:
    return [user for user in node.users if _is_part(user)]


def _operation(node: Node) -> Operation:
    frames = _FRAME.findall(node.meta.get("stack_trace") or "")
    places = []
    for file, line in reversed(frames):
        if _is_own(file):
            file = os.path.relpath(file)
        if not file.startswith((*_PLUMBING, "<")):
            places.append(f"{file}:{line}")
    own = [place for place in places if place.startswith(f"{SOURCE}/")]
    modules = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
    innermost = modules[-1] if modules else ""
    return Operation(
        str(node.target),
        list(map(_name, node.all_input_nodes)),
        list(map(_name, _parts(node) or [node])),
        list(dict.fromkeys(own[:1] + places[:1])),
        re.sub(r"^(module\.?)?(parts\.\d+\.?)?", "", innermost),  # without the farm's wrappers
        is_helper=node.op == "get_attr",
    )


def _is_own(file: str) -> bool:
    return Path(file).is_relative_to(Path(SOURCE).absolute())


def _statements(node: Node) -> str:
    if node.op == "get_attr":  # a branch of a `cond`, or the body of a loop
        nodes = list(getattr(node.graph.owning_module, node.target).graph.nodes)
        taken = [_name(each) for each in nodes if each.op == "placeholder"]
        inner = (each for each in nodes if each.op in ("call_function", "get_attr"))
        body = [_statements(each) for each in inner if not _is_part(each)]
        return _function(_name(node), taken, body, _spelt(nodes[-1].args[0]))
    words = [*map(_spelt, node.args), *(f"{k}={_spelt(x)}" for k, x in node.kwargs.items())]
    parts = [f"\n{_name(part)} = {_name(node)}[{part.args[1]}]" for part in _parts(node)]
    return f"{_name(node)} = {_spelt(node.target)}({', '.join(words)}){''.join(parts)}"


def _function(name: str, taken: list[str], body: list[str], result: str) -> str:
    lines = "\n".join([*body, f"return {result}"]).splitlines()
    return "\n    ".join([f"def {name}({', '.join(taken)}):", *lines])


def _spelt(value: Any) -> str:
    """Return the Python source for an operation's target or argument."""
    if isinstance(value, Node):
        return _name(value)
    if isinstance(value, list):
        return f"[{', '.join(map(_spelt, value))}]"
    if isinstance(value, tuple):
        items = "".join(f"{_spelt(item)}, " for item in value)
        return f"({items})"
    if isinstance(value, torch.device):
        return f"torch.device({str(value)!r})"
    if isinstance(value, torch._ops.OpOverload):
        return f"torch.ops.{value}"
    if isinstance(value, torch._ops.HigherOrderOperator):
        return f"torch.ops.higher_order.{value.name()}"
    if callable(value):
        return f"{value.__module__.lstrip('_')}.{value.__name__}"
    return repr(value)


@cache
def _weights() -> dict[str, Any]:
    return dict(torch.load(_WEIGHTS, mmap=True))


def _evaluate(trace: Trace, at: int, operands: dict[str, Any]) -> list[Any]:
    scope = dict(operands)
    for name, value in operands.items():
        if isinstance(value, np.ndarray):
            # Any view can be taken of a contiguous tensor, whatever strides the graph assumed.
            scope[name] = to_torch(value).contiguous()
    scope["weights"] = _weights()
    exec(_IMPORTS + trace.code[at], scope)
    return [to_numpy(scope[name]) for name in trace.graph.operations[at].results]


def _write(
    trace: Trace, operations: list[int], inputs: list[str], outputs: list[str], _: Values
) -> None:
    loads = [at for at in operations if trace.graph.operations[at].name == "weight"]
    head = _IMPORTS
    body = [trace.code[at] for at in operations if at not in loads]
    if loads:
        names = [trace.graph.operations[at].results[0][:-1] for at in loads]  # undoes `_name`
        torch.save({name: _weights()[name].clone() for name in names}, f"{CUT}/{_WEIGHTS}")
        head += f"\nweights = torch.load(__file__.replace('program.py', {_WEIGHTS!r}))\n"
        head += "".join(f"{trace.code[at]}\n" for at in loads)
    main = _function("main", inputs, body, f"[{', '.join(outputs)}]")
    Path(CUT, "program.py").write_text(f"{head}\n{main}\n")


_STEPS = Steps(_traced, _evaluate, _write)
trace, cut, measure = _STEPS.trace, _STEPS.cut, _STEPS.measure
