"""When two failures of different programs count as failing in the same way."""

import re
from typing import NamedTuple

from farm.runs.causes import without_numbers
from farm.runs.results import Result
from farm_runners.protocol.outcomes import Stage, Status
from farm_runners.protocol.signatures import without_later_lines

_DTYPE = re.compile(
    r"(?<![a-zA-Z\d])(?:complex<f\d+>|(?:[su]?i|bf|[fsuc])\d+(?:[Ee]\w+)?|pred\b"
    r"|(?:u?int|b?float|complex)\d+|bool\b)(?![a-zA-Z\d])"
)
_INCIDENTAL = [
    (re.compile(r": %_ = .*"), ""),  # the operation, printed whole
    (re.compile(r"(?<=#)\d+\b|(?<=undefined symbol: )\w+|(?<=\")__\w+"), "_"),
    # One mistake in a lowering makes the same complaint of each operation that it is applied to.
    (re.compile(r"'(\w+)\.[\w.]+' op "), r"'\1' op "),
    (re.compile(r"(for op(?:eration)?: \w+)\.[\w.]+"), r"\1"),
    (_DTYPE, "T"),
    (re.compile(r"(tensor<T>|T\[\])(?:, ?\1)+"), r"\1"),
]


class FailureKind(NamedTuple):
    """How a job failed, without the sizes, dtypes and output numbers that shrinking changes."""

    status: Status
    stage: Stage | None
    words: str


def kind_of(result: Result) -> FailureKind:
    if result.wrong_outputs:
        kinds = sorted({wrong.kind for wrong in result.wrong_outputs})
        return FailureKind(result.status, result.stage, f"wrong {' and '.join(kinds)}")
    words = without_numbers(without_later_lines(result.signature or ""))
    for pattern, replacement in _INCIDENTAL:
        words = pattern.sub(replacement, words)
    return FailureKind(result.status, result.stage, words)
