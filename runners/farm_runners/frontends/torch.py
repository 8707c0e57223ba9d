"""PyTorch programs, through torch.export and torch-mlir."""

import gc
import re
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch_mlir import fx, ir
from torch_mlir.dialects import torch as torch_dialect
from torch_mlir.extras.fx_importer import FxImporter

from farm_runners import tensors
from farm_runners.calls import arguments, inputs, programs
from farm_runners.calls.outputs import save_reference
from farm_runners.frameworks.torch_export import (
    export,
    export_alone,
    keeping_sizes_unknown,
    unknown_sizes,
)
from farm_runners.frameworks.torch_inputs import to_numpy, traits_of
from farm_runners.frameworks.torch_programs import (
    Flat,
    Returning,
    is_differentiable,
    label,
    load_calls,
)
from farm_runners.frontends.torch_state import with_globals
from farm_runners.process import warmup
from farm_runners.protocol.invocations import Invocation, InvocationData
from farm_runners.protocol.outcomes import Broken

_OUTPUT_TYPES = {"linalg": "linalg-on-tensors"}


def warm() -> None:
    # The first export takes seconds. It stops before torch-mlir, whose threads no fork survives.
    sample = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Softmax(-1))
    torch.export.export(sample, (torch.ones(2, 2),)).run_decompositions(
        fx.get_decomposition_table()
    )
    warmup.load("torch_mlir.dialects.builtin")


def write_inputs(
    program: str,
    seed: int,
    calls: InvocationData,
    given: list[Any],
    key: str,
    entry: str = "main",
    training: bool = False,
    backward: bool = False,
) -> None:
    torch.manual_seed(seed)
    namespace = programs.load(program, seed)
    input_seed = inputs.seed_for(key)
    programs.reseed(input_seed)
    torch.manual_seed(input_seed)

    def from_function(name: str, call: Invocation) -> None:
        made = programs.function(namespace, name)()
        found = arguments.save(made, name, call, _is_tensor)
        arguments.save_tensors(call, map(to_numpy, found), traits_of(found))

    inputs.write_inputs(calls, given, key, from_function)
    if backward:
        for module in load_calls(program, entry, seed, Invocation.all_from(calls), training):
            outputs = filter(is_differentiable, module(*module.inputs()))
            like = list(map(to_numpy, outputs))
            if not like:
                raise Broken("`backward` has no effect, as the program returns no floats")
            inputs.add_cotangents(module.call, like, key)
        inputs.write_types()


def _is_tensor(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        raise Broken(
            "an input is a NumPy array, which torch would take for a constant\n"
            "Give a torch tensor, or make the array in the program."
        )
    return isinstance(value, torch.Tensor)


def lower(
    program: str,
    entry: str,
    seed: int,
    calls: InvocationData,
    keeps_state: bool,
    form: str,
    output: str,
    **modes: bool,
) -> None:
    invocations = Invocation.all_from(calls)

    def load() -> list[Flat]:
        return load_calls(program, entry, seed, invocations, **modes)

    # torch-mlir makes nested lists of each weight, and searching those for cycles takes minutes.
    gc.disable()
    kind = _OUTPUT_TYPES.get(form, form)
    with keeping_sizes_unknown(any(any(call.dynamic) for call in invocations)):
        if keeps_state:
            text = _import_with_state(load(), load(), kind)
        else:
            text = str(_import(export_alone(lambda: load()[0]), kind, invocations[0]))
    if form == "stablehlo":
        text = _with_weights_inline(text)
    Path(output).write_text(text)


def eager(
    program: str,
    entry: str,
    seed: int,
    calls: InvocationData,
    judged: list[int | None],
    output: str,
    **modes: bool,
) -> None:
    """Make every call, for its state, and write the outputs of those whose numbers are `judged`."""
    for module in load_calls(program, entry, seed, Invocation.all_from(calls), **modes):
        outputs, changed = module.watched(module.inputs())
        outputs += [(f"{label(key)}, as it is changed in place", x) for key, x in changed.items()]
        if module.call.number in judged:
            names = [name for name, _ in outputs]
            values = [to_numpy(x) for _, x in outputs]
            save_reference(module.call.folder(output), values, names)


def _import(exported: Any, kind: str, call: Invocation, **options: Any) -> Any:
    if call.ranges:  # so that the compiler is told them too
        options["import_symbolic_shape_expressions"] = True
    if kind == _OUTPUT_TYPES["linalg"]:
        # Linalg has a lowering for it, and its decomposition takes only some sizes.
        options["backend_legal_ops"] = ["aten.adaptive_max_pool2d"]
    return fx.export_and_import(exported, output_type=kind, **options)


def _import_with_state(modules: list[Flat], trials: list[Flat], kind: str) -> str:
    """Import each distinct call as a function, with the state that they change in globals.

    `trials` are a second copy of the modules, which is run to find what each call changes.
    """
    functions = [module.call.imported_as for module in modules]
    changes = [list(trial.watched(trial.inputs())[1]) for trial in trials]
    changed = {key for keys in changes for key in keys if isinstance(key, str)}
    state = {str(key): x for key, x in modules[0].held().items() if key in changed}
    context = ir.Context()
    torch_dialect.register_dialect(context)
    importer = FxImporter(context=context)
    stored = {}
    unique = list(dict.fromkeys(functions))
    for function in unique:
        first, *repeats = (at for at, name in enumerate(functions) if name == function)
        for at in repeats:
            same_arguments = _argument_form(modules[first]) == _argument_form(modules[at])
            if not same_arguments or changes[first] != changes[at]:
                raise Broken(
                    f"calls {first} and {at} differ in their constants, types or what they change,"
                    " and are one compiled function\nGive each its own function for its inputs."
                )
        taken = (*modules[first].inputs(), *(x.detach().clone() for x in state.values()))
        returning = Returning(modules[first], changes[first], list(state))
        # Only the last import lowers the module, so that all its functions are lowered together.
        output_type = kind if function == unique[-1] else "raw"
        dynamic = unknown_sizes(modules[first], [modules[at].call for at in (first, *repeats)])
        imported = _import(
            export(returning, taken, dynamic, [modules[at] for at in repeats]),
            output_type,
            modules[first].call,
            fx_importer=importer,
            func_name=function,
        )
        stored[function] = [key for key in changes[first] if isinstance(key, str)]
    return with_globals(str(imported), {name: to_numpy(x) for name, x in state.items()}, stored)


def _argument_form(module: Flat) -> tuple[bytes, list[str]] | None:
    """Return a call's pickled constants and its tensors' types, if a function gave its inputs."""
    layout = module.call.layout
    if not layout.exists():
        return None
    constants = layout.read_bytes()
    arrays = tensors.load_inputs(True, module.call.folder())
    return constants, [tensors.describe(array) for array in arrays]


def _with_weights_inline(text: str) -> str:
    """Replace each `dense_resource` by a `dense` constant, since XLA does not read resources."""
    module, _, resources = text.partition("\n{-#")
    # A resource is its alignment, in four bytes, and then the data.
    data = dict(re.findall(r'^\s*(\S+): "0x[0-9A-F]{8}([0-9A-F]*)"', resources, re.MULTILINE))
    return re.sub(r"dense_resource<([^>]+)>", lambda use: f'dense<"0x{data[use[1]]}">', module)
