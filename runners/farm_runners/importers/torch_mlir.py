"""torch-mlir's end-to-end tests. Each is cut from its file as a program that needs only torch.

A test's function is run once, to record the inputs of its calls.
"""

import ast
import re
import runpy
import signal
import sys
import types
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NoReturn
from unittest.mock import Mock

import numpy as np
import torch
from torch.torch_version import TorchVersion

from farm_runners.calls.nesting import leaves
from farm_runners.frameworks.torch_export import keeping_sizes_unknown
from farm_runners.frameworks.torch_inputs import to_numpy
from farm_runners.frameworks.torch_programs import Flat
from farm_runners.importers import cases
from farm_runners.importers.cases import Entry, Refused
from farm_runners.importers.slices import Slicer, name_of
from farm_runners.protocol.dtypes import DTYPE_NAMES
from farm_runners.protocol.invocations import Invocation

_REGISTERS = "register_test_case"
_ANNOTATIONS = ("export", "annotate_args")
_LISTS = ("FX_IMPORTER_XFAIL_SET", "FX_IMPORTER_CRASHING_SET")

Inputs = list[Any]


@dataclass(frozen=True)
class _Recorded:
    """A test, as its own harness ran it in eager mode."""

    make_module: Callable[[], Any]
    calls: list[Inputs]
    first_output: Any


def tests_in(files: list[str]) -> list[list[dict[str, str]]]:
    """List each file's tests: the `name`, the code that registers the `test`, and its `program`."""
    return [_tests(Slicer(Path(file).read_text(encoding="utf-8-sig"))) for file in files]


def _tests(module: Slicer) -> list[dict[str, str]]:
    licence = re.match(r"(?:#.*\n)*\n?", module.text)[0]  # type: ignore[index]
    found = []
    for function in module.statements:
        if not isinstance(function, ast.FunctionDef):
            continue
        for call in function.decorator_list:
            if isinstance(call, ast.Call) and name_of(call) == _REGISTERS:
                made = _module_expression(call)
                needs = module.needed_by(made, without=_ANNOTATIONS)
                program = f"{licence}{needs}\n\nmain = {ast.unparse(made)}\n"
                test = f"{module.needed_by(function)}\n\n{module.written(function)}"
                found.append({"name": function.name, "test": test, "program": program})
    return found


def _module_expression(registration: ast.Call) -> ast.expr:
    """Return the expression that builds a test's module, from its `register_test_case` call."""
    keywords = {keyword.arg: keyword.value for keyword in registration.keywords}
    factory = keywords.get("module_factory") or registration.args[0]
    if isinstance(factory, ast.Lambda):
        return factory.body
    return ast.Call(factory, [], [])


def listed_failures(package: str, file: str) -> dict[str, str]:
    """Return the tests that fail on the reference back end, each with the name of its list."""
    _make_importable(package)
    lists = runpy.run_path(file)
    return {test: name for name in _LISTS for test in lists.get(name, ())}


def convert(package: str, name: str, test: str, program: str, home: str, suite: str) -> list[Entry]:
    """Return a test's static case, and a dynamic one if it has sizes annotated as unknown."""
    _make_importable(package)
    try:
        recorded = _record(test)
    except Refused as reason:
        return [cases.refusal(name, reason)]
    static = cases.entry(name, partial(_static_case, recorded, program, home, Path(suite, name)))
    if "refused" in static:
        return [static]
    try:
        unknown = [_free_dimensions(recorded.make_module(), inputs) for inputs in recorded.calls]
    except Refused as reason:
        return [static, cases.refusal(f"{name}/dynamic", reason)]
    if not any(map(any, unknown)):
        return [static]
    parts = zip(static.get("calls", [static]), unknown, strict=True)
    calls = [{"inputs": list(map(_with_unknown, part["inputs"], dims))} for part, dims in parts]
    shaped = {"calls": calls} if "calls" in static else calls[0]
    return [static, static | shaped | {"name": f"{name}/dynamic", "tags": ["dynamic"]}]


def _with_unknown(spec: str, dims: list[int]) -> str | Entry:
    return {"file": spec.partition("=@")[2], "dynamic": dims} if dims else spec


def _make_importable(package: str) -> None:
    """Put the test package on the path, and stub two modules that torch-mlir's wheel lacks."""
    sys.path.insert(0, package)
    sys.dont_write_bytecode = True
    if not find_spec("multiprocess"):
        sys.modules["multiprocess"] = Mock()
    sys.modules["torch_mlir._version"] = stand_in = types.ModuleType("torch_mlir._version")
    release = TorchVersion(torch.__version__.partition("+")[0])
    version = types.SimpleNamespace(parse=TorchVersion)
    vars(stand_in).update(version=version, torch_version_for_comparison=lambda: release)


def _record(code: str) -> _Recorded:
    from torch_mlir_e2e_test import framework, registry  # type: ignore[import-not-found]

    try:
        exec(code, {"__name__": "test"})
    except ImportError as error:
        raise Refused(f"it needs {error.name}, which is not installed") from error
    except Exception as error:
        raise Refused(f"its code raises {type(error).__name__}") from error
    (test,) = registry.GLOBAL_TEST_REGISTRY
    signal.signal(signal.SIGALRM, _give_up)
    signal.alarm(test.timeout_seconds)
    try:
        trace = framework.generate_golden_trace(test)
    except Refused:
        raise
    except Exception as error:
        raise Refused(f"it raises {type(error).__name__} in eager mode") from error
    signal.alarm(0)
    if not trace:
        raise Refused("it never calls its module")
    return _Recorded(test.program_factory, list(map(_inputs, trace)), trace[0].output)


def _static_case(recorded: _Recorded, program: str, home: str, folder: Path) -> Entry:
    module = recorded.make_module()
    calls = recorded.calls
    Path(home, folder).mkdir(parents=True)
    Path(home, folder, "program.py").write_text(program.replace("${", "$${"), encoding="utf-8")
    names = ["inputs"] if len(calls) == 1 else [f"inputs-{at}" for at in range(len(calls))]
    saved = [
        {"inputs": cases.save(home, folder / name, list(map(to_numpy, inputs)))}
        for name, inputs in zip(names, calls, strict=True)
    ]
    case: Entry = {"file": str(folder / "program.py")}
    if len(saved) == 1:
        case |= saved[0]
    else:
        case["calls"] = saved
    if len(calls) == 1 and _only_draws(module, calls[0]):
        drawn = [np.asarray(to_numpy(x)) for _, x in leaves(recorded.first_output)]
        case["reference"] = {"outputs": cases.save(home, folder / "expected", drawn)}
    if _trains(module, program):
        case["options"] = {"training": True}
    return case


def _give_up(*_: object) -> NoReturn:
    raise Refused("it does not end in eager mode, so it has no reference")


def _inputs(call: Any) -> Inputs:
    if call.symbol not in ("", "forward"):
        raise Refused("it calls a method other than `forward`")
    if not all(isinstance(x, torch.Tensor) for x in call.inputs):
        raise Refused("it has an argument that is not a tensor")
    outputs = [leaf for _, leaf in leaves(call.output)]
    if not outputs:
        raise Refused("it returns nothing")
    for x in (*call.inputs, *outputs):
        if not isinstance(x, torch.Tensor | bool | int | float):
            raise Refused(f"it returns a {type(x).__name__}")
        dtype = str(getattr(x, "dtype", "bool")).removeprefix("torch.")
        if dtype not in DTYPE_NAMES:
            raise Refused(f"the suite format has no tensors of {dtype}")
    return list(call.inputs)


def _only_draws(module: Any, inputs: Inputs) -> bool:
    """Whether a module draws random numbers, and has no state and changes no input.

    Such a test compares statistics, under a tolerance that was chosen for its own seed.
    """
    before = torch.get_rng_state()
    flat = Flat(module, module, Invocation("main"))
    _, changed = flat.watched([x.clone() for x in inputs])
    return not (changed or flat.held() or torch.equal(before, torch.get_rng_state()))


def _trains(module: Any, program: str) -> bool:
    """Whether a module is in training mode, and the mode could matter to it.

    A test leaves its module in training mode unless it says otherwise, but few depend on the mode.
    """
    parts = list(module.modules())
    return all(part.training for part in parts) and (len(parts) > 1 or "self.training" in program)


def _free_dimensions(module: Any, inputs: Inputs) -> list[list[int]]:
    """Return each input's dimensions that are annotated as unknown, and stay so when exported."""
    from torch_mlir_e2e_test import annotations

    annotated = getattr(module.forward, annotations.TORCH_MLIR_ARG_ANNOTATIONS_ATTR_NAME, [])[1:]
    asked = []
    for index, tensor in enumerate(inputs):
        shape: Any = ()
        if index < len(annotated) and annotated[index]:
            shape = annotated[index][0]
        unknown = [at for at, size in enumerate(shape[: tensor.dim()]) if size == -1]
        asked.append(dict.fromkeys(unknown, torch.export.Dim.AUTO))
    if not any(asked):
        return [[] for _ in inputs]
    flat = Flat(module, module, Invocation("main"))
    try:
        with keeping_sizes_unknown(True):
            graph = torch.export.export(flat, tuple(inputs), dynamic_shapes=(tuple(asked),)).graph
    except Exception as error:
        raise Refused(f"with unknown sizes, torch.export raises {type(error).__name__}") from error
    taken = [node.meta["val"] for node in graph.nodes if node.op == "placeholder"][-len(inputs) :]
    return [
        [at for at in dims if _is_free(x.shape[at])] for x, dims in zip(taken, asked, strict=True)
    ]


def _is_free(size: int | torch.SymInt) -> bool:
    """Whether an exported size can still take more than one value."""
    if not isinstance(size, torch.SymInt) or size.node.expr.is_number:
        return False
    # A size of 1 that is broadcast stays a symbol, and only a guard says that it must be 1.
    guards = (guard.expr for guard in size.node.shape_env.guards)
    return not any(g.is_Equality and g.lhs == size.node.expr and g.rhs.is_number for g in guards)
