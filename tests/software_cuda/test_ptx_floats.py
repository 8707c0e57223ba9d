"""Floating-point instructions, bit for bit, against NumPy and against exact arithmetic."""

import math
import operator
from fractions import Fraction
from functools import partial

import ml_dtypes
import numpy as np
import pytest
from driver_api import combinations
from exact_floats import BF16, F16, F32, F64, MODES, TO_INTEGER, multiply_add
from test_ptx_integers import clamp, edges

pytestmark = pytest.mark.quick

FORMATS = [F16, BF16, F32, F64]
formats = partial(pytest.mark.parametrize, "f", ids=lambda f: f.name)


def check(device, instruction, to, expected, *sources):
    """`sources` are formats with columns of bits. Any NaN will do for an .f64."""
    columns = combinations(*(bits for _, bits in sources))
    operands = "".join(f", %s{at}" for at in range(len(sources)))
    given = [(f.bits, column) for (f, _), column in zip(sources, columns, strict=True)]
    [got] = device.compute(f"{instruction} %d0{operands};", [to.bits], *given)
    for result, *row in zip(got, *columns, strict=True):
        values = [f.value(bits) for (f, _), bits in zip(sources, row, strict=True)]
        if to is F64 and math.isnan(to.value(result)):
            result = to.nan
        assert hex(result) == hex(expected(*values)), f"{instruction} {values}"


def by_numpy(f, operation):
    def expected(*values):
        with np.errstate(all="ignore"):
            return f.encode(float(operation(*map(f.dtype, values))))

    return expected


def exactly(f, operation, mode):
    """NumPy is right about a product or quotient that has a zero, an infinity or NaN in it."""

    def expected(*values):
        if all(value and math.isfinite(value) for value in values):
            return f.round(operation(*map(Fraction, values)), mode)
        return by_numpy(f, operation)(*values)

    return expected


@formats(FORMATS)
def test_arithmetic_agrees_with_numpy(device, f):
    x = f, f.edges(random=12)
    for opcode in ("add", "sub", "mul"):
        check(device, f"{opcode}.{f.name}", f, by_numpy(f, getattr(operator, opcode)), x, x)
    if f.bits > 16:
        check(device, f"div.rn.{f.name}", f, by_numpy(f, operator.truediv), x, x)
        check(device, f"sqrt.rn.{f.name}", f, by_numpy(f, np.sqrt), x)


@formats([F32, F64])
@pytest.mark.parametrize("mode", MODES)
def test_rounding_modes(device, f, mode):
    def fma(a, b, c):
        return f.round(multiply_add(a, b, c, mode), mode)

    def sqrt(a):
        if not 0 < a < math.inf:
            return by_numpy(f, np.sqrt)(a)
        scaled = int(Fraction(a) * 4**1200)
        root = math.isqrt(scaled)
        return f.round(Fraction(2 * root + (root * root != scaled), 2**1201), mode)

    x, suffix = (f, f.edges()), f"{mode}.{f.name}"
    few = f, x[1][::3]
    check(device, f"add.{suffix}", f, lambda a, b: fma(a, 1.0, b), x, x)
    check(device, f"sub.{suffix}", f, lambda a, b: fma(a, 1.0, -b), x, x)
    check(device, f"mul.{suffix}", f, exactly(f, operator.mul, mode), x, x)
    check(device, f"div.{suffix}", f, exactly(f, operator.truediv, mode), x, x)
    check(device, f"rcp.{suffix}", f, exactly(f, lambda a: 1 / a, mode), x)
    check(device, f"sqrt.{suffix}", f, sqrt, x)
    check(device, f"fma.{suffix}", f, fma, few, few, x)


@pytest.mark.parametrize(
    ("f", "suffix"), [(F16, "f16"), (BF16, "bf16"), (F32, "f32"), (F32, "ftz.f32")]
)
def test_a_fused_sum_is_rounded_once(device, f, suffix):
    """The product is a tie, and the addend that breaks it is lost if the sum is first a double."""
    odd = f, [f.encode(1 + 2.0**-f.fraction), f.encode(1 + 3 * 2.0**-f.fraction)]
    tiny = f, [0, 1 << f.fraction, 1 << f.fraction | f.sign]
    factor = f, [f.encode(1.5), f.encode(-1.5)]

    def expected(a, b, c):
        return f.round(multiply_add(a, b, c, "rn"), "rn")

    check(device, f"fma.rn.{suffix}", f, expected, odd, factor, tiny)


@formats([F16, F32])
def test_ftz_and_sat(device, f):
    def flushed(a, b):
        a, b = (f.value(f.flush(f.encode(value))) for value in (a, b))
        return f.flush(by_numpy(f, operator.add)(a, b))

    def saturated(a, b):
        product = f.value(by_numpy(f, operator.mul)(a, b))
        return f.encode(min(product, 1.0) if product > 0 else 0.0)

    x = f, [*f.edges(), (1 << f.fraction) + 1]
    check(device, f"add.ftz.{f.name}", f, flushed, x, x)
    check(device, f"mul.sat.{f.name}", f, saturated, x, x)


@formats(FORMATS)
def test_min_and_max_order_zeros_and_pass_over_nan(device, f):
    def extreme(choose, propagates):
        def expected(*values):
            numbers = [value for value in values if not math.isnan(value)]
            if not numbers or (propagates and len(numbers) < 2):
                return f.nan
            return f.encode(choose(numbers, key=lambda value: (value, math.copysign(1, value))))

        return expected

    x = f, f.edges()
    for choose in (min, max):
        check(device, f"{choose.__name__}.{f.name}", f, extreme(choose, False), x, x)
        if f is not F64:
            check(device, f"{choose.__name__}.NaN.{f.name}", f, extreme(choose, True), x, x)


@formats(FORMATS)
def test_signs_and_comparisons(device, f):
    x = f.bits, f.edges()
    device.check(f"neg.{f.name}", f.bits, lambda a: a ^ f.sign, x)
    device.check(f"abs.{f.name}", f.bits, lambda a: a & ~f.sign, x)

    def holds(name, if_unordered):
        def expected(*bits):
            a, b = map(f.value, bits)
            return if_unordered if math.isnan(a) or math.isnan(b) else getattr(operator, name)(a, b)

        return expected

    for name in ("eq", "ne", "lt", "le", "gt", "ge"):
        device.check(f"setp.{name}.{f.name}", 1, holds(name, False), x, x)
        device.check(f"setp.{name}u.{f.name}", 1, holds(name, True), x, x)
    device.check(f"setp.nan.{f.name}", 1, lambda a, b: f.nan in (a, b), x, x)
    device.check(f"setp.num.{f.name}", 1, lambda a, b: f.nan not in (a, b), x, x)
    if f.bits > 16:
        device.check(f"copysign.{f.name}", f.bits, lambda a, b: a & f.sign | b & ~f.sign, x, x)
        device.check(f"testp.finite.{f.name}", 1, lambda a: math.isfinite(f.value(a)), x)
        device.check(f"testp.subnormal.{f.name}", 1, lambda a: f.flush(a) != a, x)
        one = F32.encode(1.0)
        device.check(f"set.lt.f32.{f.name}", 32, lambda a, b: one * holds("lt", False)(a, b), x, x)


@formats([F16, BF16])
def test_a_packed_instruction_is_two_scalar_ones(device, f):
    rng = np.random.default_rng(0)
    halves = rng.choice(f.edges(random=20), (3, 2, 200))
    for opcode, count in {"add": 2, "mul": 2, "max": 2, "neg": 1, "fma.rn.relu": 3}.items():
        operands = "%d0" + "".join(f", %s{at}" for at in range(count))
        low, high = (
            np.array(
                device.compute(f"{opcode}.{f.name} {operands};", [16], *[(16, x) for x in half])
            )
            for half in halves.transpose(1, 0, 2)
        )
        packed = [(32, low | high << 16) for low, high in halves]
        got = device.compute(f"{opcode}.{f.name}x2 {operands};", [32], *packed)
        assert got == (low | high << 16).tolist(), opcode
    low, high = np.vectorize(f.value)(halves[0]) < np.vectorize(f.value)(halves[1])
    body = f"setp.lt.{f.name}x2 %d0|%d1, %s0, %s1; set.lt.u32.{f.name}x2 %d2, %s0, %s1;"
    masks = low * 0xFFFF + high * 0xFFFF0000
    assert device.compute(body, [1, 1, 32], *packed) == [low.tolist(), high.tolist(), list(masks)]


def test_approximations_are_correctly_rounded(device):
    x = F32, F32.edges(random=20)
    functions = {"sin": np.sin, "cos": np.cos, "ex2": np.exp2, "lg2": np.log2, "tanh": np.tanh}
    functions |= {"sqrt": np.sqrt, "rsqrt": lambda a: 1 / np.sqrt(a), "rcp": lambda a: 1 / a}
    for opcode, function in functions.items():
        expected = by_numpy(F32, lambda a, function=function: function(np.float64(a)))
        check(device, f"{opcode}.approx.f32", F32, expected, x)
    check(device, "div.full.f32", F32, by_numpy(F32, operator.truediv), x, x)
    huge = 32, [F32.encode(2.0**127)]
    device.check("div.approx.f32", 32, lambda a, b: 0, huge, huge)
    third = F64.encode(1 / 3) >> 32 << 32
    device.check("rcp.approx.ftz.f64", 64, lambda a: third, (64, [F64.encode(3.0) + 99]))


@pytest.mark.parametrize(("source", "f"), [(F64, F32), (F64, F16), (F32, F16), (F32, BF16)])
@pytest.mark.parametrize("mode", MODES)
def test_narrowing(device, source, f, mode):
    ties = [(f.value(bits) + f.value(bits + 1)) / 2 for bits in (0, 1, 2, f.encode(1.0))]
    ties.append(1.5 * f.value(f.infinity - 1) - 0.5 * f.value(f.infinity - 2))
    near = [source.encode(tie) + step for tie in ties for step in (-1, 0, 1)]
    x = source, [*source.edges(), *near, *(bits | source.sign for bits in near)]
    check(device, f"cvt.{mode}.{f.name}.{source.name}", f, lambda a: f.round(a, mode), x)


@formats([F16, BF16])
def test_every_half_widens_exactly(device, f):
    bits = np.arange(2**16, dtype=np.uint16)
    [got] = device.compute(f"cvt.f32.{f.name} %d0, %s0;", [32], (16, bits), threads=256)
    with np.errstate(invalid="ignore"):
        wide = bits.view(f.dtype).astype(np.float32)
    np.testing.assert_array_equal(got, np.where(np.isnan(wide), F32.nan, wide.view(np.uint32)))


def test_conversion_modifiers(device):
    x = 32, F32.edges()

    def half(bits):
        return F16.encode(F32.value(bits))

    def finite(bits):
        return half(bits) - math.isinf(F16.value(half(bits)))

    def tf32(bits):  # Adding half a unit to the magnitude rounds a tie away from zero.
        return (bits if bits == F32.nan else bits + 0x1000) & ~0x1FFF

    device.check("cvt.rn.f16x2.f32", 32, lambda a, b: half(a) << 16 | half(b), x, x)
    device.check("cvt.rn.relu.f16.f32", 16, lambda a: 0 if a & F32.sign else half(a), x)
    device.check("cvt.rn.satfinite.f16.f32", 16, finite, x)
    device.check("cvt.ftz.f32.f32", 32, F32.flush, x)
    device.check("cvt.rna.tf32.f32", 32, tf32, (32, [*x[1], 0x3F801000, 0xBF801000]))
    device.check("cvt.rpi.ftz.s32.f32", 32, lambda a: 0, (32, [1]))


@formats([F16, F32, F64])
@pytest.mark.parametrize("mode", MODES)
def test_conversion_to_and_from_integers(device, f, mode):
    limits = [2.0**bits + step for bits in (7, 8, 31, 32, 63, 64) for step in (-1, -0.5, 0)]
    values = [sign * value for value in (0.5, 1.5, 2.5, *limits) for sign in (1, -1)]
    x = f.bits, [*f.edges(), *map(f.encode, values)]

    def integer(name, bits):
        value = f.value(bits)
        if math.isnan(value):
            return (
                clamp(-math.inf, name) or 2 ** (int(name[1:]) - 1) if "64" in name + f.name else 0
            )
        return clamp(TO_INTEGER[mode](value) if math.isfinite(value) else value, name)

    def integral(value):
        whole = TO_INTEGER[mode](value) if math.isfinite(value) else value
        return f.encode(math.copysign(whole, value))

    check(device, f"cvt.{mode}i.{f.name}.{f.name}", f, integral, (f, x[1]))
    for name in ("u8", "s8", "u32", "s32", "u64", "s64"):
        bits, whole = edges(name)
        device.check(f"cvt.{mode}i.{name}.{f.name}", max(bits, 16), partial(integer, name), x)
        if bits == 64:  # just above a tie of .f32, by less than a double can tell
            whole = [*whole, 2**62 + 2**38 + 1]
        source = max(bits, 16), whole
        device.check(f"cvt.{mode}.{f.name}.{name}", f.bits, lambda a: f.round(a, mode), source)


@pytest.mark.parametrize(
    ("name", "dtype"), [("e4m3", ml_dtypes.float8_e4m3fn), ("e5m2", ml_dtypes.float8_e5m2)]
)
def test_8_bit_floats_round_to_even_and_saturate(device, name, dtype):
    every = np.arange(256, dtype=np.uint8).view(dtype).astype(np.float32)
    finite = np.sort(every[np.isfinite(every)])
    ties = (finite[:-1] + finite[1:]) / 2
    near = [np.nextafter(ties, np.float32(side)) for side in (-np.inf, np.inf)]
    values = np.concatenate([finite, ties, *near, np.float32([1e9, -1e9, np.inf, -np.inf])])

    def narrowed(given):
        return np.clip(given, finite[0], finite[-1]).astype(dtype).view(np.uint8).astype(int)

    body = f"cvt.rn.satfinite.{name}x2.f32 %d0, %s0, 0f7FC00000;"
    [got] = device.compute(body, [16], (32, values.view(np.uint32)))
    assert got == (narrowed(values) << 8 | 0x7F).tolist()

    halves = np.clip(values, -65504, 65504).astype(np.float16)
    body = f"cvt.rn.satfinite.{name}x2.f16x2 %d0, %s0;"
    [got] = device.compute(body, [16], (32, halves.view(np.uint16).astype(int) << 16))
    assert got == (narrowed(halves) << 8).tolist()

    [got] = device.compute(f"cvt.rn.f16x2.{name}x2 %d0, %s0;", [32], (16, np.arange(256) << 8))
    np.testing.assert_array_equal(np.uint32(got).view(np.float16)[1::2], every)
