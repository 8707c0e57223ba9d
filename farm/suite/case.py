"""A case with one set of parameters: all that its jobs need, and nothing left to look up."""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

from farm.suite.catalog import Catalog, NamedTarget, frontend_of
from farm.suite.matrix import spell
from farm.suite.schema import (
    ExpectedError,
    FrontendSpec,
    InputsFrom,
    Known,
    LitSpec,
    PassStep,
    Tolerance,
    XFail,
)
from farm.suite.tensors import Tensor
from farm.support.files import current_digest, shown
from farm.support.text import counted
from farm.targets import Invocation, Reference
from farm.targets.frontends import PASS_TOOLS
from farm.targets.registry import FRONTENDS, PASSES, REFERENCES
from farm_runners.protocol import mlir_text, redaction
from farm_runners.protocol.actions import SOURCE
from farm_runners.protocol.closeness import MeanError
from farm_runners.protocol.outcomes import Broken


@dataclass(frozen=True)
class CaseCall:
    """One call of a case's program, and what is expected of it."""

    entry: str
    inputs: tuple[Tensor, ...] | InputsFrom = ()
    reference: Reference | None = None  # a case that does not execute may have none
    # One tolerance for all outputs, or one for each.
    tolerance: Tolerance | tuple[Tolerance, ...] = field(default_factory=Tolerance)

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        """The inputs that it describes. There are none if a function gives them."""
        return () if isinstance(self.inputs, InputsFrom) else self.inputs


@dataclass(frozen=True, kw_only=True)
class Case:
    """A fully resolved case, with one combination of its matrix."""

    # Which case it is, and where it is written.
    suite: str
    name: str
    params: dict[str, Any]
    path: Path
    line: int
    link: str | None
    tags: tuple[str, ...]

    # The program. Its text is in `source` even if it came from a file, unless that is binary.
    frontend: str | FrontendSpec
    source: str | None
    origin: str  # the program's file, as the suite names it. A lit test's is absolute
    entry: str
    options: dict[str, Any]
    requires: tuple[str, ...]
    deterministic: bool  # its author vouches that what it takes from outside never changes
    files: tuple[str, ...]  # the data files among its attachments
    parameters: dict[str, str]
    attachments: dict[str, Path]  # by their names under SOURCE
    lit: LitSpec | None = None  # if it is a lit test

    # What is done with it.
    calls: tuple[CaseCall, ...]  # at least one
    keeps_state: bool  # the calls are made in turn on one loaded module
    passes: tuple[PassStep, ...]
    targets: tuple[str, ...]
    flags: dict[str, tuple[str, ...]]  # by a target's name or its family's
    env: dict[str, str]
    threads: int | None
    timeout: float | None  # None leaves it to the run's config, as for `memory`
    memory: int | None

    # What is expected.
    expect: ExpectedError | Literal["pass", "compile-only"]
    budgets: dict[str, float]
    known: tuple[Known, ...] = ()
    xfail: XFail | None = None
    idle_params: tuple[str, ...] = ()  # parameters that are in its id, but change nothing
    # The mean error of each output in the run's baseline, by target.
    baseline_errors: dict[str, dict[str, MeanError]] = field(default_factory=dict)

    # Digests. They are empty if the case was loaded only to be listed.
    content: str = ""  # of all that decides its outcome
    digests: dict[str, str] = field(default_factory=dict)  # of each attachment

    @cached_property
    def key(self) -> str:
        """The id of the case, which is that of its jobs without the target."""
        params = ",".join(f"{name}={spell(value)}" for name, value in sorted(self.params.items()))
        if params:
            return f"{self.suite}::{self.name}[{params}]"
        return f"{self.suite}::{self.name}"

    def job_id(self, target: str) -> str:
        return f"{self.key}@{target}"

    @property
    def job_ids(self) -> list[str]:
        return [self.job_id(target) for target in self.targets]

    @property
    def program(self) -> str:
        """The program's path in the case's working folder."""
        if self.lit:
            return f"{SOURCE}/program{Path(self.origin).suffix}"
        return f"{SOURCE}/program{frontend_of(self.frontend).suffix}"

    @cached_property
    def devices(self) -> int:
        """The number of devices that the program is for, according to its MLIR or its options."""
        if self.program.endswith(".mlir"):
            return mlir_text.devices(self.source or "")
        return int(self.options.get("devices", 1))

    @cached_property
    def invocations(self) -> tuple[Invocation, ...]:
        """The calls in the form that steps are given."""
        signatures = [(call.entry, _input_types(call)) for call in self.calls]
        invocations = []
        for number, call in enumerate(self.calls):
            invocation = Invocation(
                call.entry,
                dynamic=tuple(tensor.dynamic_dims for tensor in call.tensors),
                ranges=tuple(
                    (at, stated.dim, stated.min, stated.max, stated.multiple_of)
                    for at, tensor in enumerate(call.tensors)
                    for stated in tensor.ranges
                ),
            )
            if self.keeps_state:
                # An entry is imported once for each set of types that it is called with.
                imported_as = f"{call.entry}_{signatures.index(signatures[number])}"
                invocation = replace(invocation, number=number, imported_as=imported_as)
            invocations.append(invocation)
        return tuple(invocations)

    @cached_property
    def references(self) -> list[tuple[Reference, tuple[Invocation, ...]]]:
        """The references, each with the calls that it evaluates together.

        A reference that keeps state is listed once, with all its calls. Any other is listed once
        for each call.
        """
        groups: dict[object, tuple[Reference, tuple[Invocation, ...]]] = {}
        for call, invocation in zip(self.calls, self.invocations, strict=True):
            if reference := call.reference:
                group = repr(reference) if reference.keeps_state else invocation.number
                _, earlier = groups.get(group, (reference, ()))
                groups[group] = reference, (*earlier, invocation)
        return list(groups.values())

    @property
    def texts(self) -> dict[str, str]:
        """The texts of the program and the reference functions, by path in the working folder."""
        texts = {} if self.source is None else {self.program: self.source}
        for reference, calls in self.references:
            texts |= reference.python_files(calls[0])
        return texts

    def tools_under(self, catalog: Catalog) -> frozenset[str]:
        """Return the executables that the case's jobs may take from the run's toolchain."""
        targets = [catalog[name] for name in self.targets if not catalog[name].toolchain]
        names = {tool.name for target in targets for tool in target.backend.tools}
        names |= {step.tool for target in targets for step in self.passes + target.passes}
        if targets and isinstance(self.frontend, FrontendSpec):
            names |= set(self.frontend.command[:1])
        if any(step.filecheck for target in targets for step in self.passes + target.passes):
            names.add("FileCheck")
        if self.lit:
            names |= {Path(tool).name for tool in self.lit.tools}
        return frozenset(names - PASS_TOOLS.keys())

    def unmet_need(self, target: NamedTarget) -> str | None:
        """Name something that the case needs and the target would silently ignore, if any."""
        backend = target.backend
        devices = self.options.get("devices", 1)
        references = [call.reference for call in self.calls if call.reference]
        if self.parameters and not backend.takes_parameters:
            return "be given `parameters`"
        if any(each.is_in_program for each in references) and not backend.runs_checks:
            return "run a program's own checks"
        if any(each.is_printed for each in references) and not backend.prints:
            return "say what a program prints"
        if (self.passes or target.passes) and not backend.reads_program:
            return "run what `passes` make, as its command has no `{program}`"
        if self._would_judge_itself(target):
            return (
                "be its own reference, with no `passes`, `flags`, `env` or `threads` to differ by"
            )
        if self.keeps_state and not backend.takes_calls and target.name != PASSES:
            return "make several `calls` on one loaded module"
        if self.keeps_state and self._may_have_state and not backend.has_state:
            return "keep a program's state from one of its `calls` to the next"
        if self.has_layouts and not backend.takes_strides:
            return "be given inputs with a `layout` or `strides`"
        if self.threads and not backend.can_use_threads(self.threads):
            return f"execute in {counted(self.threads, 'thread')}"
        if devices != 1 and not backend.partitions:
            return f"partition a program over {devices} devices"
        return None

    @property
    def has_layouts(self) -> bool:
        return any(tensor.has_layout for call in self.calls for tensor in call.tensors)

    @property
    def _may_have_state(self) -> bool:
        if self.program.endswith(".mlir") and self.source is not None:
            return "global" in self.source
        return frontend_of(self.frontend).has_state

    def _would_judge_itself(self, target: NamedTarget) -> bool:
        judges = {each.target for each, _ in self.references}
        if self.expect != "pass" or target.name not in judges:
            return False
        has_flags = bool(self.flags.keys() & {target.backend.family, *target.lineage})
        return not (self.passes or has_flags or self.env or self.threads)

    def for_a_reference(self) -> Self:
        """Return the case as a target is given it that serves as its reference."""
        calls = tuple(
            replace(call, reference=None, inputs=_without_layouts(call.inputs))
            for call in self.calls
        )
        return replace(self, calls=calls, passes=(), flags={}, env={}, threads=None, budgets={})

    def on(self, *targets: str) -> Self:
        """Return the same case with jobs on these targets alone."""
        return self if targets == self.targets else replace(self, targets=targets)

    def calls_with(self, **changes: Any) -> tuple[CaseCall, ...]:
        """Return the calls with the same changes made to each."""
        return tuple(replace(call, **changes) for call in self.calls)

    def learn_secrets(self) -> None:
        """Register the secrets in the case's variables and arguments, so that they are redacted."""
        command = self.frontend.command if isinstance(self.frontend, FrontendSpec) else ()
        words = [*self.flags.values(), *(step.args for step in self.passes), command]
        if self.lit:
            words.append(tuple(f"--{name}={value}" for name, value in self.lit.params.items()))
        if self.env or any(words):
            redaction.learn({"env": self.env, "arguments": words})

    def lay_out(self, folder: Path) -> None:
        """Write the case's files into a folder, as copies so that no step can change the user's.

        Raises Broken if one of the user's files has changed since the case was loaded.
        """
        (folder / SOURCE).mkdir(parents=True)
        for name, text in self.texts.items():
            (folder / name).write_bytes(text.encode(errors="replace"))
        for name, origin in self.attachments.items():
            copy = folder / SOURCE / name
            if not copy.exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                self._copy(name, origin, copy)

    def _copy(self, name: str, origin: Path, copy: Path) -> None:
        with suppress(FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError):
            shutil.copyfile(origin, copy)
            copy.chmod(origin.stat().st_mode & 0o777 | 0o600)
            if name not in self.digests or current_digest(origin) == self.digests[name]:
                return
        raise Broken(f"a file of the case changed during the run\n{shown(origin)}")


def packages_of(cases: Iterable[Case], catalog: Catalog) -> list[str]:
    """List the packages of the cases' targets, front ends and references, for a run to record."""
    targets: set[str] = set()
    frontends: set[str] = set()
    references: dict[str, Reference] = {}
    for case in cases:
        targets.update(case.targets)
        if isinstance(case.frontend, str):
            frontends.add(case.frontend)
        references |= {call.reference.name: call.reference for call in case.calls if call.reference}
    names = {package for target in targets for package in catalog[target].packages}
    for name in frontends:
        frontend = frontend_of(name)
        used = (*frontend.packages, *(frontend.rounding.packages if frontend.rounding else ()))
        names |= {FRONTENDS.package_of(name), *(package.name for package in used)}
    for name, reference in references.items():
        names |= {REFERENCES.package_of(name), *(p.name for p in reference.packages)}
    return sorted(names - {""})


def _without_layouts(inputs: tuple[Tensor, ...] | InputsFrom) -> tuple[Tensor, ...] | InputsFrom:
    if isinstance(inputs, InputsFrom):
        return inputs
    return tuple(tensor.model_copy(update={"layout": None, "strides": None}) for tensor in inputs)


def _input_types(call: CaseCall) -> object:
    """Return a value that is equal for two calls that one compiled function can serve."""
    if isinstance(call.inputs, InputsFrom):
        return call.inputs.function
    return [_type_of(tensor) for tensor in call.inputs]


def _type_of(tensor: Tensor) -> object:
    if tensor.shape is None or not tensor.dtype:
        return tensor.file
    sizes = [None if at in tensor.dynamic_dims else size for at, size in enumerate(tensor.shape)]
    return tensor.dtype, sizes, tensor.ranges
