"""StableHLO modules and constants, through the MLIR that jaxlib embeds."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from jax._src.interpreters import mlir as jax_mlir
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo
from jaxlib.mlir.passmanager import PassManager

from farm_runners import tensors
from farm_runners.protocol.dtypes import DTYPE_NAMES, EXTENDED
from farm_runners.protocol.outcomes import Broken
from farm_runners.tensors import Array

stablehlo.register_stablehlo_passes()

CALLS_BACK = (
    "the program calls back into Python, which a compiled module cannot do in another process\n"
    "Take out `jax.debug.print` and any callback, and return the values that they show."
)

_spare_contexts: list[Any] = []


def warm() -> None:
    """Make the context of a step's first module, which takes longer than a small step's work."""
    parse_text("")  # JAX imports its dialects' modules on first use
    _spare_contexts.append(jax_mlir.make_ir_context())


def parse(path: str) -> Any:
    return parse_text(Path(path).read_bytes())


def parse_text(text: str | bytes) -> Any:
    context = _spare_contexts.pop() if _spare_contexts else jax_mlir.make_ir_context()
    return ir.Module.parse(text, context)


def run_passes(module: Any, pipeline: str) -> None:
    PassManager.parse(f"builtin.module({pipeline})", module.context).run(module.operation)


def load_for_inputs(path: str, entry: str, types: list[str] | None = None) -> Any:
    """Load a module with `entry` as its main, and its dynamic dimensions set to the inputs'."""
    module = parse(path)
    with module.context, ir.Location.unknown():
        symbols = ir.SymbolTable(module.operation)
        if entry not in symbols:
            raise Broken(f"the program defines no function `{entry}`")
        function = symbols[entry]
        if entry != "main":
            if "main" in symbols:
                rename(module, symbols["main"], "main_set_aside")
            rename(module, function, "main")
        if "?" not in str(function.attributes["function_type"]):
            return module
        if types is None:
            types = tensors.input_types()
        listed = ",".join(types)
        run_passes(module, f"stablehlo-refine-arguments{{types='{listed}'}}")
        return jax_mlir.refine_polymorphic_shapes(module)


def joined(texts: dict[str, str]) -> str:
    """Join modules into one, in which the `main` of each has the name that it is listed under."""
    modules = []
    for name, text in texts.items():
        module = parse_text(text)
        with module.context:
            for operation in list(module.body.operations):
                old = ir.SymbolTable.get_symbol_name(operation).value
                rename(module, operation, name if old == "main" else f"{name}_{old}")
        modules.append(module)
    first, *others = modules
    added = "".join(f"{each}\n" for module in others for each in module.body.operations)
    return f"{str(first).rstrip().removesuffix('}')}{added}}}\n"


def refuse_callbacks(text: str) -> None:
    if re.search(r"custom_call @xla_(?:ffi_)?(?:partitioned_)?python_\w+_callback", text):
        raise Broken(CALLS_BACK)


def result_names(module: Any, entry: str) -> list[str]:
    """Return where each output lay in a JAX program's nested result, if the IR says so."""
    attributes = ir.SymbolTable(module.operation)[entry].attributes
    if "res_attrs" not in attributes:
        return []
    each = attributes["res_attrs"]
    names = [result["jax.result_info"].value for result in each if "jax.result_info" in result]
    if len(names) != len(each) or not all(name.startswith("result") for name in names):
        return []
    return names


def rename(module: Any, function: Any, name: str) -> None:
    old = ir.SymbolTable.get_symbol_name(function).value
    for operation in module.body.operations:
        ir.SymbolTable.replace_all_symbol_uses(old, name, operation)
    ir.SymbolTable.set_symbol_name(function, name)


def to_attribute(array: Array) -> Any:
    return ir.Attribute.parse(_dense(array))


def to_constant(array: Array) -> Any:
    """Make a detached `stablehlo.constant`. Unlike an attribute, it can be of complex numbers."""
    return ir.Operation.parse(f"stablehlo.constant {_dense(array)}").operation


def _dense(array: Array) -> str:
    if not array.size:
        literal = ""
    elif array.dtype == np.bool_:  # how MLIR packs the bytes of i1 differs between releases
        literal = str(array.tolist()).lower()
    else:
        literal = f'"0x{array.tobytes().hex()}"'
    return f"dense<{literal}> : {tensors.mlir_type(array)}"


def from_attribute(attribute: Any) -> Array:
    """Convert a dense attribute to an array, bit for bit."""
    kind, dtype = _type_of(attribute)
    # The bindings' own conversion does not know bf16.
    if DTYPE_NAMES[dtype.name] not in EXTENDED and dtype.kind != "c" and 0 not in kind.shape:
        return np.array(attribute, dtype).reshape(kind.shape)
    return _from_text(str(attribute), kind.shape, dtype)


def from_constant(value: Any) -> Array:
    """Return the value of a `stablehlo.constant`'s result as an array."""
    kind, dtype = _type_of(value)
    if dtype.kind == "c":  # the bindings cannot return a complex attribute
        return _from_text(str(value.owner), kind.shape, dtype)
    return from_attribute(value.owner.attributes["value"])


def _type_of(tensor: Any) -> tuple[Any, np.dtype[Any]]:
    kind = ir.RankedTensorType(tensor.type)
    name = DTYPE_NAMES.get(str(kind.element_type))
    if not name:
        raise Broken(f"the farm does not handle tensors of {kind.element_type}")
    return kind, tensors.numpy_dtype(name)


def _from_text(text: str, shape: list[int], dtype: np.dtype[Any]) -> Array:
    if 0 in shape:
        return np.empty(shape, dtype)
    literal = text.rpartition("dense<")[2].partition(">")[0]
    if literal.startswith('"0x'):
        flat = np.frombuffer(bytes.fromhex(literal[3:-1]), dtype)
    else:
        part = np.zeros((), dtype).real.dtype if dtype.kind == "c" else dtype
        numbers = [_number(word, part) for word in re.findall(r"[-+.\w]+", literal)]
        flat = np.array(numbers, part).view(dtype)
    return np.full(shape, flat[0]) if flat.size == 1 else flat.reshape(shape)


def _number(word: str, dtype: np.dtype[Any]) -> Any:
    if word.startswith("0x"):
        return np.array(int(word, 16), f"u{dtype.itemsize}").view(dtype)
    number = int(word) if tensors.kind(dtype) in "iu" else float(word)
    return np.array(number, dtype)
