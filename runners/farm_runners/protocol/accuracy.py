"""How far a compiler's elementary functions may be from their true values.

docs/bounds.md has this table, with its sources.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Allowance:
    """The error that one function is allowed. It is the sum of the three parts."""

    ulp: float  # steps of the result's dtype, at the result
    abs: float = 0  # steps of the result's dtype at 1, for a function that is inexact near a zero
    operand: float = 0  # what this many steps in the last operand would do to the result
    half: float = 2  # in place of `ulp`, for f16 and bf16


ALLOWANCES = {
    "divide": Allowance(2.5, half=1),
    "sqrt": Allowance(3, half=1),
    "rsqrt": Allowance(2, half=1),
    "cbrt": Allowance(16),
    "hypot": Allowance(4),
    "exp": Allowance(3, operand=2),
    "expm1": Allowance(3, operand=2),
    "logistic": Allowance(4, abs=1, operand=2),
    "pow": Allowance(16, operand=2, half=4),
    "log": Allowance(5),
    "log1p": Allowance(5),
    "sin": Allowance(4, abs=2, operand=1),
    "cos": Allowance(4, abs=2, operand=1),
    "tan": Allowance(5, abs=2, operand=1),
    "sinh": Allowance(4, operand=2),
    "cosh": Allowance(4, operand=2),
    "tanh": Allowance(5),
    "asin": Allowance(64),
    "acos": Allowance(64),
    "atan": Allowance(64),
    "atan2": Allowance(64),
    "asinh": Allowance(4),
    "acosh": Allowance(4),
    "atanh": Allowance(5),
    "erf": Allowance(16, abs=2, half=4),
    "erfc": Allowance(16, operand=2, half=4),
    "erfinv": Allowance(16, operand=2),
    "bessel": Allowance(16),
    "lgamma": Allowance(16, abs=32, operand=2),
    "digamma": Allowance(16, abs=32, operand=2),
    "polygamma": Allowance(64, operand=4),
    "zeta": Allowance(64, operand=4),
}
