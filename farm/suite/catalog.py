"""The targets and front ends that a run can name: those installed, and those of its config."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from farm.suite.definitions import StatedAccuracy, TargetSpec
from farm.suite.schema import FrontendSpec, PassStep, Tolerance
from farm.support.exits import Mistake, suggest
from farm.targets import (
    CPU,
    DeviceKind,
    Frontend,
    Job,
    Reference,
    ReferenceJob,
    Source,
    Step,
    Target,
)
from farm.targets.commands import CommandFrontend, CommandTarget
from farm.targets.frontends import DEFAULT_TARGETS
from farm.targets.protocol.frontend import ANY_FORM, MLIR_FORMS
from farm.targets.registry import FRONTENDS, PASSES, REFERENCES, TARGETS, Unloadable
from farm_runners.protocol.outcomes import Broken


@dataclass(frozen=True)
class NamedTarget:
    """A target, with all that variants have added to it."""

    name: str
    backend: Target
    like: str = ""
    builder: str = ""  # the target whose building steps it uses
    lineage: tuple[str, ...] = ()  # the targets whose flags it takes, itself last
    plug_in: str = ""  # the distribution that brings it
    flags: tuple[tuple[str, ...], ...] = ()
    passes: tuple[PassStep, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    toolchain: str | None = None
    tolerances: dict[str, Tolerance] = field(default_factory=dict)
    accuracy: dict[str, StatedAccuracy] = field(default_factory=dict)

    @property
    def packed_as(self) -> str:
        """The target whose building steps a bundle holds for this one."""
        is_built_in_borrower = self.backend.shares_program and self.like == self.backend.like
        return self.like if is_built_in_borrower else self.builder

    @property
    def packages(self) -> list[str]:
        names = [package.name for package in self.backend.packages]
        if self.plug_in:
            names.append(self.plug_in)
        return names


class Catalog:
    """The targets of a run by name, each resolved on first use, and its config's front ends."""

    def __init__(
        self,
        targets: Mapping[str, TargetSpec] | None = None,
        frontends: Mapping[str, FrontendSpec] | None = None,
    ) -> None:
        self._specs = targets or {}
        self.frontends = frontends or {}
        self._targets: dict[str, NamedTarget] = {}

    def __contains__(self, name: object) -> bool:
        return name in self._specs or name in TARGETS

    def __iter__(self) -> Iterator[str]:
        yield from self._specs
        yield from (name for name in TARGETS if name not in self._specs)

    def __getitem__(self, name: str) -> NamedTarget:
        if name not in self._targets:
            self._targets[name] = self._resolve(name, ())
        return self._targets[name]

    def _resolve(self, name: str, variants: tuple[str, ...]) -> NamedTarget:
        if name in variants:
            raise Mistake(f"`{name}` is `like` itself")
        spec = self._specs.get(name)
        if not spec:
            return _installed(name)
        if spec.like and spec.like not in self:
            raise Mistake(f"there is no target `{spec.like}`; {suggest(spec.like, self)}")
        if spec.like:
            base = self._resolve(spec.like, (*variants, name))
        else:
            device = self.device_kinds()[spec.device or CPU.name]
            backend = CommandTarget(
                spec.accepts, spec.compile, spec.run, device, spec.compiler_files
            )
            base = NamedTarget(name, backend)
        return replace(
            base,
            name=name,
            like=spec.like or "",
            builder=name,
            lineage=(*base.lineage, name),
            flags=(*base.flags, spec.flags),
            passes=base.passes + spec.passes,
            env=base.env | spec.env,
            toolchain=spec.toolchain or base.toolchain,
            tolerances=base.tolerances | spec.tolerances,
            accuracy=base.accuracy | spec.accuracy,
        )

    def device_kinds(self) -> dict[str, DeviceKind]:
        """Return the device kinds of the config, the built-in targets and the loaded plug-ins."""
        own = {spec.device: DeviceKind(spec.device) for spec in self._specs.values() if spec.device}
        return own | {target.device.name: target.device for target in TARGETS.in_use()}

    def device_kind(self, name: str) -> DeviceKind | None:
        return self.device_kinds().get(name)

    def families(self) -> dict[str, Target]:
        """Return one target of each family, by the key that the family has in a case's `flags`."""
        return {target.family: target for target in reversed(TARGETS.in_use()) if target.family}

    def flag_objection(self, key: str, flag: str) -> str | None:
        """Say why a flag is not allowed under `key`, a target or a family, or return None."""
        if key in self.families():
            return self.families()[key].objection(flag)
        target = self[key]
        if target.builder != key:
            return f"`{key}` runs what `{target.builder}` compiled: give the flags to that"
        if not target.backend.takes_flags:
            return f"`{key}` takes no flags"
        return target.backend.objection(flag)

    def default_targets(self, frontend: Frontend) -> tuple[str, ...]:
        """Return the targets of a case that has this front end and names none.

        A front end with no defaults of its own, such as a command, is given the targets that accept
        what it emits.
        """

        def accepting(names: Mapping[str, object] | tuple[str, ...]) -> tuple[str, ...]:
            return tuple(name for name in names if frontend.form_for(self[name].backend.accepts))

        commands = {name: spec for name, spec in self._specs.items() if spec.accepts}
        return frontend.targets or accepting(DEFAULT_TARGETS) or accepting(commands)


def reference_of(name: str, setting: Any = None) -> Reference:
    try:
        kind = REFERENCES[name]
    except Unloadable:
        kind = _UnloadableReference()
    return replace(kind, name=name, setting=setting)


def frontend_of(written: str | FrontendSpec) -> Frontend:
    if isinstance(written, FrontendSpec):
        reference = "interpreter" if written.emits == "stablehlo" else None
        suffix = written.suffix or ""
        return CommandFrontend(
            suffix,
            (written.emits,),
            reference=reference,
            is_binary=written.binary,
            takes_calls=written.emits in MLIR_FORMS,
            command=written.command,
        )
    try:
        return FRONTENDS[written]
    except Unloadable as error:
        return UnloadableFrontend(
            "", ("mlir",), (PASSES,), takes_calls=True, has_input_functions=True, why=str(error)
        )


@dataclass(frozen=True)
class UnloadableFrontend(Frontend):
    """A stand-in for a front end whose plug-in is broken, so that only its own jobs are lost."""

    why: str = ""
    imports = True

    def form_for(self, accepts: tuple[str, ...], has_passes: bool = False) -> str:
        return self.emits[0]

    def lower(self, source: Source, form: str, output: str) -> None:
        raise Broken(self.why)


class _UnloadableReference(Reference):
    """A stand-in for a broken or absent plug-in's reference, so that only its own jobs are lost."""

    def steps(self, job: ReferenceJob) -> list[Step]:
        raise Broken(REFERENCES.failure(self.name))


class _UnloadableTarget(Target):
    accepts = (ANY_FORM,)
    takes_flags = takes_parameters = runs_checks = partitions = takes_calls = True
    takes_strides = prints = True

    def __init__(self, why: str) -> None:
        self._why = why

    def can_use_threads(self, count: int) -> bool:
        return True

    def run(self, job: Job) -> list[Step]:
        raise Broken(self._why)

    def measures(self, metric: str) -> bool:
        return True


class _PassesAlone(Target):
    accepts = (ANY_FORM,)
    takes_strides = True  # They reach the front end, which is all that runs.

    def can_use_threads(self, count: int) -> bool:
        return True  # A suite's `defaults` may give them for its other cases.


def _installed(name: str) -> NamedTarget:
    try:
        backend = _PassesAlone() if name == PASSES else TARGETS[name]
    except Unloadable as error:
        return NamedTarget(name, _UnloadableTarget(str(error)), builder=name, lineage=(name,))
    builder = backend.like if backend.shares_build else name
    plug_in = "" if name == PASSES else TARGETS.package_of(name)
    lineage = (backend.like, name) if backend.shares_program else (builder,)
    return NamedTarget(name, backend, backend.like, builder, lineage, plug_in)
