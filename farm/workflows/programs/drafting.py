"""Writes the cases for a program's file, as a user would have written them in a suite."""

import os
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from farm.jobs.host import LocalHost
from farm.jobs.workspace import Workspace
from farm.suite.catalog import frontend_of
from farm.suite.loader import case_of_file
from farm.suite.selection import Selection
from farm.support.exits import Mistake, suggest
from farm.support.files import shown
from farm.support.text import counted
from farm.targets import program_files
from farm.targets.registry import PASSES
from farm.workflows.programs import reproducers
from farm.workflows.programs.reading import ProgramFile
from farm_runners.protocol import mlir_text
from farm_runners.protocol.python_text import imports_of

Written = dict[str, Any]

_UNKNOWN_SIZE = 4
_UNTYPED = {"shape": [4, 4], "dtype": "f32"}  # for an argument of a Python function
_INPUT_FUNCTIONS = ("example", "example_inputs", "get_inputs")
_FRAMEWORKS = {
    "jax": {"jax", "flax", "equinox", "optax"},
    "torch": {"torch", "torchvision", "transformers"},
}


@dataclass(frozen=True)
class CaseDraft:
    """A case as it is written, and a sentence that tells the user what was chosen for them."""

    written: Written
    note: str


class Drafter:
    """Drafts the cases of one program's file, with what the command line says of its call."""

    def __init__(self, program: ProgramFile, asked: Selection, host: LocalHost) -> None:
        self._program = program
        self._asked = asked
        self._host = host
        self._frontend = self._choose_frontend()

    def drafts(self) -> list[CaseDraft]:
        """Return a case for each function to call, or one that only compiles the whole."""
        asked = self._asked
        common = {"frontend": self._frontend, **self._program_keys()}
        if targets := self._named_targets():
            common["targets"] = targets
        try:
            step = reproducers.pass_step(self._program, self._host)
        except reproducers.NoTool:
            if not reproducers.is_of_a_whole_compile(self._program):
                raise
            return self._of_a_whole_compile(common)
        if step:
            common["passes"] = [step]
            if not (targets or asked.inputs or asked.expected or asked.entry):
                note = f"a crash reproducer, whose pipeline {step['tool']} runs"
                return [CaseDraft(_named(self._one_entry()) | common | {"targets": []}, note)]
        return self._for_targets(common)

    def _of_a_whole_compile(self, common: Written) -> list[CaseDraft]:
        """Draft a reproducer for the compiler that wrote it, which has its pipeline built in."""
        usual = list(frontend_of("mlir").targets)
        drafts = self._for_targets(common | {"targets": common.get("targets", usual)})
        note = "its pipeline is the compiler's own, so that runs it, with the target's flags"
        return [replace(draft, note=f"{note}; {draft.note}") for draft in drafts]

    def _for_targets(self, common: Written) -> list[CaseDraft]:
        if why := self._why_no_reference():
            return [self._compiling(common, why)]
        return [self._calling(common, entry) for entry in self._entries()]

    def _refusal(self, problem: str) -> Mistake:
        return Mistake(f"{shown(self._program.path)}: {problem}")

    def _choose_frontend(self) -> str:
        program = self._program
        if program.is_mlir:
            is_stablehlo = program.dialects <= program_files.STABLEHLO_DIALECTS
            return "stablehlo" if is_stablehlo and program.functions else "mlir"
        if program.suffix != ".py":
            return {".hlo": "hlo", ".onnx": "onnx", ".pt2": "torch"}[program.suffix]
        imported = imports_of(program.text or "").top_level
        used = [name for name in _FRAMEWORKS if name in imported]
        used = used or [name for name, modules in _FRAMEWORKS.items() if modules & imported]
        if len(used) > 1:
            raise self._refusal("it imports both jax and torch; write a suite, with its `frontend`")
        return used[0] if used else "jax"

    def _program_keys(self) -> Written:
        name, text = self._program.path.name, self._program.text
        if self._program.suffix == ".pt2":
            return {"source": program_files.ARCHIVE_PROGRAM.format(name=name), "files": [name]}
        if text is None:
            return {"file": name}
        source = mlir_text.without_reproducer(text) if self._program.is_mlir else text
        if source == text and "${" not in text:
            return {"file": name}
        return {"source": source.replace("${", "$${")}  # it would be read as a placeholder

    def _named_targets(self) -> list[str]:
        """Return the targets that `--target` and `--id` name, since no suite does."""
        prefix = f"{self._program.path.stem}::"
        of_ids = (id.rpartition("@")[2] for id in self._asked.ids if id.startswith(prefix))
        names = dict.fromkeys([*self._asked.targets, *of_ids])
        return [name for name in names if name != PASSES and name in self._host.catalog]

    def _why_no_reference(self) -> str | None:
        program = self._program
        if self._asked.expected:
            return None
        if program.why_unread:
            return f"no parser here reads it ({program.why_unread})"
        if program.is_mlir and not program.functions:
            return "it has no public function"
        if self._frontend == "mlir" and "check" not in program.dialects:
            others = sorted(program.dialects - program_files.STABLEHLO_DIALECTS)
            return f"the farm has no reference for {', '.join(others)}"
        return None

    def _entries(self) -> list[str]:
        """Return the functions to call: the one asked for, or `main`, or else every public one."""
        functions, asked = self._program.functions, self._asked
        if asked.entry or self._program.why_unread or "main" in functions:
            return [self._one_entry()]
        entries = [name for name in functions if name not in _INPUT_FUNCTIONS]
        if not entries:
            raise self._refusal("it defines no function to call; name one `main`")
        is_ambiguous = asked.inputs or asked.expected or not self._program.is_mlir
        if len(entries) > 1 and is_ambiguous:
            raise self._refusal(f"it has no `main`; give --entry, one of {', '.join(entries)}")
        return entries

    def _one_entry(self) -> str:
        """Return the function that is asked for, or `main`, or else the first."""
        program, entry = self._program, self._asked.entry
        functions = list(program.functions)
        if not entry:
            functions = functions or mlir_text.function_names(program.text or "")
            return "main" if "main" in functions or not functions else functions[0]
        if entry not in functions and not program.why_unread:
            raise self._refusal(f"--entry {entry}: no such function; {suggest(entry, functions)}")
        return entry

    def _compiling(self, common: Written, why: str, entry: str | None = None) -> CaseDraft:
        if self._asked.inputs:
            raise self._refusal(f"--input needs --expected too, as {why}")
        written = _named(entry or self._one_entry()) | common | {"expect": "compile-only"}
        if entry:  # some targets compile for the sizes of the inputs
            written["inputs"] = next(self._guessed_inputs(entry), [])
        return CaseDraft(
            written, f"only compiled, as {why}. To execute it, give --input and --expected"
        )

    def _calling(self, common: Written, entry: str) -> CaseDraft:
        asked = self._asked
        written = _named(entry) | common
        if asked.expected:
            written["reference"] = {"outputs": list(asked.expected)}
        elif self._frontend == "mlir":
            written["reference"] = "checks"
        if asked.inputs or asked.expected:
            return _described(written | {"inputs": self._given_inputs(entry)})
        if self._program.suffix == ".py":
            # If the guess is wrong, only the program's own exception can say what it takes.
            return _described(written | {"inputs": self._python_inputs(entry)}, is_guess=True)
        why = self._why_no_inputs(entry)
        if self._program.suffix == ".pt2" and not why:  # it has run on such inputs already
            return _described(written | {"inputs": next(self._guessed_inputs(entry))})
        for inputs in self._guessed_inputs(entry):
            why = self._why_reference_fails(written | {"inputs": inputs})
            if not why:
                return _described(written | {"inputs": inputs})
        if not self._program.is_mlir and self._why_no_inputs(entry):
            raise self._refusal(f"{why}; give --input")
        return self._compiling(common, why or "", entry)

    def _given_inputs(self, entry: str) -> list[str]:
        given, taken = self._asked.inputs, self._program.functions.get(entry)
        # A Python function may take more than those that it requires.
        may_take_more = self._program.suffix == ".py" and len(given) >= len(taken or ())
        if taken is not None and len(given) != len(taken) and not may_take_more:
            inputs = counted(len(taken), "input")
            raise self._refusal(f"`{entry}` takes {inputs}, and --input gives {len(given)}")
        return list(given)

    def _python_inputs(self, entry: str) -> Any:
        functions = self._program.functions
        for name in _INPUT_FUNCTIONS:
            if functions.get(name) == []:
                return {"from": name}
        return [_random(_UNTYPED) for _ in functions[entry]]

    def _why_no_inputs(self, entry: str) -> str | None:
        for argument in self._program.functions[entry]:
            if "type" in argument:
                return f"no input can be made for a {argument['type']}"
        return None

    def _guessed_inputs(self, entry: str) -> Iterator[list[Any]]:
        """Yield random inputs, and then the same with integers that are safe as indices."""
        if self._why_no_inputs(entry):
            return
        arguments = self._program.functions[entry]
        yield list(map(_random, arguments))
        may_index = [each["dtype"] in ("i32", "i64") and "range" not in each for each in arguments]
        if any(may_index):
            yield [
                _random(each | {"range": [0, 1]} if is_index else each)
                for each, is_index in zip(arguments, may_index, strict=True)
            ]

    def _why_reference_fails(self, written: Written) -> str | None:
        """Try the case's reference. If that failed in the run, no compiler would be reached.

        The run takes what it computes from the cache.
        """
        host = self._host
        case = case_of_file(written, self._program.path, host.catalog)
        plan = host.planner.plan(case, case.targets[0])
        steps = [step for step in plan.building if step.stage == "reference"]
        steps = [step for step in steps if not step.derives_bounds]
        if not steps:
            return None
        with Workspace(host.executor, case, triage=False) as workspace:
            outcome = workspace.build_steps(replace(plan, building=steps))[-1].outcome
        if outcome.status == "done":
            return None
        return f"its reference cannot run ({outcome.signature or outcome.message})"


def _named(entry: str) -> Written:
    name = "".join(char for char in entry.replace("::", ".") if char not in "[]@")
    return {"name": name} if entry == "main" else {"name": name, "entry": entry}


def _random(argument: dict[str, Any]) -> Any:
    """Spell a random tensor for an argument, in the short form if that can say it."""
    shape = [_UNKNOWN_SIZE if size is None else size for size in argument["shape"]]
    more = {key: argument[key] for key in ("range", "dynamic") if argument.get(key)}
    if more:
        return {"shape": shape, "dtype": argument["dtype"], **more}
    return "x".join([*map(str, shape), f"{argument['dtype']}=random"])


def _described(written: Written, is_guess: bool = False) -> CaseDraft:
    inputs = written["inputs"]
    if isinstance(inputs, dict):
        arguments = f"*{inputs['from']}()"
    else:
        arguments = ", ".join(map(_briefly, inputs))
    note = f"{written['frontend']}, called as {written.get('entry', 'main')}({arguments})"
    if is_guess and inputs and isinstance(inputs, list):
        note += ". Those types are a guess: --input gives others"
    return CaseDraft(written, note)


def _briefly(tensor: Any) -> str:
    if isinstance(tensor, dict):
        return "x".join([*map(str, tensor["shape"]), f"{tensor['dtype']}=random"])
    kind, at, file = tensor.partition("@")
    if at:
        return f"{kind}@{os.path.basename(file)}"
    return textwrap.shorten(tensor, 60, placeholder=" ...")
