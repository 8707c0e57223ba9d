"""Keeps a torch program's state in the globals of its MLIR module, from one call to the next."""

import re

from farm_runners import tensors
from farm_runners.protocol import mlir_text
from farm_runners.tensors import Array


def with_globals(text: str, state: dict[str, Array], stored: dict[str, list[str]]) -> str:
    """Rewrite a module so that its functions load and store `state` in globals.

    Each function in `stored` takes all the state as its last arguments, and returns the parts
    listed there as its last results.
    """
    names = {name: f"state_{at}" for at, name in enumerate(state)}
    kinds = {name: tensors.mlir_type(x).replace("ui", "i") for name, x in state.items()}
    if state:
        for function, changed in stored.items():
            text = _load_and_store(text, function, names, kinds, changed)
    declared = "".join(
        f"  ml_program.global private mutable @{names[name]}({_dense(x)} : {kinds[name]})"
        f" : {kinds[name]}\n"
        for name, x in state.items()
    )
    return text.replace("  func.func ", f"{declared}  func.func ", 1)


def _load_and_store(
    text: str, function: str, names: dict[str, str], kinds: dict[str, str], changed: list[str]
) -> str:
    header = mlir_text.header(text, function)
    assert header is not None
    body = text.index("\n", header.end) + 1
    end = text.index("\n    return ", header.end) + 1

    loads = ""
    for name, argument in zip(names, header.arguments[-len(names) :], strict=True):
        value = argument.partition(":")[0]
        written = mlir_text.type_of(argument)
        loaded = f"%{names[name]}" if "!torch" in written else value
        loads += f"    {loaded} = ml_program.global_load @{names[name]} : {kinds[name]}\n"
        if loaded != value:
            cast = f"torch_c.from_builtin_tensor {loaded} : {kinds[name]} -> {written}"
            loads += f"    {value} = {cast}\n"

    stores = ""
    returned = re.findall(r"%[\w#]+", text[end : text.index("\n", end)])
    for at, name in enumerate(changed, len(returned) - len(changed)):
        value = returned[at]
        written = mlir_text.type_of(header.results[at])
        if "!torch" in written:
            cast = f"torch_c.to_builtin_tensor {value} : {written} -> {kinds[name]}"
            value = f"%new_{names[name]}"
            stores += f"    {value} = {cast}\n"
        stores += f"    ml_program.global_store @{names[name]} = {value} : {kinds[name]}\n"

    takes = ", ".join(header.arguments[: -len(names)])
    rest = text[mlir_text.closing(text, header.start) : body]
    return f"{text[: header.start]}({takes}{rest}{loads}{text[body:end]}{stores}{text[end:]}"


def _dense(array: Array) -> str:
    if array.dtype == bool:
        return f"dense<{str(array.tolist()).lower()}>"
    raw = array.tobytes()
    first = array.ravel()[:1].tobytes()
    if raw == first * array.size:  # a splat
        raw = first
    return f'dense<"0x{raw.hex().upper()}">'
