"""Shrinks a failing case while it fails in the same way: passes and flags first, then the IR."""

import json
import time
from functools import partial
from pathlib import Path
from typing import Any

from farm.config import Config
from farm.execution.toolchains.toolchain import open_toolchain
from farm.jobs.host import Host
from farm.reports import wording
from farm.reports.console import say
from farm.runs.folder import require_empty
from farm.runs.results import Result
from farm.suite.case import Case
from farm.suite.catalog import frontend_of
from farm.suite.schema import Flags, FrontendSpec, Reference
from farm.suite.tensors import Tensor
from farm.support.exits import Mistake, NoAnswer
from farm.support.files import shown
from farm.support.text import counted
from farm.targets.protocol.frontend import MLIR_FORMS
from farm.workflows.triage import ir_edits
from farm.workflows.triage.reduced_suite import write_suite
from farm.workflows.triage.shrinking import (
    shrink_argument,
    shrink_each,
    shrink_list,
    shrink_pipeline,
)
from farm_runners.protocol.actions import EXPECTED, INPUTS, SOURCE
from farm_runners.protocol.mlir_text import header


def read_failure(folder: Path) -> tuple[Case, Result, Config]:
    try:
        record = json.loads((folder / "failure.json").read_bytes())
        case = Case.model_validate(record["case"])
        result = Result.from_line(json.dumps(record["result"]))
        config = Config.model_validate(record["config"])
    except (OSError, ValueError, KeyError, TypeError):
        raise Mistake(
            f"{shown(folder)} is not a failure's folder: it has no whole failure.json"
        ) from None
    if not result.failed:
        raise Mistake(
            f"{result.id} is {result.status}, which is no fault of a compiler's to reduce"
        )
    return case, result, config.overridden(retries=0)


def reduce_failure(
    case: Case, result: Result, config: Config, folder: Path, out: Path, budget: float
) -> None:
    require_empty(out)
    with Host(config, open_toolchain(config)) as host:
        reducer = Reducer(_standalone(case, folder), result, host, budget)
        if (again := reducer.run(reducer.case)).fault != result.fault:
            raise NoAnswer(
                f"the failure does not show here; what happens is {wording.headline(again)}"
            )
        try:
            # What a pattern or an expected error asks of the IR, any smaller IR would lack too.
            if result.status != "mismatch" or result.stage == "compare":
                reducer.drop_checks()
                reducer.become_ir(folder)
                reducer.shrink_steps()
                reducer.shrink_ir()
        finally:  # an interrupted reduction keeps what it has
            command = write_suite(reducer.case, result, host, out)
    say(f"{wording.headline(result)}", "bold")
    say(f"Before: {_size(case)}\nAfter:  {_size(reducer.case)}")
    ending = "; the budget ran out first" if reducer.is_out_of_time else ""
    say(f"{counted(reducer.trials, 'trial')}{ending}. To run it: {command}")


def _size(case: Case) -> str:
    lines = counted(len((case.source or "").splitlines()), "line")
    steps = counted(len(case.passes), "pass step")
    flags = sum(map(len, [*case.flags.by_key.values(), *(step.args for step in case.passes)]))
    language = case.frontend if isinstance(case.frontend, str) else "source"
    return f"{lines} of {language}, {steps}, {counted(flags, 'flag')}"


def _standalone(case: Case, folder: Path) -> Case:
    """With its files from the folder, and the very inputs that it failed on."""
    files = {name: folder / SOURCE / name for name in case.attachments}
    inputs = list(case.inputs)
    for at, tensor in enumerate(inputs):
        if tensor.is_random:
            files[f"{INPUTS}/{at}.npy"] = folder / INPUTS / f"{at}.npy"
            inputs[at] = Tensor(file=f"{SOURCE}/{INPUTS}/{at}.npy", dynamic=tensor.dynamic)
    return case.model_copy(update={"attachments": files, "inputs": tuple(inputs), "known": ()})


def _frontend_for(form: str, accepts: tuple[str, ...]) -> str | FrontendSpec:
    if form.startswith("stablehlo"):
        return "stablehlo"
    return (
        "mlir"
        if form not in accepts or "mlir" in accepts
        else FrontendSpec(emits=form, suffix=".mlir")
    )


class Reducer:
    def __init__(self, case: Case, result: Result, host: Host, budget: float) -> None:
        self.case, self.trials = case, 0
        self._result, self._host = result, host
        self._deadline = time.monotonic() + budget
        self._refused: set[str] = set()

    @property
    def is_out_of_time(self) -> bool:
        return time.monotonic() > self._deadline

    def run(self, case: Case) -> Result:
        self.trials += 1
        (finding,) = self._host.runner.run_case(case, None)
        return finding.result

    def adopt(self, **changes: Any) -> bool:
        """Make these changes to the case if it still fails as it did."""
        candidate = self.case.model_copy(update=changes)
        if candidate == self.case:
            return True
        if self.is_out_of_time or (key := repr(candidate)) in self._refused:
            return False
        if self.run(candidate).fault != self._result.fault:
            self._refused.add(key)
            return False
        self.case = candidate
        return True

    def drop_checks(self) -> None:
        unchecked = {"contains": (), "absent": ()}
        self.adopt(passes=tuple(step.model_copy(update=unchecked) for step in self.case.passes))
        if self._result.stage not in ("execute", "compare") and self.case.expect == "pass":
            self.adopt(expect="compile-only", reference=None, tolerance=())

    def become_ir(self, folder: Path) -> None:
        case, frontend = self.case, frontend_of(self.case.frontend)
        target = self._host.catalog[self._result.target]
        form = frontend.form_for(target.backend.accepts, has_passes=True) or ""
        imported = next(folder.glob("**/0-import.mlir"), None)
        if imported and self._result.stage != "import":
            reference, files = case.reference, dict(case.attachments)
            if case.expect != "pass":
                reference = None
            elif isinstance(reference, str) and reference != "checks":
                names = [
                    f"{EXPECTED}/{at}.npy" for at in range(len(list((folder / EXPECTED).iterdir())))
                ]
                files |= {name: folder / name for name in names}
                reference = Reference(
                    outputs=tuple(Tensor(file=f"{SOURCE}/{name}") for name in names)
                )
            self.adopt(
                frontend=_frontend_for(form, target.backend.accepts),
                source=imported.read_text(),
                entry=frontend.entry_in(form, case.entry),
                reference=reference,
                attachments=files,
                requires=(),
                options={},
            )
        if self.case.expect != "pass":
            self.adopt(inputs=())
        elif self.case.frontend == "stablehlo":
            self.adopt(reference="interpreter")  # the one that follows the IR as it shrinks

    def shrink_steps(self) -> None:
        shrink_list(self.case.passes, lambda kept: self.adopt(passes=tuple(kept)))
        for at in range(len(self.case.passes)):
            self._shrink_pass_step(at)
        for key, flags in self.case.flags.by_key.items():
            shrink_list(flags, partial(self._adopt_flags, key))
        shrink_list(list(self.case.env.items()), lambda kept: self.adopt(env=dict(kept)))

    def _adopt_flags(self, key: str, kept: list[str]) -> bool:
        return self.adopt(flags=Flags.model_validate(self.case.flags.by_key | {key: kept}))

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
        # Against fixed expected outputs, any change of meaning would pass for the fault.
        keeps_meaning = self.case.expect == "pass" and self.case.reference != "interpreter"
        self.adopt(source=ir_edits.without_comments(self._text))
        if keeps_meaning and "memref<" in self._text:
            return
        before = ""
        while before != self._text and not self.is_out_of_time:
            before = self._text
            if not keeps_meaning:
                self._drop_results()
            for operand in (None,) if keeps_meaning else (None, 0, 1):
                self._drop_operations(operand, keeps_meaning)
            if before == self._text and not keeps_meaning and not self.case.inputs:
                self._cut_an_operation()
        self._drop_arguments()

    @property
    def _text(self) -> str:
        return self.case.source or ""

    def _drop_results(self) -> None:
        text, entry = self._text, self.case.entry
        count = len(found.results) if (found := header(text, entry)) else 0
        shrink_list(
            range(count),
            lambda kept: (
                bool(kept) and self.adopt(source=ir_edits.keeping_results(text, entry, kept))
            ),
        )

    def _drop_operations(self, operand: int | None, keeps_meaning: bool) -> None:
        text = self._text
        found = [
            op
            for op in ir_edits.operations(text, self.case.entry)
            if op.defines or not keeps_meaning
        ]

        def holds(kept: list[ir_edits.Operation]) -> bool:
            if self.is_out_of_time:
                return False
            return self.adopt(source=ir_edits.without(text, set(found) - set(kept), operand))

        shrink_list(found, holds)

    def _cut_an_operation(self) -> None:
        text, entry = self._text, self.case.entry
        found = ir_edits.operations(text, entry)
        outermost = min(
            (op.depth for op in found if "".join(op.defines).startswith("%")), default=0
        )
        for operation in reversed([op for op in found if op.depth == outermost]):
            cut = ir_edits.as_argument(text, entry, operation)
            if cut != text and self.adopt(source=cut):
                return

    def _drop_arguments(self) -> None:
        text, entry, inputs = self._text, self.case.entry, self.case.inputs
        count = len(found.arguments) if (found := header(text, entry)) else 0
        shrink_list(
            range(count),
            lambda kept: self.adopt(
                source=ir_edits.keeping_arguments(text, entry, kept),
                inputs=tuple(tensor for at, tensor in enumerate(inputs) if at in kept),
            ),
        )
