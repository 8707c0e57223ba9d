"""IEEE 754 in exact rational arithmetic, for the rounding modes that NumPy does not have."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cache

import ml_dtypes
import numpy as np

MODES = ["rn", "rz", "rm", "rp"]
TO_INTEGER = {"rn": round, "rz": math.trunc, "rm": math.floor, "rp": math.ceil}


@dataclass(frozen=True)
class Format:
    name: str
    dtype: type
    bits: int
    fraction: int

    @property
    def sign(self):
        return 1 << self.bits - 1

    @property
    def nan(self):
        return self.sign - 1

    @property
    def infinity(self):
        return self.nan >> self.fraction << self.fraction

    def value(self, bits):
        return _value(self, bits)

    def encode(self, value):
        """Of a float that the format holds exactly, or else rounded by NumPy."""
        if math.isnan(value):
            return self.nan
        with np.errstate(all="ignore"):
            return int(np.array(value, self.dtype).view(f"u{self.bits // 8}"))

    def flush(self, bits):
        return bits if bits & self.infinity else bits & self.sign

    def round(self, exact, mode):
        if isinstance(exact, float) and (exact == 0 or not math.isfinite(exact)):
            return self.encode(exact)
        exact, largest = Fraction(exact), self.value(self.infinity - 1)
        exponent = exact.numerator.bit_length() - exact.denominator.bit_length()
        exponent -= abs(exact) < Fraction(2) ** exponent
        unit = max(Fraction(2) ** (exponent - self.fraction), Fraction(self.value(1)))
        magnitude = abs(TO_INTEGER[mode](exact / unit)) * unit
        if magnitude > largest:
            outward = mode in ("rn", "rm" if exact < 0 else "rp")
            magnitude = math.inf if outward else largest
        return self.encode(float(magnitude)) | (self.sign if exact < 0 else 0)

    def edges(self, random=3):
        """Zeros, subnormals, neighbours of 1, half a unit of 1, the largest, infinities and NaN."""
        one, normal = self.encode(1.0), 1 << self.fraction
        half_unit = self.encode(2.0 ** -(self.fraction + 1))
        positive = [0, 1, normal - 1, normal, half_unit, one, one + 1, self.infinity - 1]
        drawn = np.random.default_rng(self.bits).normal(0, 4, random)
        signed = [bits | sign for bits in [*positive, self.infinity] for sign in (0, self.sign)]
        return [*signed, self.nan, *map(self.encode, drawn)]


@cache
def _value(format, bits):
    with np.errstate(all="ignore"):
        return float(np.array(bits, f"u{format.bits // 8}").view(format.dtype))


F16 = Format("f16", np.float16, 16, 10)
BF16 = Format("bf16", ml_dtypes.bfloat16, 16, 7)
F32 = Format("f32", np.float32, 32, 23)
F64 = Format("f64", np.float64, 64, 52)


def multiply_add(a, b, c, mode):
    """The exact a * b + c, as a float where it is a zero, an infinity or NaN."""
    if not (math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c
    if exact := Fraction(a) * Fraction(b) + Fraction(c):
        return exact
    same_signs = math.copysign(1, a) * math.copysign(1, b) == math.copysign(1, c)
    return c if same_signs else -0.0 if mode == "rm" else 0.0
