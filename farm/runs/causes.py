"""Groups the failures that are likely to have one cause. The groups decide no verdict."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from farm.runs.results import Result
from farm.support.files import digest
from farm_runners.protocol.mismatches import WrongOutput
from farm_runners.protocol.signatures import without_later_lines

_SIZES = re.compile(
    r"(?<!\w)(?!0x[\da-f]+\b)(?:(?:\d+|\?)x)+(?=[a-z?\d])|(?<=_)(?:(?:\d+|D)x)*(?:\d+|D)(?=_|\b)"
)
_NUMBER = re.compile(r"(?<![\w.#])(?<!Xid )(?:0x[\da-f]+|-?\d+(?:\.\d+)*(?:e[-+]?\d+)?)\b", re.I)
_LIST = re.compile(r"[_?](?:,\s*[_?])*")
_TRUNCATED = re.compile(r"\.\.\. #\w{6}$")
_KEPT_WHEN_TRUNCATED = 120
_KINDS_AS_NAMED = {"count": "output"}  # users keep the names of causes, so those must not change
_SMALL_SHARE = 0.05  # of the right values, the most that a small error is


def cause_of(result: Result) -> str:
    """Return a short name that the failures of one cause share, in every run."""
    status, stage, signature = result.fault
    if (status, stage) == ("mismatch", "compare"):
        # Wrong values say nothing of why they are wrong, so only one case's jobs go together.
        kinds = sorted(
            {_KINDS_AS_NAMED.get(wrong.kind, wrong.kind) for wrong in result.wrong_outputs}
        )
        words = f"{result.suite}::{result.case}: {kinds}"
        if _has_only_small_errors(result):
            words += ", small"
    else:
        first_line = without_later_lines(signature or "")
        words = without_numbers(first_line) + (signature or "").removeprefix(first_line)
    return digest([result.verdict, status, stage, words])[:8]


def _has_only_small_errors(result: Result) -> bool:
    """Whether a job's wrong values are near the right ones, as when it has too little precision."""
    wrong = [output for output in result.wrong_outputs if output.kind == "value"]
    return bool(wrong) and all(_is_small(output, result) for output in wrong)


def _is_small(output: WrongOutput, result: Result) -> bool:
    if not output.values or output.values.nonfinite or output.is_all_zero:
        return False
    # The margin times the bound's width is the largest error as a share of a typical value.
    margin, width = result.margin, result.bound_width
    if margin and width and margin * width <= _SMALL_SHARE:
        return True
    sizes = [0.0]
    for element in filter(None, (output.first, output.last)):
        with suppress(ValueError):  # a boolean has no size
            sizes.append(abs(complex(element.expected)))
    return output.values.max_abs <= _SMALL_SHARE * max(sizes)


def without_numbers(signature: str) -> str:
    """Blank out a signature's numbers, except those in a name, such as `f64` or `conv2d`."""
    words = _LIST.sub("_", _NUMBER.sub("_", _SIZES.sub("", signature))).replace("[_]", "[]")
    return words[:_KEPT_WHEN_TRUNCATED] if _TRUNCATED.search(signature) else words


def by_cause(results: Iterable[Result]) -> list[list[Result]]:
    """Group results by cause. The largest group is first, and those of broken jobs are last."""
    groups = defaultdict(list)
    for result in results:
        groups[cause_of(result)].append(result)
    return sorted(groups.values(), key=lambda group: (group[0].status == "broken", -len(group)))
