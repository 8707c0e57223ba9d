"""The suite format: every key, and what can be checked of each by itself."""

import re
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    NonNegativeInt,
    StrictBool,
    TypeAdapter,
    field_validator,
    model_validator,
)

from farm.suite.tensors import TensorSpec
from farm.support.documents import Model
from farm.support.exits import suggest
from farm.targets.commands import PLACEHOLDER
from farm.targets.environment import CHOOSES_DEVICE
from farm.targets.frontends import PASS_TOOLS
from farm_runners.protocol.outcomes import Failure

MAX_CALLS = 1000
_PREFIX = r"[A-Za-z][\w-]*"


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


def _job_id(id: str) -> str:
    if not re.fullmatch(r".+::.+@[^@]+", id):
        raise ValueError("must be a job's id, as `farm list` shows it")
    return id


def _variable(name: str) -> str:
    if re.fullmatch(CHOOSES_DEVICE, name):
        raise ValueError("this variable chooses the device, which only `targets` may do")
    if not re.fullmatch(r"[^=\0]+", name):
        raise ValueError("not the name of a variable")
    return name


def _word(value: Any) -> Any:
    """Turn a number or a boolean into text, since a lone placeholder keeps its value's type."""
    if isinstance(value, str) and "\0" in value:
        raise ValueError("must not hold a NUL character")
    return str(value).lower() if isinstance(value, int | float) else value


Word = Annotated[str, BeforeValidator(_word, json_schema_input_type=str | float | bool)]
Regex = Annotated[Word, Field(min_length=1), AfterValidator(_regex)]
Bound = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Size = Annotated[ByteSize, Field(gt=0)]
Budget = Annotated[
    int | float,
    BeforeValidator(lambda value: _budget(value), json_schema_input_type=float | str),
]
Env = dict[Annotated[str, AfterValidator(_variable)], Word]


def _budget(value: Any) -> int | float:
    with suppress(ValueError):
        most = TypeAdapter(ByteSize).validate_python(value) if isinstance(value, str) else value
        if isinstance(most, int | float) and not isinstance(most, bool) and 0 <= most < 1e300:
            return most if isinstance(most, float) else int(most)
    raise ValueError("must be a number that is not negative, or a size such as 20KiB")


def command_of(*placeholders: str, needs: tuple[str, ...]) -> BeforeValidator:
    """Make a validator of a command that may use `placeholders`, and must use those in `needs`."""

    def check(words: Any) -> Any:
        if isinstance(words, str):
            raise ValueError("must be a list of words, since no shell will split it")
        if not isinstance(words, list | tuple) or not words:
            return words
        used = [name for word in words for _, name in PLACEHOLDER.findall(str(word)) if name]
        if unknown := set(used) - set(placeholders):
            name = next(iter(unknown))
            advice = suggest(name, placeholders)
            raise ValueError(f"unknown placeholder `{{{name}}}` (doubled braces escape); {advice}")
        if any(isinstance(word, dict) for word in words):
            raise ValueError("YAML needs quotes around a word that starts with `{`")
        if "flags" in used and "{flags}" not in words:
            raise ValueError("`{flags}` must be a word of its own")
        if not words[0] or PLACEHOLDER.search(str(words[0])):
            raise ValueError("must start with the name of an executable")
        for name in needs:
            if name not in used:
                raise ValueError(f"must use `{{{name}}}`")
        return words

    return BeforeValidator(check)


class FrontendSpec(Model):
    command: Annotated[
        tuple[Word, ...],
        command_of("source", "program", "entry", "inputs", needs=("source", "program")),
    ] = ()
    emits: Annotated[str, Field(pattern=r"^\w[\w.+-]*$")]
    suffix: Annotated[str, Field(pattern=r"^(\.\w+)*$")] | None = None  # by default, the file's
    binary: bool = False


def _check_prefix(value: Any) -> Any:
    if isinstance(value, bool) or (isinstance(value, str) and re.fullmatch(_PREFIX, value)):
        return value
    raise ValueError("must be true, or the prefix of the lines to check, such as `CHECK-FOLD`")


class PassStep(Model):
    tool: Annotated[str, Field(min_length=1)]
    args: tuple[Word, ...] = ()
    pipeline: Word | None = None
    contains: tuple[Regex, ...] = ()
    absent: tuple[Regex, ...] = ()
    filecheck: Annotated[bool | str, BeforeValidator(_check_prefix)] = False

    @property
    def check_prefix(self) -> str | None:
        """The prefix of the program's lines that FileCheck holds the step's output to."""
        if isinstance(self.filecheck, str):
            return self.filecheck
        return "CHECK" if self.filecheck else None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.args and self.pipeline is not None:
            raise ValueError("has both `args` and `pipeline`; keep one")
        if self.tool in PASS_TOOLS and self.pipeline is None:
            raise ValueError(f"`{self.tool}` is built in, and takes a `pipeline`")
        return self


class Flags(Model):
    """By a family of targets, or by one target's name."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, tuple[Word, ...]] = Field(init=False)

    iree: tuple[Word, ...] = ()
    xla: tuple[Word, ...] = ()
    inductor: tuple[Word, ...] = ()

    @property
    def by_key(self) -> dict[str, tuple[str, ...]]:
        return {key: flags for key, flags in self if flags}


class Tolerance(Model):
    rtol: Bound | None = None
    atol: Bound | None = None
    ulp: NonNegativeInt | None = None
    exact: Literal[True] | None = None
    derived: Literal[True] | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_word(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if value not in ("exact", "derived"):
            raise ValueError(
                "must be `exact`, `derived`, or a mapping with `rtol`, `atol` or `ulp`"
            )
        return {value: True}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.exact and (self.rtol, self.atol, self.ulp) != (None, None, None):
            raise ValueError("`exact` allows no error, so it takes no other key")
        if self.derived and self.model_dump(exclude_none=True) != {"derived": True}:
            raise ValueError("`derived` takes no other key")
        return self

    @property
    def is_written(self) -> bool:
        """Whether it gives a bound of its own, so that none need be derived."""
        return not self.derived and any(part is not None for part in vars(self).values())

    def over(self, under: Self) -> Self:
        """Return this tolerance, with the bounds that it leaves out taken from `under`."""
        if self.exact or under.exact or self.derived or under.derived:
            return self
        return under.model_copy(update=self.model_dump(exclude_none=True))


class ReferenceSpec(Model):
    """The references whose settings the farm itself reads: a function, or tensors."""

    source: str | None = None
    file: str | None = None
    outputs: Annotated[tuple[TensorSpec, ...], Field(min_length=1)] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(value is not None for value in (self.source, self.file, self.outputs)) != 1:
            raise ValueError("needs exactly one of `source`, `file` and `outputs`")
        if any(output.is_random for output in self.outputs or ()):
            raise ValueError("an expected output cannot be random: give its values")
        if any(output.dynamic or output.has_layout for output in self.outputs or ()):
            raise ValueError("`dynamic`, `layout` and `strides` are for inputs")
        return self


class ExpectedError(Model):
    error: Regex


def _word_or(model: type[Model], *words: str) -> Any:
    """Make a validator that takes either a word or the model. With no `words`, any word will do.

    It chooses one of the two first, so that a mistake is not reported once for each.
    """

    def choose(value: Any) -> Any:
        if isinstance(value, str) and words and value not in words:
            raise ValueError(f"`{value}` is not allowed here; {suggest(value, words)}")
        if isinstance(value, str) or (words and value is None):
            return value
        return model.model_validate(value)

    return BeforeValidator(choose)


_Stated = Tolerance | Literal["exact", "derived"]


_EACH_TOLERANCE = TypeAdapter(tuple[Tolerance, ...])


def _one_or_each(value: Any) -> Any:
    """Validate one tolerance for all outputs, or a list with one for each.

    It chooses one of the two first, so that a mistake is not reported once for each.
    """
    if isinstance(value, dict | str | Tolerance):
        return Tolerance.model_validate(value)
    return _EACH_TOLERANCE.validate_python(value)


def _reference(value: Any) -> Any:
    """Validate a ReferenceSpec, and pass on any other reference to be looked up later.

    Another reference is named by a word, or by the only key of a mapping.
    """
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, dict) and len(value) == 1 and value.keys() - ReferenceSpec.model_fields:
        return value
    return ReferenceSpec.model_validate(value)


class InputsFrom(Model):
    """A function of the program, which returns a tuple of arguments or a dict of keywords."""

    model_config = ConfigDict(serialize_by_alias=True)

    function: Annotated[str, Field(alias="from", pattern=r"^\w+$")]


_TENSORS = TypeAdapter(tuple[TensorSpec, ...])


def _tensors_or_function(value: Any) -> Any:
    if isinstance(value, dict | InputsFrom):
        return InputsFrom.model_validate(value)
    return _TENSORS.validate_python(value)


Inputs = Annotated[tuple[TensorSpec, ...] | InputsFrom, BeforeValidator(_tensors_or_function)]
AnyReference = Annotated[
    ReferenceSpec | dict[str, Any] | str | None,
    BeforeValidator(
        _reference,
        json_schema_input_type=ReferenceSpec
        | Literal["eager", "evaluator", "interpreter", "checks"]
        | dict[Literal["target", "prints"], str | float]
        | None,
    ),
]
Tolerances = Annotated[
    Tolerance | tuple[Tolerance, ...],  # for all outputs, or for each
    BeforeValidator(_one_or_each, json_schema_input_type=_Stated | list[_Stated]),
]


class CallSpec(Model):
    """One of several calls on one loaded module. What it leaves out is the case's."""

    entry: str | None = None
    inputs: Inputs = ()
    reference: AnyReference = None
    tolerance: Tolerances = ()


class ValueBounds(Model):
    """How wrong the values of a known mismatch may be."""

    elements: NonNegativeInt | None = None
    max_abs: Bound | None = None
    # A count of wrong elements. `true` allows any, for values that change from run to run.
    nonfinite: NonNegativeInt | StrictBool = 0


class Within(ValueBounds):
    """How large a known failure may be. Its bounds on values are for all outputs together."""

    outputs: dict[str, ValueBounds] = Field(default={})
    gave: dict[str, Word] = Field(default={})
    amounts: dict[str, Budget] = Field(default={})


class LitSpec(Model):
    """How lit is to load a test's suite."""

    suite: str  # the folder that has its config, or its site config
    params: dict[str, Word] = Field(default={})
    tools: tuple[str, ...] = ()  # what its RUN lines run
    listing: str | None = None  # the file that lists what the import saw, to tell new tests by


class XFail(Model):
    """The one failure that a lit test's XFAIL covers."""

    status: Failure
    match: Regex
    within: Within | None = None


class CaseSpec(Model):
    """A case as it is written, once its defaults and parameters are filled in."""

    name: Annotated[str, AfterValidator(_name)]
    description: Word | None = None
    link: str | None = None
    tags: tuple[Word, ...] = ()
    frontend: Annotated[str | FrontendSpec, _word_or(FrontendSpec)]
    source: str | None = None
    file: str | None = None
    files: tuple[str, ...] = ()
    requires: tuple[str, ...] = ()
    deterministic: bool = False
    entry: str = "main"
    inputs: Inputs = ()
    calls: Annotated[tuple[CallSpec, ...], Field(max_length=MAX_CALLS)] = ()
    matrix: dict[str, list[Any]] = Field(default={})
    passes: tuple[PassStep, ...] = ()
    targets: tuple[str, ...] = ()
    flags: Flags = Field(default_factory=Flags)
    env: Env = Field(default={})
    options: dict[str, Any] = Field(default={})
    parameters: dict[str, str] = Field(default={})
    reference: AnyReference = None
    tolerance: Tolerances = ()
    expect: Annotated[
        ExpectedError | Literal["pass", "compile-only"],
        _word_or(ExpectedError, "pass", "compile-only"),
    ] = "pass"
    threads: Annotated[int, Field(ge=1, le=1024, strict=True)] | None = None
    timeout: Seconds | None = None
    memory: Size | None = None
    budgets: dict[str, Budget] = Field(default={})
    lit: LitSpec | None = None
    xfail: XFail | None = None

    @field_validator("calls")
    @classmethod
    def _refuse_no_calls(cls, calls: tuple[CallSpec, ...]) -> tuple[CallSpec, ...]:
        if not calls:
            raise ValueError("must not be empty")
        return calls

    @property
    def ends_after_passes(self) -> bool:
        if self.frontend == "lit":
            return True
        return "targets" in self.model_fields_set and not self.targets

    # A case spells one call by its own keys, and calls that share a state under `calls`. These
    # three are all that knows of the two spellings.

    @property
    def keeps_state(self) -> bool:
        return bool(self.calls)

    @property
    def each_call(self) -> tuple[CallSpec, ...]:
        own = {"inputs": self.inputs, "reference": self.reference, "tolerance": self.tolerance}
        return self.calls or (CallSpec.model_construct(None, **own),)

    def with_calls(self, calls: tuple[CallSpec, ...], keeps_state: bool) -> Self:
        """Return the case with these calls, which have their references. It undoes `each_call`."""
        if keeps_state:
            return self.model_copy(update={"calls": calls, "reference": None})
        (call,) = calls
        own = {"inputs": call.inputs, "reference": call.reference, "tolerance": call.tolerance}
        return self.model_copy(update=own)


class Known(Model):
    """A failure that is expected. The job still runs, and must fail in just this way."""

    case: str
    target: str = "*"
    params: dict[str, Any] = Field(default={})
    versions: dict[str, Annotated[str, BeforeValidator(_specifier)]] = Field(default={})
    excluded: tuple[Annotated[str, AfterValidator(_job_id)], ...] = ()
    status: Failure
    stage: Literal["import", "passes", "compile", "execute", "compare"]
    match: Regex | None = None
    within: Within | None = None
    strict: bool = True
    reason: Annotated[str, Field(min_length=1)]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.match is None and self.status in ("error", "crash"):
            raise ValueError(f"a known {self.status} needs `match`, or it would hide any other")
        if not self.within:
            return self
        counts_errors = self.status == "error" and self.within.amounts.keys() == {"errors"}
        if self.status not in ("mismatch", "crash") and not counts_errors:
            raise ValueError(f"a known {self.status} has no size to hold `within` a bound")
        has_values = self.status == "mismatch" and self.stage in ("execute", "compare")
        if not has_values and not self.within.amounts:
            raise ValueError("only a mismatch of outputs has values to hold `within` a bound")
        return self

    def for_digest(self) -> dict[str, Any]:
        """Return what decides verdicts, without the optional keys that this entry does not use.

        Stored runs hold digests of this, so a new key must leave older entries as they were.
        """
        fields = self.model_dump(exclude={"reason", "excluded", "within"})
        if self.excluded:
            fields["excluded"] = self.excluded
        if self.within:
            always = self.within.model_dump(include={"max_abs", "nonfinite"})
            fields["within"] = always | self.within.model_dump(exclude_defaults=True)
        return fields


class KnownInFile(Known):
    suite: str = "*"

    def in_its_suite(self) -> Known:
        return Known.model_construct(**{key: getattr(self, key) for key in Known.model_fields})


class KnownFileSpec(Model):
    description: Word | None = None
    known: tuple[Any, ...] | None = None


class SuiteSpec(Model):
    """A suite's top level. Cases and known entries are checked one by one."""

    description: Word | None = None
    defaults: dict[str, Any] | None = None
    cases: Annotated[tuple[Any, ...], Field(min_length=1)]
    known: tuple[Any, ...] | None = None
