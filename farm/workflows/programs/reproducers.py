"""Makes the pass step that runs the pipeline which an MLIR crash reproducer carries."""

import os
import re
from typing import Any

from farm.jobs.host import LocalHost
from farm.suite.reproducers import has_reproducer
from farm.support.exits import Mistake
from farm.support.files import shown
from farm.targets import Command, Step
from farm.targets.program_files import OPT_TOOLS, WHOLE_COMPILE
from farm.workflows.programs.reading import ProgramFile
from farm_runners.protocol import mlir_text
from farm_runners.protocol.outcomes import Outcome

_UNKNOWN_PASS = re.compile(r".*(?:does not refer to a registered pass|no such option).*")


class NoTool(Mistake):
    """No tool here can run a reproducer's pipeline."""


def is_of_a_whole_compile(program: ProgramFile) -> bool:
    """Whether a program is a reproducer whose pipeline is all that a target's compiler does."""
    arguments = mlir_text.reproducer_arguments(program.text or "")
    return bool(arguments) and arguments[0].startswith(WHOLE_COMPILE)


def pass_step(program: ProgramFile, host: LocalHost) -> dict[str, Any] | None:
    """Return the step as a suite writes it, or None if the program is no reproducer."""
    if not program.is_mlir:
        return None
    if program.text is not None:
        # As arguments, `farm reduce` can shrink the pipeline.
        args = mlir_text.reproducer_arguments(program.text)
    else:
        args = ["--run-reproducer"] if has_reproducer(program.path) else []
    if not args:
        return None
    return {"tool": _tool_for(program, args, host), "args": args}


def _tool_for(program: ProgramFile, args: list[str], host: LocalHost) -> str:
    """Choose a tool that knows the pipeline's passes and, if any does, the program's dialects.

    A reproducer does not say which tool wrote it. Those that the user names are the only choice.
    """
    named = [tool for tool in host.toolchain.tools if re.fullmatch(r".*-opt(?:-\d+)?", tool)]
    if len(named) == 1:
        return named[0]
    advice = "name the tool that wrote it, as in --tool my-opt=build/bin/my-opt"
    present = named or [tool for tool in OPT_TOOLS if host.toolchain.find(tool)]
    if not present:
        raise NoTool(f"{shown(program.path)}: no tool here can run its pipeline; {advice}")
    unknown = {}
    if program.text is not None:
        for tool in present:
            said = _try(tool, ["empty.mlir", *args], host).diagnostic
            if found := _UNKNOWN_PASS.search(said):
                unknown[tool] = found[0]
    able = [tool for tool in present if tool not in unknown]
    if not able:
        reasons = "".join(f"\n  {tool}: {reason}" for tool, reason in unknown.items())
        raise NoTool(f"{shown(program.path)}: no tool here knows its pipeline; {advice}{reasons}")
    parsing = (tool for tool in able if _try(tool, [str(program.path)], host).status != "error")
    return next(parsing, able[0])


def _try(tool: str, words: list[str], host: LocalHost) -> Outcome:
    step = Step("probe", "passes", Command(tool, (*words, "-o", os.devnull)))
    return host.executor.call(step, {"empty.mlir": "module {}"})
