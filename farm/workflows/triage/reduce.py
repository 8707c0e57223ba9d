"""Shrinks a failing case while it fails in the same way: passes and flags first, then the IR."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from farm.config import Config
from farm.execution.toolchains.toolchain import open_toolchain
from farm.jobs.host import LocalHost
from farm.reports import wording
from farm.reports.console import say
from farm.runs.folder import require_empty
from farm.runs.results import Result, is_same_fault
from farm.suite.case import Case, CaseCall
from farm.suite.catalog import frontend_of, reference_of
from farm.suite.schema import FrontendSpec, InputsFrom, Tolerance
from farm.support.exits import Mistake, NoAnswer
from farm.support.files import shown
from farm.support.text import counted
from farm.targets import Invocation
from farm.targets.protocol.frontend import MLIR_FORMS
from farm.workflows.triage import ir_edits
from farm.workflows.triage.budget import OutOfTime, budget_of
from farm.workflows.triage.likeness import kind_of
from farm.workflows.triage.program_shrinker import ProgramShrinker
from farm.workflows.triage.reduced_report import write_report
from farm.workflows.triage.reduced_suite import write_suite
from farm.workflows.triage.shrinking import (
    shrink_argument,
    shrink_each,
    shrink_list,
    shrink_pipeline,
)
from farm.workflows.triage.stored_failure import expecting, saved, standalone, with_weights
from farm_runners.protocol import weights
from farm_runners.protocol.actions import EXPECTED, INPUTS
from farm_runners.protocol.lit_files import ALONE
from farm_runners.protocol.mlir_text import header


def reduce_failure(
    case: Case, result: Result, config: Config, folder: Path, out: Path, budget: float
) -> None:
    if case.lit:
        advice = f"; run {shown(folder / ALONE)}, and reduce its failure"
        problem = f"{result.id} is a lit test, which cannot be reduced"
        raise Mistake(problem + advice if (folder / ALONE).exists() else problem)
    require_empty(out)
    with LocalHost(config, open_toolchain(config)) as host:
        reducer = Reducer(standalone(case, folder), result, host, folder)
        ending = ""
        try:
            with budget_of(budget):
                reducer.confirm()
                reducer.reduce()
        except OutOfTime:
            ending = "; the budget ran out first"
        finally:  # an interrupted reduction keeps what it has
            if ending or reducer.is_confirmed:
                command = write_suite(with_weights(reducer.smallest, folder), result, host, out)
        report = None if ending else write_report(with_weights(reducer.smallest, folder), host, out)
    say(f"{wording.headline(result)}", "bold")
    say(f"Before: {_size(case)}\nAfter:  {_size(reducer.smallest)}")
    say(f"{counted(reducer.trials, 'trial')}{ending}. To run it: {command}")
    say(f"Bug report: {shown(report or folder / 'report.md')}")
    if reducer.smallest.source == case.source:
        locate = wording.locate(folder, result)
        if locate:
            say(f"To find the operation that goes wrong: {locate}")


def _size(case: Case) -> str:
    lines = counted(len((case.source or "").splitlines()), "line")
    steps = counted(len(case.passes), "pass step")
    flags = sum(len(words) for words in case.flags.values())
    flags += sum(len(step.args) for step in case.passes)
    language = case.frontend if isinstance(case.frontend, str) else "source"
    return f"{lines} of {language}, {steps}, {counted(flags, 'flag')}"


def _frontend_for(form: str, accepts: tuple[str, ...]) -> str | FrontendSpec:
    if form.startswith("stablehlo"):
        return "stablehlo"
    if form not in accepts or "mlir" in accepts:
        return "mlir"
    return FrontendSpec(emits=form, suffix=".mlir")


class Reducer:
    """Shrinks a failing case, keeping each change after which it fails in the same way.

    It edits IR without its weights, and puts them back only to run it.
    """

    def __init__(self, case: Case, result: Result, host: LocalHost, folder: Path) -> None:
        self.case = case
        self.trials = 0
        self.is_confirmed = False
        self._result = result
        self._host = host
        self._folder = folder
        self._refused: set[str] = set()  # the candidates that did not fail in the same way
        self._written = case

    @property
    def smallest(self) -> Case:
        """The smallest failing case so far."""
        if weights.bytes_in(self._text.encode()) <= weights.LARGE:
            return self.case
        if not frontend_of(self._written.frontend).imports:
            return self.case
        # IR that still has a model's weights in it is larger than the program it came from.
        case = self.case
        return replace(self._written, passes=case.passes, flags=case.flags, env=case.env)

    def run(self, case: Case) -> Result:
        self.trials += 1
        (finding,) = self._host.runner.run_case(with_weights(case, self._folder), None)
        return finding.result

    def confirm(self) -> None:
        again = self.run(self.case)
        if not is_same_fault(self._result.fault, again.fault):
            raise NoAnswer(
                f"the failure does not show here; what happens is {wording.headline(again)}"
            )
        self._result = again  # an earlier release may have stored a less exact signature
        self.is_confirmed = True

    def reduce(self) -> None:
        # A missed pattern or expected error is not reduced: any smaller IR would miss it too.
        if self._result.status != "mismatch" or self._result.stage == "compare":
            self.drop_checks()
            self.become_ir()
            self.drop_weights()
            self.shrink_steps()
            self.shrink_ir()
            self.shrink_program()

    def adopt(self, **changes: Any) -> bool:
        """Make these changes to the case if it still fails as it did."""
        return self._adopt(replace(self.case, **changes), lambda result: result.fault)

    def _adopt(self, candidate: Case, way_of: Callable[[Result], object]) -> bool:
        if candidate == self.case:
            return True
        key = repr(candidate)
        if key in self._refused:
            return False
        if way_of(self.run(candidate)) != way_of(self._result):
            self._refused.add(key)
            return False
        self.case = candidate
        return True

    def drop_checks(self) -> None:
        unchecked = {"contains": (), "absent": (), "filecheck": False}
        self.adopt(passes=tuple(step.model_copy(update=unchecked) for step in self.case.passes))
        if self._result.stage not in ("execute", "compare") and self.case.expect == "pass":
            unjudged = self.case.calls_with(reference=None, tolerance=Tolerance())
            self.adopt(expect="compile-only", calls=unjudged)
        self._written = self.case

    def become_ir(self) -> None:
        """Replace the program with the IR that was imported from it, and simplify its calls."""
        case = self.case
        frontend = frontend_of(case.frontend)
        target = self._host.catalog[self._result.target]
        form = frontend.form_for(target.backend.accepts, has_passes=True) or ""
        imported = next(self._folder.glob("**/0-import.mlir*"), None)
        if imported and self._result.stage != "import":
            files = dict(case.attachments)
            calls = []
            for call, invocation in zip(case.calls, case.invocations, strict=True):
                entry = frontend.entry_in(form, call.entry, invocation.imported_as)
                calls.append(replace(self._as_stored(call, invocation, files), entry=entry))
            self.adopt(
                frontend=_frontend_for(form, target.backend.accepts),
                source=imported.read_text(),
                entry=frontend.entry_in(form, case.entry),
                calls=tuple(calls),
                attachments=files,
                requires=(),
                options={},
            )
        if self.case.expect != "pass":
            self.adopt(calls=(CaseCall(self.case.entry),), keeps_state=False)
        elif self.case.frontend == "stablehlo" and not self.case.keeps_state:
            # Only a reference that runs the IR itself stays valid as the IR shrinks.
            reference = case.calls[0].reference
            if not reference or not reference.follows_ir:
                reference = reference_of("evaluator")
            self.adopt(calls=self.case.calls_with(reference=reference))

    def _as_stored(
        self, call: CaseCall, invocation: Invocation, files: dict[str, Path]
    ) -> CaseCall:
        """Return the call with saved tensors for any inputs or reference that need the program."""
        inputs, reference = call.inputs, call.reference
        # A backward pass has cotangents among its inputs, which no description gives.
        has_function = isinstance(inputs, InputsFrom) or self.case.options.get("backward")
        if has_function:
            inputs = saved(self._folder, invocation.folder(INPUTS), files)
        if self.case.expect != "pass" or not reference:
            reference = None
        elif not reference.is_in_program and (has_function or reference.reads_program):
            reference = expecting(saved(self._folder, invocation.folder(EXPECTED), files))
        return replace(call, inputs=inputs, reference=reference)

    def drop_weights(self) -> None:
        lean = self._text.encode()
        if weights.bytes_in(lean) and not self._must_keep_meaning:
            self.adopt(source=weights.as_splats(lean).decode())

    @property
    def _must_keep_meaning(self) -> bool:
        """Whether edits must preserve what the program computes.

        Against fixed expected outputs, any change of meaning would look like the fault.
        """
        return self.case.expect == "pass" and not all(
            call.reference and call.reference.follows_ir for call in self.case.calls
        )

    def shrink_steps(self) -> None:
        shrink_list(self.case.passes, lambda kept: self.adopt(passes=tuple(kept)))
        for at in range(len(self.case.passes)):
            self._shrink_pass_step(at)
        for key, flags in self.case.flags.items():
            shrink_list(flags, partial(self._adopt_flags, key))
        shrink_list(list(self.case.env.items()), lambda kept: self.adopt(env=dict(kept)))

    def _adopt_flags(self, key: str, kept: list[str]) -> bool:
        flags = self.case.flags | {key: tuple(kept)}
        return self.adopt(flags={name: words for name, words in flags.items() if words})

    def _shrink_pass_step(self, at: int) -> None:
        def adopt_step(**changes: Any) -> bool:
            passes = list(self.case.passes)
            passes[at] = passes[at].model_copy(update=changes)
            return self.adopt(passes=tuple(passes))

        step = self.case.passes[at]
        shrink_each(step.args, lambda kept: adopt_step(args=tuple(kept)), shrink_argument)
        if step.pipeline:
            shrink_pipeline(step.pipeline, lambda pipeline: adopt_step(pipeline=pipeline))

    def shrink_ir(self) -> None:
        frontend = frontend_of(self.case.frontend)
        if frontend.imports or frontend.emits[0] not in MLIR_FORMS or self.case.source is None:
            return
        keeps_meaning = self._must_keep_meaning
        self.adopt(source=ir_edits.without_comments(self._text))
        if self.case.keeps_state or (keeps_meaning and "memref<" in self._text):
            return
        # The operands to try in place of a removed result. None removes only unused operations.
        operands = (None,) if keeps_meaning else (None, 0, 1)
        before = ""
        while before != self._text:
            before = self._text
            if not keeps_meaning:
                self._drop_results()
            for operand in operands:
                self._drop_operations(operand, keeps_meaning)
            if before == self._text and not keeps_meaning and not self.case.calls[0].inputs:
                self._cut_an_operation()
        self._drop_arguments()

    def shrink_program(self) -> None:
        """Shrink what is left by its values, shapes and dtypes, if the farm can compute those."""
        if self._must_keep_meaning or weights.bytes_in(self._text.encode()):
            return
        # A signature may have the sizes and the dtypes in it, and those now change.
        shrinker = ProgramShrinker(
            self.case, self._host.executor, partial(self._adopt, way_of=kind_of)
        )
        shrinker.drop_operations()
        shrinker.simplify()

    @property
    def _text(self) -> str:
        return self.case.source or ""

    def _drop_results(self) -> None:
        text = self._text
        entry = self.case.entry
        signature = header(text, entry)
        if not signature:
            return

        def holds(kept: list[int]) -> bool:
            if not kept:
                return False
            return self.adopt(source=ir_edits.keeping_results(text, entry, kept))

        shrink_list(range(len(signature.results)), holds)

    def _drop_operations(self, operand: int | None, keeps_meaning: bool) -> None:
        text = self._text
        found = ir_edits.operations(text, self.case.entry)
        if keeps_meaning:
            found = [op for op in found if op.defines]

        def holds(kept: list[ir_edits.OperationText]) -> bool:
            smaller = ir_edits.without(text, set(found) - set(kept), operand)
            return self.adopt(source=ir_edits.without_unused_resources(smaller))

        shrink_list(found, holds)

    def _cut_an_operation(self) -> None:
        """Turn one operation into an argument: the last top-level one that keeps the failure."""
        text = self._text
        entry = self.case.entry
        found = ir_edits.operations(text, entry)
        with_values = [op for op in found if op.defines and op.defines[0].startswith("%")]
        outermost = min((op.depth for op in with_values), default=0)
        for operation in reversed([op for op in found if op.depth == outermost]):
            cut = ir_edits.as_argument(text, entry, operation)
            if cut != text and self.adopt(source=cut):
                return

    def _drop_arguments(self) -> None:
        text = self._text
        entry = self.case.entry
        inputs = self.case.calls[0].tensors
        signature = header(text, entry)
        if not signature:
            return

        def holds(kept: list[int]) -> bool:
            source = ir_edits.keeping_arguments(text, entry, kept)
            kept_inputs = tuple(tensor for at, tensor in enumerate(inputs) if at in kept)
            return self.adopt(source=source, calls=self.case.calls_with(inputs=kept_inputs))

        shrink_list(range(len(signature.arguments)), holds)
