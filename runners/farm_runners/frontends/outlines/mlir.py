"""Outlines of MLIR, as text or bytecode, and of HLO."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from farm_runners.frontends.outlines import Argument, Outline
from farm_runners.protocol import mlir_text
from farm_runners.protocol.dtypes import DTYPE_NAMES

_BUILT_IN = re.compile(r"(?:tensor|memref)<((?:[\d?]+x)*)(complex<\w+>|\w+)(?:,.*)?>")
_TORCH = re.compile(r"!torch\.v?tensor<\[([\d?, ]*)\], ?(complex<\w+>|\w+)>")
_SCALAR = re.compile(r"\w+|!torch\.(?:bool|int|float)")


def outline(file: str, bindings: str) -> Outline:
    """Outline a module, and list its `dialects`. `bindings` names the package that parses it."""
    content = Path(file).read_bytes().removeprefix(b"\xef\xbb\xbf")
    return _outline_of(_parse(content, bindings))


def outline_of_hlo(file: str) -> Outline:
    return _outline_of(_parse(_lift(Path(file).read_text("utf-8-sig")), "jaxlib"))


def errors(texts: list[str], bindings: str) -> list[str | None]:
    """Return the parser's complaint about each text, or None if it has none."""
    found: list[str | None] = []
    for text in texts:
        try:
            _lift(text) if bindings == "hlo" else _parse(text, bindings)
        except Exception as error:
            found.append(str(error))
        else:
            found.append(None)
    return found


def _lift(hlo: str) -> Any:
    from jax._src.lib import _jax, xla_client

    module = xla_client.hlo.hlo_module_from_text(hlo)
    return _jax.mlir.hlo_to_stablehlo(module.as_serialized_hlo_module_proto())


def _parse(content: str | bytes, bindings: str) -> Any:
    if bindings == "jaxlib":
        from farm_runners.frameworks import stablehlo

        return stablehlo.parse_text(content)
    if bindings == "torch-mlir":
        from farm_runners.frameworks import mlir

        return mlir.parse_text(content)
    from iree.compiler import ir

    return ir.Module.parse(content, ir.Context())


def _outline_of(module: Any) -> Outline:
    functions = {}
    for function in module.body.operations:
        attributes = function.attributes
        if "function_type" not in attributes or "sym_name" not in attributes:
            continue
        is_private = (
            "sym_visibility" in attributes and attributes["sym_visibility"].value != "public"
        )
        if not is_private and any(len(region.blocks) for region in function.regions):
            block = function.regions[0].blocks[0]
            arguments = [_argument(str(each.type)) for each in block.arguments]
            functions[attributes["sym_name"].value] = arguments
    dialects = {name.partition(".")[0] for name in _operation_names(module.operation)}
    return {"functions": functions, "dialects": sorted(dialects)}


def _operation_names(operation: Any) -> Iterator[str]:
    yield operation.name
    for region in operation.regions:
        for block in region.blocks:
            for inner in block.operations:
                yield from _operation_names(inner.operation)


def _argument(kind: str) -> Argument:
    """Describe an argument by its type, as the parser prints it."""
    shaped = _BUILT_IN.fullmatch(kind) or _TORCH.fullmatch(kind)
    if shaped:
        sizes = re.findall(r"\d+|\?", shaped[1])
        dtype = DTYPE_NAMES.get(shaped[2].replace("index", "i64"))
    else:
        sizes = []
        dtype = mlir_text.dtype_of(kind) if _SCALAR.fullmatch(kind) else None
    if not dtype:
        return {"type": kind}
    return {"shape": [None if size == "?" else int(size) for size in sizes], "dtype": dtype}
