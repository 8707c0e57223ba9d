"""Integer and bit instructions, against Python's unbounded integers."""

import operator

import numpy as np
import pytest
from driver_api import combinations

pytestmark = pytest.mark.quick

TYPES = ["u16", "s16", "u32", "s32", "u64", "s64"]
AMOUNTS = (32, [0, 1, 7, 15, 16, 31, 32, 33, 63, 64, 65, 255, 256, 2**31, 2**32 - 1])


def limits(name):
    bits = int(name[1:])
    return (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if name[0] == "s" else (0, 2**bits - 1)


def wrap(value, name):
    low, high = limits(name)
    return (value - low) % (high - low + 1) + low


def clamp(value, name):
    low, high = limits(name)
    return max(low, min(high, value))


def edges(name):
    bits = int(name[1:])
    drawn = np.random.default_rng(bits).integers(0, 2**64, 3, np.uint64).tolist()
    top = 2 ** (bits - 1)
    return bits, [wrap(x, name) for x in [0, 1, 2, 7, -1, -7, top - 1, top, top + 1, *drawn]]


def truncated_quotient(a, b):
    return abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


@pytest.mark.parametrize("name", TYPES)
def test_arithmetic(device, name):
    bits, _ = x = edges(name)
    for opcode, expected in {
        "add": operator.add,
        "sub": operator.sub,
        "mul.lo": operator.mul,
        "mul.hi": lambda a, b: a * b >> bits,
        "div": lambda a, b: truncated_quotient(a, b) if b else -1,
        "rem": lambda a, b: a - truncated_quotient(a, b) * b if b else -1,
        "min": min,
        "max": max,
    }.items():
        device.check(f"{opcode}.{name}", bits, expected, x, x)
    device.check(f"mad.lo.{name}", bits, lambda a, b, c: a * b + c, x, x, x)
    device.check(f"mad.hi.{name}", bits, lambda a, b, c: (a * b >> bits) + c, x, x, x)
    device.check(f"sad.{name}", bits, lambda a, b, c: abs(a - b) + c, x, x, x)
    if bits < 64:
        wide = edges(f"{name[0]}{2 * bits}")
        device.check(f"mul.wide.{name}", 2 * bits, operator.mul, x, x)
        device.check(f"mad.wide.{name}", 2 * bits, lambda a, b, c: a * b + c, x, x, wide)
    if name[0] == "s":
        device.check(f"abs.{name}", bits, abs, x)
        device.check(f"neg.{name}", bits, operator.neg, x)


def test_saturation(device):
    x = edges("s32")
    device.check("add.sat.s32", 32, lambda a, b: clamp(a + b, "s32"), x, x)
    device.check("sub.sat.s32", 32, lambda a, b: clamp(a - b, "s32"), x, x)
    device.check("mad.hi.sat.s32", 32, lambda a, b, c: clamp((a * b >> 32) + c, "s32"), x, x, x)
    device.check("min.relu.s32", 32, lambda a, b: max(0, min(a, b)), x, x)


@pytest.mark.parametrize("sign", "us")
def test_narrow_products_and_packed_halves(device, sign):
    x = edges(f"{sign}32")

    def parts(value, bits):
        return [wrap(value >> shift, f"{sign}{bits}") for shift in range(0, 32, bits)]

    def product24(a, b):
        return wrap(a, f"{sign}24") * wrap(b, f"{sign}24")

    def packed(operation):
        def expected(a, b):
            low, high = map(operation, parts(a, 16), parts(b, 16))
            return low % 2**16 | high << 16

        return expected

    def dot(bits, chosen):
        return lambda a, b, c: c + sum(map(operator.mul, parts(a, bits), parts(b, 8)[chosen]))

    device.check(f"mul24.lo.{sign}32", 32, product24, x, x)
    device.check(f"mad24.hi.{sign}32", 32, lambda a, b, c: (product24(a, b) >> 16) + c, x, x, x)
    device.check(f"dp4a.{sign}32.{sign}32", 32, dot(8, slice(4)), x, x, x)
    device.check(f"dp2a.hi.{sign}32.{sign}32", 32, dot(16, slice(2, 4)), x, x, x)
    for opcode, operation in {"add": operator.add, "min": min, "max": max}.items():
        device.check(f"{opcode}.{sign}16x2", 32, packed(operation), x, x)


@pytest.mark.parametrize("bits", [32, 64])
@pytest.mark.parametrize("opcode", ["add", "sub"])
def test_carries_chain_through_three_words(device, opcode, bits):
    words = [0, 1, 2**bits - 1]
    columns = combinations(*[words] * 6)
    body = f"""{opcode}.cc.u{bits} %d0, %s0, %s3; {opcode}c.cc.u{bits} %d1, %s1, %s4;
               {opcode}c.u{bits} %d2, %s2, %s5;"""
    got = device.compute(body, [bits] * 3, *[(bits, column) for column in columns])

    def joined(three):
        return [a | b << bits | c << 2 * bits for a, b, c in zip(*three, strict=True)]

    exact = map(getattr(operator, opcode), joined(columns[:3]), joined(columns[3:]))
    assert joined(got) == [value % 2 ** (3 * bits) for value in exact]


def test_a_subtraction_carries_if_it_does_not_borrow(device):
    body = "sub.cc.u32 %r1, %s0, 5; addc.u32 %d0, 0, 0;"
    assert device.compute(body, [32], (32, [4, 5, 6])) == [[0, 1, 1]]


def test_a_product_carries_into_its_high_word(device):
    a, b, c = combinations(*[edges("u64")[1]] * 3)
    body = "mad.lo.cc.u64 %d0, %s0, %s1, %s2; madc.hi.u64 %d1, %s0, %s1, 0;"
    low, high = device.compute(body, [64, 64], (64, a), (64, b), (64, c))
    exact = [divmod(x * y + z, 2**64) for x, y, z in zip(a, b, c, strict=True)]
    assert list(zip(high, low, strict=True)) == exact


@pytest.mark.parametrize("bits", [16, 32, 64])
def test_logic_and_shifts_of_any_amount(device, bits):
    x, signed = edges(f"u{bits}"), edges(f"s{bits}")
    for opcode in ("and", "or", "xor"):
        device.check(f"{opcode}.b{bits}", bits, getattr(operator, f"__{opcode}__"), x, x)
    device.check(f"not.b{bits}", bits, operator.invert, x)
    device.check(f"cnot.b{bits}", bits, operator.not_, x)
    device.check(f"shl.b{bits}", bits, lambda a, n: a << min(n, 99), x, AMOUNTS)
    device.check(f"shr.u{bits}", bits, operator.rshift, x, AMOUNTS)
    device.check(f"shr.s{bits}", bits, operator.rshift, signed, AMOUNTS)


def test_bits_above_a_result_do_not_reach_the_next_instruction(device):
    body = "shl.b32 %r1, %s0, 31; shr.u32 %d0, %r1, 31; setp.eq.u32 %d1, %r1, 0;"
    assert device.compute(body, [32, 1], (32, [6, 7])) == [[0, 1], [1, 0]]


@pytest.mark.parametrize("mode", ["wrap", "clamp"])
def test_instructions_that_wrap_or_clamp_an_amount(device, mode):
    x = edges("u32")

    def n(amount):
        return amount % 32 if mode == "wrap" else min(amount, 32)

    device.check(
        f"shf.l.{mode}.b32", 32, lambda a, b, c: (b << 32 | a) << n(c) >> 32, x, x, AMOUNTS
    )
    device.check(f"shf.r.{mode}.b32", 32, lambda a, b, c: (b << 32 | a) >> n(c), x, x, AMOUNTS)
    device.check(f"bmsk.{mode}.b32", 32, lambda a, b: 2 ** n(b) - 1 << n(a), AMOUNTS, AMOUNTS)
    device.check(f"szext.{mode}.s32", 32, lambda a, b: n(b) and wrap(a, f"s{n(b)}"), x, AMOUNTS)


@pytest.mark.parametrize("bits", [32, 64])
def test_bit_fields(device, bits):
    x, signed = edges(f"u{bits}"), edges(f"s{bits}")
    place = (32, [0, 1, 8, 31, 32, 63, 64, 200])

    def insert(a, b, at, length):
        field = 2**length - 1 << at
        return b & ~field | a << at & field

    def top_bit(a):
        return (~a if a < 0 else a).bit_length() - 1

    def extract_signed(a, at, length):
        return length and wrap(a >> at, f"s{length}")

    device.check(f"popc.b{bits}", 32, int.bit_count, x)
    device.check(f"clz.b{bits}", 32, lambda a: bits - a.bit_length(), x)
    device.check(f"brev.b{bits}", bits, lambda a: int(f"{a:0{bits}b}"[::-1], 2), x)
    device.check(f"bfind.s{bits}", 32, top_bit, signed)
    device.check(f"bfind.shiftamt.u{bits}", 32, lambda a: bits - 1 - top_bit(a) if a else -1, x)
    device.check(f"bfe.u{bits}", bits, lambda a, at, n: (a >> at) % 2**n, x, place, place)
    device.check(f"bfe.s{bits}", bits, extract_signed, signed, place, place)
    device.check(f"bfi.b{bits}", bits, insert, x, x, place, place)


def test_permutations_and_truth_tables(device):
    def prmt(mode, *selectors):
        sources = [0x83221100] * len(selectors), [0x77665544] * len(selectors), selectors
        body = f"prmt.b32{mode} %d0, %s0, %s1, %s2;"
        return device.compute(body, [32], *[(32, column) for column in sources])[0]

    assert prmt("", 0x7531, 0xBA30) == [0x77558311, 0xFF008300]
    assert prmt(".f4e", 1, 3) == [0x44832211, 0x66554483]
    assert prmt(".b4e", 0, 3) == [0x55667700, 0x00112283]
    assert prmt(".rc8", 1) + prmt(".rc16", 1) == [0x11111111, 0x83228322]
    assert prmt(".ecl", 2) + prmt(".ecr", 1) == [0x83222222, 0x11111100]
    a, b, c = combinations(*[edges("u32")[1]] * 3)
    body = f"lop3.b32 %d0, %s0, %s1, %s2, {0xF0 & ~0xCC ^ 0xAA};"
    [got] = device.compute(body, [32], (32, a), (32, b), (32, c))
    assert got == [x & ~y ^ z for x, y, z in zip(a, b, c, strict=True)]


@pytest.mark.parametrize("name", TYPES)
def test_comparison(device, name):
    x = edges(name)
    for opcode in ("eq", "ne", "lt", "le", "gt", "ge"):
        device.check(f"setp.{opcode}.{name}", 1, getattr(operator, opcode), x, x)
    if name[0] == "u":
        for opcode, meaning in {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}.items():
            device.check(f"setp.{opcode}.{name}", 1, getattr(operator, meaning), x, x)
    device.check(f"set.lt.u32.{name}", 32, lambda a, b: -(a < b), x, x)
    device.check(f"selp.{name}", x[0], lambda a, b, c: a if c else b, x, x, (1, [0, 1]))
    device.check(f"slct.{name}.s32", x[0], lambda a, b, c: b if c < 0 else a, x, x, edges("s32"))


@pytest.mark.parametrize("opcode", ["and", "or", "xor"])
def test_a_comparison_combines_with_a_negated_predicate(device, opcode):
    less, c = combinations([0, 1], [0, 1])
    got = device.compute(f"setp.lt.{opcode}.s32 %d0|%d1, 0, %s0, !%s1;", [1, 1], (32, less), (1, c))
    less, c, combine = np.array(less), np.array(c), getattr(operator, f"__{opcode}__")
    assert got == [combine(less, 1 - c).tolist(), combine(1 - less, 1 - c).tolist()]


@pytest.mark.parametrize("source", ["u8", "s8", *TYPES])
def test_conversion_between_integers(device, source):
    bits, values = edges(source)
    x = max(bits, 16), values
    for to in ["u8", "s8", *TYPES]:
        # A result in a wider register is extended as its own type says.
        device.check(f"cvt.{to}.{source}", 64, lambda a, to=to: wrap(a, to), x)
        if any(clamp(limit, to) != limit for limit in limits(source)):
            device.check(f"cvt.sat.{to}.{source}", 64, lambda a, to=to: clamp(a, to), x)


def test_packing_and_literals(device):
    body = """mov.b64 {%h0, %h1, _, %h3}, 0x1111222233334444; mov.b32 %d0, {%h0, %h3};
              mov.b64 %d1, {%d0, -2}; mov.u32 %d2, 017; add.u32 %d2, %d2, 0b101U;
              mov.f32 %d3, -1.5e-1; mov.u32 %d4, WARP_SZ;"""
    assert device.compute(body, [32, 64, 32, 32, 32], threads=1) == [
        [0x11114444],
        [0xFFFFFFFE11114444],
        [20],
        [np.float32(-0.15).view(np.uint32)],
        [32],
    ]
