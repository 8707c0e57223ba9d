"""Known entries and baselines that name a fault as an earlier release did."""

import re

import pytest

from farm.jobs.verdicts import Finding, judge
from farm.suite.schema import Known
from farm_runners.protocol.signatures import of_error
from made_runs import crash

pytestmark = pytest.mark.quick


def error(signature):
    return crash("a", status="error", signature=signature)


def verdicts(signature, stored):
    """The verdicts under an entry that `farm accept` wrote for `stored`, and under its baseline."""
    match = f"^{re.escape(stored)}$"
    entry = Known(case="a", status="error", stage="compile", match=match, reason="r")
    by_entry = judge(Finding(error(signature), (entry,)))
    return by_entry.verdict, judge(Finding(error(signature)), error(stored)).verdict


@pytest.mark.parametrize(
    ("text", "stored"),
    [
        ("RuntimeError: failed\nno rule for add", "RuntimeError: failed"),
        ("ValueError: <b>no</b>\nmore", "ValueError: <b>no<>"),
    ],
)
def test_they_still_match(text, stored):
    assert verdicts(of_error(text, ""), stored) == ("known", "known")


def test_todays_cover_only_their_own_later_lines():
    one, other = (of_error(f"RuntimeError: failed\nno rule for {op}", "") for op in ("add", "mul"))
    assert verdicts(one, one) == ("known", "known")
    assert verdicts(one, other) == ("changed", "new")
