"""`farm init`: writes a first suite and a config, and overwrites nothing."""

import os
from pathlib import Path
from typing import Any

from farm.config import USUAL_FILE, Config
from farm.reports.console import say
from farm.suite.loader import SUFFIXES, case_of_file
from farm.suite.selection import Selection
from farm.support.exits import Mistake
from farm.support.files import shown
from farm.support.text import printable
from farm.support.yaml12 import to_yaml
from farm.targets import program_files
from farm.workflows.programs.cases import draft_files

_SUITES = Path("suites")
_CONFIG = """\
# The settings of every `farm` command that is run in this folder. Paths start from this file.
limits:
  timeout: 120  # seconds for each step

# To give a compiler flags, in place of its usual ones:
# flags:
#   iree-cpu: [--iree-llvmcpu-target-cpu=host, --iree-opt-level=O3]

# To test your own build:
# toolchain: mine
# toolchains:
#   mine: {tools: {iree-compile: build/tools/iree-compile}}
"""
_FIRST_SUITE = """\
# A case is a program, its inputs, and a way to know the right answer.
# `farm run` compiles each for XLA and IREE, executes it, and compares what it gives.
cases:
  - name: scale_and_add
    frontend: stablehlo
    source: |
      func.func @main(%x: tensor<4xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
        %two = stablehlo.constant dense<2.0> : tensor<4xf32>
        %scaled = stablehlo.multiply %x, %two : tensor<4xf32>
        %sum = stablehlo.add %scaled, %y : tensor<4xf32>
        return %sum : tensor<4xf32>
      }
    inputs: [4xf32=1 2 3 4, 4xf32=10 20 30 40]
    reference: {outputs: [4xf32=12 24 36 48]}

  # With no `reference`, the farm works out the right answer by itself, on the CPU.
  - name: softmax
    frontend: jax
    source: |
      import jax
      def main(x):
          return jax.nn.softmax(x)
    matrix: {rows: [1, 5]}  # one case for each value
    inputs: ["${rows}x8xf32=random"]
"""


def initialise(program: Path | None, asked: Selection, config: Config) -> None:
    """Write a suite for `program`, or else one of examples, and a config."""
    if program and not program_files.is_program(program):
        problem = f"not one of {', '.join(program_files.SUFFIXES)}"
        raise Mistake(f"{shown(program)}: {problem if program.exists() else 'no such file'}")
    if os.path.lexists(_SUITES) and not _SUITES.is_dir():
        raise Mistake(f"{_SUITES} is not a folder")
    name = program.stem if program else "first"
    namesakes = [_SUITES / f"{name}{suffix}" for suffix in SUFFIXES]
    suite = next(filter(os.path.lexists, namesakes), namesakes[0])
    text = _FIRST_SUITE
    if program and not os.path.lexists(suite):
        text = _suite_for(program, asked, config)
    _write_if_absent(suite, text)
    _write_if_absent(Path(USUAL_FILE), _CONFIG)
    say("To run it: farm run")


def _write_if_absent(path: Path, text: str) -> None:
    path.parent.mkdir(exist_ok=True)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        say(f"Left {path} as it was", "yellow")
    else:
        say(f"Wrote {path}")


def _suite_for(program: Path, asked: Selection, config: Config) -> str:
    (drafts,) = draft_files([program], asked, config).values()
    cases = []
    for draft in drafts:
        case_of_file(draft.written, program, config.catalog())  # to refuse what would not load
        cases.append(_from_the_suites(draft.written, program))
    notes = "".join(f"# {' '.join(printable(draft.note).split())}\n" for draft in drafts)
    return notes + to_yaml({"cases": cases})


def _from_the_suites(written: dict[str, Any], program: Path) -> dict[str, Any]:
    """Return a case whose paths start from the suites' folder, and not from the program's."""

    def moved(path: Path | str) -> str:
        return os.path.relpath(Path(path).resolve(), _SUITES.resolve())

    def moved_tensor(tensor: Any) -> Any:
        kind, at, file = str(tensor).partition("@")
        return f"{kind}@{moved(file)}" if at else tensor

    case = dict(written)
    if "file" in case:
        case["file"] = moved(program)
    if "files" in case:
        _link_among_the_suites(program)
    if isinstance(case.get("inputs"), list):
        case["inputs"] = list(map(moved_tensor, case["inputs"]))
    if isinstance(case.get("reference"), dict):
        case["reference"] = {"outputs": list(map(moved_tensor, case["reference"]["outputs"]))}
    return case


def _link_among_the_suites(file: Path) -> None:
    """Link to a file that a case lists under `files`, which must lie in its suite's folder."""
    link = _SUITES / file.name
    _SUITES.mkdir(exist_ok=True)
    if not os.path.lexists(link):
        link.symlink_to(os.path.relpath(file.resolve(), _SUITES.resolve()))
        say(f"Linked {link}")
    elif not (link.exists() and link.samefile(file)):
        raise Mistake(f"{link} is in the way of a link to {shown(file)}")
