"""Upstream MLIR's passes, as torch-mlir's bindings hold them."""

from pathlib import Path

from farm_runners.frameworks.mlir import parse, run_passes


def apply(ir: str, pipeline: str, output: str, show_ir: bool | str = False) -> None:
    module = parse(ir)
    run_passes(module, pipeline, show_ir)
    Path(output).write_text(str(module))
