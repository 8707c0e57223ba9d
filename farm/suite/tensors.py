"""Tensors as suites spell them. Values stay text, so that no digit is lost on the way."""

import math
import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    FiniteFloat,
    NonNegativeInt,
    PositiveInt,
    TypeAdapter,
    model_validator,
)

from farm.support.documents import Model
from farm.support.exits import suggest
from farm_runners.protocol.dtypes import (
    DTYPE_NAMES,
    DTYPES,
    MAX_RANK,
    MAX_TENSOR_BYTES,
    PAST_THE_LIMIT,
)

# From these magnitudes on, a finite number would round to infinity.
_OVERFLOW = {"f16": 65520.0, "bf16": 3.3961e38, "f32": 3.40282357e38, "complex64": 3.40282357e38}
_OVERFLOW |= {"f8E4M3FN": 464, "f8E5M2": 61440, "f8E4M3FNUZ": 248, "f8E5M2FNUZ": 61440}
_OVERFLOW |= {"f4E2M1FN": 7}


def _dtype(name: str) -> str:
    if name not in DTYPE_NAMES:
        raise ValueError(f"unknown dtype `{name}`; {suggest(name, DTYPE_NAMES)}")
    return DTYPE_NAMES[name]


Dtype = Annotated[str, AfterValidator(_dtype)]
Number = Annotated[int | FiniteFloat, BeforeValidator(lambda value: _finite(value))]


class DynamicDim(Model):
    """A dimension that is unknown, but for what is stated here."""

    dim: NonNegativeInt
    min: NonNegativeInt | None = None
    max: NonNegativeInt | None = None
    multiple_of: PositiveInt = 1

    def admits(self, size: int) -> bool:
        is_too_large = self.max is not None and size > self.max
        return size >= (self.min or 0) and not is_too_large and size % self.multiple_of == 0


_DIM = TypeAdapter(NonNegativeInt)


def _dim(value: Any) -> Any:
    """Validate a number or a mapping. It chooses first, so that a mistake is reported once."""
    if isinstance(value, dict | DynamicDim):
        return DynamicDim.model_validate(value)
    return _DIM.validate_python(value)


class Tensor(Model):
    shape: tuple[NonNegativeInt, ...] | None = None
    dtype: Dtype | None = None
    values: Any = None
    range: tuple[Number, Number] | None = None
    start: Number | None = None
    normal: Literal[True] | None = None  # random, from the standard normal distribution
    file: str | None = None
    dynamic: tuple[Annotated[NonNegativeInt | DynamicDim, BeforeValidator(_dim)], ...] = ()
    layout: Literal["channels_last"] | None = None
    strides: tuple[NonNegativeInt, ...] | None = None  # in elements

    @property
    def dynamic_dims(self) -> tuple[int, ...]:
        return tuple(each if isinstance(each, int) else each.dim for each in self.dynamic)

    @property
    def ranges(self) -> list[DynamicDim]:
        return [each for each in self.dynamic if isinstance(each, DynamicDim)]

    @property
    def has_layout(self) -> bool:
        return self.layout is not None or self.strides is not None

    @property
    def is_random(self) -> bool:
        return self.values is None and self.start is None and self.file is None

    @model_validator(mode="after")
    def _check(self) -> Self:
        ways = ("values", "range", "start", "normal", "file")
        given = [way for way in ways if getattr(self, way) is not None]
        if len(given) > 1:
            raise ValueError(f"has both `{given[0]}` and `{given[1]}`; keep one")
        if _is_too_large(self.shape or (), self.dtype):
            raise ValueError(PAST_THE_LIMIT)
        if self.layout and self.strides is not None:
            raise ValueError("has both `layout` and `strides`; keep one")
        if self.shape is not None:
            self._check_dimensions(self.shape)
        elif self.has_layout or self.ranges:
            raise ValueError("needs its `shape`, for its layout or the bounds of a dimension")
        if self.file is not None:
            if self.file.lower().endswith(".npz"):
                raise ValueError("an .npz file is an archive: save the array with numpy.save")
            return self
        if self.shape is None or self.dtype is None:
            raise ValueError("needs `shape` and `dtype`, or `file`")
        if self.normal and re.fullmatch(r"u?i\d+", self.dtype):
            raise ValueError(f"`normal` is for floats; give {self.dtype} a `range`")
        size = math.prod(self.shape)
        if self.range and self.range[0] > self.range[1]:
            raise ValueError("`range` must be [low, high]")
        # Check that the dtype can hold the smallest and the largest value.
        if self.range:
            for end in self.range:
                _literal(end, self.dtype)
        elif self.start is not None:
            for end in (self.start, self.start + max(size - 1, 0)):
                _literal(end, self.dtype)
        if self.values is not None:
            flat = _flatten(self.values, self.shape)
            if len(flat) not in (1, size):
                raise ValueError(f"has {len(flat)} values for {size} elements")
            vars(self)["values"] = tuple(_literal(value, self.dtype) for value in flat)
        return self

    def _check_dimensions(self, shape: tuple[int, ...]) -> None:
        if any(dim >= len(shape) for dim in self.dynamic_dims):
            raise ValueError(f"`dynamic` names a dimension that rank {len(shape)} lacks")
        for stated in self.ranges:
            if not stated.admits(shape[stated.dim]):
                raise ValueError(
                    f"dimension {stated.dim} is {shape[stated.dim]}, against what `dynamic` states"
                )
        if self.layout and len(shape) < 3:
            raise ValueError("`channels_last` needs a rank of 3 or more")
        if self.strides is not None and len(self.strides) != len(shape):
            raise ValueError(f"has {len(self.strides)} `strides` for rank {len(shape)}")


def _from_text(spec: Any) -> Any:
    """Convert a tensor's short form, such as `2x3xf32=random` or `@x.npy`, to a mapping."""
    if not isinstance(spec, str):
        return spec
    kind, equals, values = (part.strip() for part in spec.partition("="))
    if spec.startswith("@"):
        return {"file": spec[1:]}
    if not equals:
        raise ValueError(f"`{spec}` has no values: write `{spec}=random`, or `{spec}=0` for zeros")
    sizes = re.match(r"(?:\d+x)*", kind)
    assert sizes is not None
    if "?" in kind:
        raise ValueError("a shape has no `?`: write the mapping form, with `dynamic: [dims]`")
    tensor = {"shape": sizes[0].split("x")[:-1], "dtype": kind[sizes.end() :]}
    if values.startswith("@"):
        return tensor | {"file": values[1:]}
    if values == "random":
        return tensor
    if values == "normal":
        return tensor | {"normal": True}
    return tensor | {"values": re.findall(r"[^\s,\[\]]+", values)}


TensorSpec = Annotated[Tensor, BeforeValidator(_from_text, json_schema_input_type=Tensor | str)]


def is_past_the_limit(written: Any) -> bool:
    """Whether a tensor as written is too large. One that is malformed is left to validation."""
    try:
        spec = _from_text(written)
        return _is_too_large([int(n) for n in spec["shape"]], DTYPE_NAMES.get(spec.get("dtype")))
    except (ValueError, TypeError, LookupError, OverflowError):
        return False


def _is_too_large(shape: Sequence[int], dtype: str | None) -> bool:
    if len(shape) > MAX_RANK:
        return True
    # An empty dimension does not excuse the others, which NumPy and compilers still multiply.
    return math.prod(filter(None, shape)) * DTYPES[dtype or "i8"][1] > MAX_TENSOR_BYTES


def _finite(value: Any) -> Any:
    if not isinstance(value, int | float) or not math.isfinite(value):
        raise ValueError("must be a finite number")
    return value


def _flatten(values: Any, shape: tuple[int, ...]) -> list[Any]:
    if not isinstance(values, list | tuple):
        return [values]
    if not any(isinstance(value, list) for value in values):
        return list(values)
    level = [values]
    for size in shape:
        if any(not isinstance(row, list) or len(row) != size for row in level):
            raise ValueError(f"the nesting of `values` is not that of the shape {list(shape)}")
        level = [item for row in level for item in row]
    return level


def _literal(value: Any, dtype: str) -> str:
    """Return a value as text that reads back exactly. Refuse one that the dtype cannot hold."""
    text = str(value).lower()
    text = {"true": "1", "false": "0"}.get(text, text)
    integer_type = re.fullmatch(r"(u?)i(\d+)", dtype)
    number: complex
    try:
        if integer_type:
            number = int(text)
        elif "complex" in dtype:
            number = complex(text)
        else:
            number = float(text)
    except ValueError:
        raise ValueError(f"`{value}` is not a value of {dtype}") from None
    if integer_type:
        bits = int(integer_type[2])
        is_unsigned = bool(integer_type[1]) or dtype == "i1"
        low = 0 if is_unsigned else -(1 << (bits - 1))
        fits = low <= number.real < low + (1 << bits)
    else:
        parts = (abs(number.real), abs(number.imag))
        fits = "inf" in text or not any(part >= _OVERFLOW.get(dtype, math.inf) for part in parts)
        if ("inf" in text and "FN" in dtype) or ("nan" in text and dtype == "f4E2M1FN"):
            fits = False
    if not fits:
        raise ValueError(f"`{value}` is out of the range of {dtype}")
    return text
