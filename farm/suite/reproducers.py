"""Keeps a suite from ignoring the pipeline that an MLIR crash reproducer carries."""

import mmap
from pathlib import Path

from farm.suite.case import Case
from farm.suite.matrix import Complain
from farm_runners.protocol import mlir_text


def check_reproducer(case: Case, complain: Complain) -> None:
    """Report a crash reproducer in a case that runs no passes, as compilers ignore its pipeline."""
    if case.passes or case.frontend not in ("mlir", "stablehlo"):
        return
    if case.source is not None:
        arguments = mlir_text.reproducer_arguments(case.source)
        if not arguments:
            return
        pipeline = f"pipeline `{arguments[0].partition('=')[2][:200]}`"
    else:
        bytecode = case.attachments.get(Path(case.program).name)
        if not bytecode or not has_reproducer(bytecode):
            return
        pipeline = "pipeline"
    complain(
        ["file" if case.origin else "source"],
        f"nothing would run this crash reproducer's {pipeline}: add"
        " `passes: [{tool: iree-opt, args: [--run-reproducer]}]`, with the tool that wrote it",
    )


def has_reproducer(bytecode: Path) -> bool:
    """Whether MLIR's bytecode carries a pipeline. Its table of strings then has this name."""
    with bytecode.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
        return content.find(b"mlir_reproducer\0") >= 0
