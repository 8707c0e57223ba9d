"""Enzyme-JAX's passes and patterns."""

import re
import sys
from pathlib import Path

from enzyme_ad.jax import enzyme_call

from farm_runners.protocol.mlir_text import split


def apply(ir: str, pipeline: str, output: str, show_ir: bool = False) -> None:
    if anchored := re.fullmatch(r"\s*(?:builtin\.module|any)\((.*)\)\s*", pipeline, re.DOTALL):
        pipeline = anchored[1]
    text = Path(ir).read_text()
    # Enzyme cannot print IR between passes, so to show it they are run one by one.
    runs = split(pipeline) if show_ir else [pipeline]
    for passes in runs:
        if show_ir:
            name = re.split(r"[{(]", passes)[0]
            print(f"// -----// IR Dump Before {name} //----- //\n{text}\n", file=sys.stderr)
        main, text = enzyme_call.run_pass_pipeline([], text, passes)
        # Enzyme makes the entry private, and a compiler would then drop it.
        text = text.replace(f"func.func private @{main}(", f"func.func @{main}(")
    Path(output).write_text(text)
