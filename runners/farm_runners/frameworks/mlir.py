"""Parses MLIR and runs its passes, with the bindings that torch-mlir has."""

from pathlib import Path
from typing import Any

from torch_mlir._mlir_libs import _stablehlo
from torch_mlir.dialects import torch as torch_dialect
from torch_mlir.ir import Context, Module
from torch_mlir.passmanager import PassManager


def parse(path: str) -> Any:
    return parse_text(Path(path).read_bytes())


def parse_text(content: str | bytes) -> Any:
    context = Context()
    torch_dialect.register_dialect(context)
    _stablehlo.register_dialect(context)
    text = content.encode() if isinstance(content, str) else content
    if b"torch_c." in text or b"tm_tensor." in text:  # only a pass that needs them can load these
        run_passes(Module.parse("", context), "func.func(convert-torch-to-tmtensor)")
    return Module.parse(text, context)


def run_passes(module: Any, pipeline: str, show_ir: bool | str = False) -> None:
    if not pipeline.lstrip().startswith(("builtin.module(", "any(")):
        pipeline = f"builtin.module({pipeline})"
    manager = PassManager.parse(pipeline.strip(), module.context)
    if show_ir:
        module.context.enable_multithreading(False)
        brief = {"large_elements_limit": 16, "large_resource_limit": 64}
        extent = brief if show_ir == "part" else {"print_module_scope": True}
        manager.enable_ir_printing(print_before_all=True, print_after_all=False, **extent)
    manager.run(module.operation)
