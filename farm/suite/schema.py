"""The suite format: every key, and what can be checked of each by itself."""

import re
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, model_validator

from farm.suite.tensors import TensorSpec
from farm.support.documents import Model
from farm.support.exits import suggest
from farm_runners.protocol.registry import FRONTENDS, PASS_TOOLS, TARGETS
from farm_runners.protocol.steps import Failure

if TYPE_CHECKING:
    FrontendName = str
    TargetName = str
else:
    FrontendName, TargetName = Literal[tuple(FRONTENDS)], Literal[tuple(TARGETS)]

_CHOOSES_DEVICE = re.compile(
    r"\w*_VISIBLE_DEVICES|CUDA_DEVICE_ORDER|JAX_PLATFORMS|JAX_PLATFORM_NAME|JAX_DEFAULT_DEVICE"
    r"|IREE_DEFAULT_DRIVER|VK_ICD_FILENAMES|VK_(?:ADD_)?DRIVER_FILES|MESA_VK_DEVICE_SELECT|FARM_DEVICE"
)
_CHANGES_TARGET = re.compile(
    r"--?(?:iree-hal-(?:target-device|target-backends|default-device|local-\w+-device-backends)"
    r"|iree-execution-model|compile-to|compile-mode|o)(?:[= ].*)?|@.*"
)


def _regex(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return pattern


def _specifier(text: Any) -> str:
    try:
        if SpecifierSet(str(text)):
            return str(text)
    except InvalidSpecifier:
        pass
    raise ValueError(f'`{text}` is no version range: write it like "<3.7" or ">=3.3,<3.11"')


def _name(name: str) -> str:
    if re.search(r"[\[\]@]|::", name) or not name.isprintable() or not name.strip():
        raise ValueError("a name is printable text without `[`, `]`, `@` or `::`, which ids use")
    return name


def _variable(name: str) -> str:
    if _CHOOSES_DEVICE.fullmatch(name):
        raise ValueError("this variable chooses the device, which only `targets` may do")
    if not re.fullmatch(r"[^=\0]+", name):
        raise ValueError("not the name of a variable")
    return name


def _iree_flag(flag: str) -> str:
    if _CHANGES_TARGET.fullmatch(flag.strip()):
        raise ValueError(f"`{flag}` would change the target, which only `targets` may do")
    return flag


def _word(value: Any) -> Any:
    """A placeholder that stands alone may have brought a number to where text is meant."""
    if isinstance(value, str) and "\0" in value:
        raise ValueError("must not hold a NUL character")
    return str(value).lower() if isinstance(value, int | float) else value


Word = Annotated[str, BeforeValidator(_word, json_schema_input_type=str | float | bool)]
Regex = Annotated[Word, Field(min_length=1), AfterValidator(_regex)]
Bound = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
IreeFlag = Annotated[Word, AfterValidator(_iree_flag)]


class PassStep(Model):
    tool: Annotated[str, Field(min_length=1)]
    args: tuple[Word, ...] = ()
    pipeline: Word | None = None
    contains: tuple[Regex, ...] = ()
    absent: tuple[Regex, ...] = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.args and self.pipeline is not None:
            raise ValueError("has both `args` and `pipeline`; keep one")
        if self.tool in PASS_TOOLS and self.pipeline is None:
            raise ValueError(f"`{self.tool}` is built in, and takes a `pipeline`")
        return self


class Flags(Model):
    iree: tuple[IreeFlag, ...] = ()
    xla: tuple[Word, ...] = ()


class Tolerance(Model):
    rtol: Bound | None = None
    atol: Bound | None = None
    ulp: NonNegativeInt | None = None


class Reference(Model):
    source: str | None = None
    file: str | None = None
    outputs: Annotated[tuple[TensorSpec, ...], Field(min_length=1)] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(value is not None for value in (self.source, self.file, self.outputs)) != 1:
            raise ValueError("needs exactly one of `source`, `file` and `outputs`")
        if any(output.is_random for output in self.outputs or ()):
            raise ValueError("an expected output cannot be random: give its values")
        return self


class ExpectedError(Model):
    error: Regex


def _word_or(model: type[Model], *words: str) -> Any:
    """Validates as the one or the other, so that a mistake is not reported once for each."""

    def choose(value: Any) -> Any:
        if isinstance(value, str) and value not in words:
            raise ValueError(f"`{value}` is not allowed here; {suggest(value, words)}")
        return value if value is None or isinstance(value, str) else model.model_validate(value)

    return BeforeValidator(choose)


def _one_or_each(value: Any) -> Any:
    return [value] if isinstance(value, dict) else value


class CaseSpec(Model):
    """A case as it is written, once its defaults and parameters are filled in."""

    name: Annotated[str, AfterValidator(_name)]
    description: Word | None = None
    link: str | None = None
    tags: tuple[Word, ...] = ()
    frontend: FrontendName
    source: str | None = None
    file: str | None = None
    files: tuple[str, ...] = ()
    requires: tuple[str, ...] = ()
    entry: str = "main"
    inputs: tuple[TensorSpec, ...] = ()
    matrix: dict[str, list[Any]] = Field(default={})
    passes: tuple[PassStep, ...] = ()
    targets: Annotated[tuple[TargetName, ...], Field(min_length=1)] = ()
    flags: Flags = Field(default_factory=Flags)
    env: dict[Annotated[str, AfterValidator(_variable)], Word] = Field(default={})
    reference: Annotated[
        Reference | Literal["eager", "interpreter"] | None,
        _word_or(Reference, "eager", "interpreter"),
    ] = None
    tolerance: Annotated[
        tuple[Tolerance, ...],
        BeforeValidator(_one_or_each, json_schema_input_type=Tolerance | list[Tolerance]),
    ] = ()
    expect: Annotated[
        ExpectedError | Literal["pass", "compile-only"],
        _word_or(ExpectedError, "pass", "compile-only"),
    ] = "pass"
    timeout: Seconds | None = None


class Known(Model):
    """A failure that is expected. The job still runs, and must fail in just this way."""

    case: str
    target: str = "*"
    params: dict[str, Any] = Field(default={})
    versions: dict[str, Annotated[str, BeforeValidator(_specifier)]] = Field(default={})
    status: Failure
    stage: Literal["import", "passes", "compile", "execute", "compare"]
    match: Regex | None = None
    strict: bool = True
    reason: Annotated[str, Field(min_length=1)]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.match is None and self.status in ("error", "crash"):
            raise ValueError(f"a known {self.status} needs `match`, or it would hide any other")
        return self


class SuiteSpec(Model):
    """A suite's top level. Cases and known entries are checked one by one."""

    description: Word | None = None
    defaults: dict[str, Any] | None = None
    cases: Annotated[tuple[Any, ...], Field(min_length=1)]
    known: tuple[Any, ...] | None = None
