"""Targets as a config defines them: a variant of another, or a pair of commands."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from farm.suite.schema import Env, PassStep, Tolerance, Word, command_of
from farm.suite.tensors import Dtype
from farm.support.documents import Model
from farm.targets.registry import PASSES, TARGETS
from farm_runners.protocol.actions import EXPECTED, INPUT_TYPES, INPUTS, SOURCE

_PLACES = ("program", "module", "inputs", "entry", "flags")
# A target's files lie in a folder of its name, beside these.
_RESERVED = re.compile(
    rf"{PASSES}|{SOURCE}|{INPUTS}|{INPUT_TYPES}|{EXPECTED}|tmp|weights|reference.*|ir-.*"
)


def _name(name: str) -> str:
    if name in TARGETS.built_in:
        raise ValueError(f"`{name}` is built in; give yours another name, and `like: {name}`")
    if _RESERVED.fullmatch(name):
        raise ValueError(f"the farm uses the name `{name}` itself")
    return _plain(name)


def _plain(name: str) -> str:
    if not re.fullmatch(r"\w[\w.+-]{0,63}", name, re.ASCII):
        raise ValueError("must be at most 64 letters, digits, `_`, `.`, `+` and `-`")
    return name


TargetName = Annotated[str, AfterValidator(_name)]
Forms = Annotated[tuple[str, ...], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]


class TargetSpec(Model):
    like: str | None = None
    accepts: Forms = ()
    compile: Annotated[tuple[Word, ...], command_of(*_PLACES, needs=("program", "module"))] = ()
    run: Annotated[tuple[Word, ...], command_of(*_PLACES, "outputs", needs=("outputs",))] = ()
    device: Annotated[str, AfterValidator(_plain)] | None = None
    compiler_files: tuple[str, ...] | None = None
    flags: tuple[Word, ...] = ()
    passes: tuple[PassStep, ...] = ()
    env: Env = Field(default={})
    toolchain: str | None = None
    tolerances: dict[Dtype, Tolerance] = Field(default={})

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.like) == bool(self.accepts):
            raise ValueError("needs exactly one of `like` and `accepts`")
        for key in ("compile", "run", "device", "compiler_files") if self.like else ():
            if getattr(self, key):
                raise ValueError(f"is `like` another target, and so has that one's `{key}`")
        if self.accepts and not self.compile and not self.run:
            raise ValueError("needs `compile`, `run` or both")
        given = "{module}" if self.compile else "{program}"
        if self.run and given not in " ".join(self.run):
            raise ValueError(f"`run` must use `{given}`, or it would not run what is tested")
        return self
