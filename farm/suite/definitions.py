"""Targets as a config defines them: a variant of another, or a pair of commands."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from farm.suite.schema import Bound, Env, PassStep, Tolerance, Word, command_of
from farm.suite.tensors import Dtype
from farm.support.documents import Model
from farm.support.exits import suggest
from farm.targets.registry import PASSES, TARGETS
from farm_runners.protocol.accuracy import ALLOWANCES
from farm_runners.protocol.actions import EXPECTED, INPUT_TYPES, INPUTS, SOURCE

_PLACEHOLDERS = ("program", "module", "inputs", "entry", "flags")
# A target's files lie in a folder of its name, beside these.
_RESERVED = re.compile(
    rf"{PASSES}|{SOURCE}|{INPUTS}|{INPUT_TYPES}|{EXPECTED}|tmp|weights|reference.*|ir-.*"
)


def _target_name(name: str) -> str:
    if name in TARGETS.built_in:
        raise ValueError(f"`{name}` is built in; give yours another name, and `like: {name}`")
    if _RESERVED.fullmatch(name):
        raise ValueError(f"the farm uses the name `{name}` itself")
    return _plain_name(name)


def _plain_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.+-]{0,63}", name, re.ASCII):
        raise ValueError("must be at most 64 letters, digits, `_`, `.`, `+` and `-`")
    return name


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _function(name: str) -> str:
    if name not in ALLOWANCES:
        raise ValueError(f"`{name}` is no function with an allowance; {suggest(name, ALLOWANCES)}")
    return name


class StatedAccuracy(Model):
    """The error that an elementary function is allowed. A part that is left out keeps its own."""

    ulp: Bound | None = None
    abs: Bound | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.ulp is None and self.abs is None:
            raise ValueError("needs `ulp`, `abs` or both")
        return self


Accuracies = dict[Annotated[str, AfterValidator(_function)], StatedAccuracy]
TargetName = Annotated[str, AfterValidator(_target_name)]
Forms = Annotated[tuple[str, ...], BeforeValidator(_listed)]


class TargetSpec(Model):
    like: str | None = None
    accepts: Forms = ()
    compile: Annotated[
        tuple[Word, ...], command_of(*_PLACEHOLDERS, needs=("program", "module"))
    ] = ()
    run: Annotated[tuple[Word, ...], command_of(*_PLACEHOLDERS, "outputs", needs=("outputs",))] = ()
    device: Annotated[str, AfterValidator(_plain_name)] | None = None
    compiler_files: tuple[str, ...] | None = None
    flags: tuple[Word, ...] = ()
    passes: tuple[PassStep, ...] = ()
    env: Env = Field(default={})
    toolchain: str | None = None
    tolerances: dict[Dtype, Tolerance] = Field(default={})
    accuracy: Accuracies = Field(default={})

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.like) == bool(self.accepts):
            raise ValueError("needs exactly one of `like` and `accepts`")
        if self.like:
            for key in ("compile", "run", "device", "compiler_files"):
                if getattr(self, key):
                    raise ValueError(f"is `like` another target, and so has that one's `{key}`")
        if self.accepts and not self.compile and not self.run:
            raise ValueError("needs `compile`, `run` or both")
        if self.compile and self.run and "{module}" not in " ".join(self.run):
            raise ValueError("`run` must use `{module}`, or it would not run what is tested")
        return self
