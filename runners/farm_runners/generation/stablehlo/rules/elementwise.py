"""Rules for arithmetic, logic, comparisons and conversions."""

import numpy as np

from farm_runners import tensors
from farm_runners.generation.dice import ANY, NUMBERS, ORDERED
from farm_runners.generation.exactness import require
from farm_runners.generation.stablehlo.builder import BOOL, Builder, Operand
from farm_runners.generation.stablehlo.rules import scalars
from farm_runners.generation.stablehlo.rules.table import rule
from farm_runners.numbers import DType, width

# The kinds of dtype that each operation takes.
_UNARY = {
    "negate": "ifc",
    "sign": "ifc",
    "not": "biu",
    "popcnt": "iu",
    "count_leading_zeros": "iu",
    **dict.fromkeys(("floor", "ceil", "round_nearest_afz", "round_nearest_even"), "f"),
}
_BINARY = {
    "add": ANY,
    "multiply": ANY,
    "subtract": NUMBERS,
    "maximum": ORDERED,
    "minimum": ORDERED,
    **dict.fromkeys(("and", "or", "xor"), "biu"),
}
_FUNCTIONS = ("exponential", "exponential_minus_one", "logistic", "sine", "cosine", "tan", "tanh")
_REAL_FUNCTIONS = ("cbrt", "chlo.erf", "chlo.sinh", "chlo.cosh", "chlo.atan", "chlo.asinh")


@rule(0.6, *_UNARY)
def unary(b: Builder, name: str) -> None:
    b.emit(name, b.operand(_UNARY[name]))


@rule(2, *_BINARY)
def binary(b: Builder, name: str) -> None:
    x = b.operand(_BINARY[name])
    b.emit(name, *b.dice.sample([x, b.like(x)], 2))


@rule(0.3, *_FUNCTIONS, *_REAL_FUNCTIONS)
def function(b: Builder, name: str) -> None:
    b.emit(name, b.operand("fc" if name in _FUNCTIONS else "f", between=(-4, 4)))


@rule(0.4, "sqrt", "rsqrt", "log", "log_plus_one")
def function_of_positives(b: Builder, name: str) -> None:
    b.emit(name, b.operand("fc", between=(1, 6)))


@rule(1, "divide", "remainder")
def division(b: Builder, name: str) -> None:
    x = b.operand(NUMBERS if name == "divide" else "iuf")
    is_negative = tensors.kind(x.dtype) != "u" and b.dice.chance(0.3)
    b.emit(name, x, b.like(x, (-4, -1) if is_negative else (1, 4)))


@rule(0.7)
def power(b: Builder) -> None:
    x = b.operand("iuf", between=(-4, 4))
    b.emit("power", x, b.like(x, (0, 3)))


@rule(0.4)
def atan2(b: Builder) -> None:
    y = b.operand("f", between=b.dice.choice([(1, 4), (-4, -1)]))
    b.emit("atan2", y, b.like(y, b.dice.choice([(1, 4), (-4, -1)])))


@rule(0.6, "shift_left", "shift_right_logical", "shift_right_arithmetic")
def shift(b: Builder, name: str) -> None:
    x = b.operand("iu")
    b.emit(name, x, b.like(x, (0, width(x.dtype) - 1)))


@rule(0.6, "abs", "real", "imag")
def real_valued(b: Builder, name: str) -> None:
    x = b.operand("ifc" if name == "abs" else "fc")
    b.emit(name, x, dtype=real_dtype(x.dtype))


def real_dtype(dtype: DType) -> DType:
    return np.zeros((), dtype).real.dtype


@rule(0.6)
def join(b: Builder) -> None:
    dtype = b.dice.dtype("c")
    real = b.tensor(b.operand().shape, real_dtype(dtype))
    b.emit("complex", real, b.like(real), dtype=dtype)


@rule(2)
def compare(b: Builder) -> Operand:
    x = b.operand()
    directions = ["EQ", "NE"] if x.dtype.kind == "c" else ["EQ", "NE", "LT", "LE", "GT", "GE"]
    attributes = scalars.comparing(b.dice.choice(directions), x.dtype)
    return b.emit("compare", x, b.like(x), dtype=BOOL, **attributes)


@rule(0.3)
def compare_in_total_order(b: Builder) -> None:
    x = b.operand("f", between=(-4, -1))
    attributes = scalars.comparing(b.dice.choice(["LT", "GE"]), x.dtype)
    attributes["compare_type"] = "#stablehlo<comparison_type TOTALORDER>"
    b.emit("compare", x, b.like(x, (-4, -1)), dtype=BOOL, **attributes)


@rule(0.4)
def is_finite(b: Builder) -> None:
    b.emit("is_finite", b.operand("f"), dtype=BOOL)


@rule(2.5)
def select(b: Builder) -> None:
    x = b.operand()
    predicate = b.tensor(() if b.dice.chance(0.2) else x.shape, BOOL)
    if b.dice.chance(0.4):
        predicate = compare(b)
        x = b.tensor(predicate.shape, x.dtype)
    b.emit("select", predicate, x, b.like(x), dtype=x.dtype)


@rule(1)
def clamp(b: Builder) -> None:
    x = b.operand("iuf")
    least, most = (b.tensor(b.dice.choice([(), x.shape]), x.dtype) for _ in range(2))
    b.emit("clamp", least, x, most)


@rule(5)
def convert(b: Builder) -> None:
    b.emit("convert", b.operand(), dtype=b.dice.any_dtype())


@rule(1.2)
def bitcast(b: Builder) -> None:
    x = b.operand("iuf", between=b.dice.choice([None, (1, 6)]))
    dtype = b.dice.any_dtype("iu" if b.dice.chance(0.8) else "f")
    if width(dtype) > width(x.dtype):
        x = b.tensor((*x.shape[:-1], width(dtype) // width(x.dtype)), x.dtype, (1, 4))
    # The order of the parts of an element is the machine's, and less than a byte has none.
    require(width(dtype) == width(x.dtype) or min(width(dtype), width(x.dtype)) > 4, "no order")
    b.emit("bitcast_convert", x, dtype=dtype)


@rule(0.4)
def reduce_precision(b: Builder) -> None:
    exponent, mantissa = b.dice.choice([(8, 7), (5, 10), (5, 2), (4, 3), (8, 1)])
    x = b.operand("f")
    b.emit(
        "reduce_precision", x, exponent_bits=f"{exponent} : i32", mantissa_bits=f"{mantissa} : i32"
    )
