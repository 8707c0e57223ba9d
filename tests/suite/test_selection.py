"""The choice of jobs."""

import pytest

from farm.suite.loader import load
from farm.suite.selection import Selection
from farm.support.keywords import matcher
from harness import DOUBLE

pytestmark = pytest.mark.quick


@pytest.mark.parametrize(
    ("expression", "matches"),
    [
        ("", True),
        ("LOOP and n=2", True),
        ("loop and not (cuda or cpu)", False),
        ("x or loop and cpu", True),
        ("s::loop[n=2]@iree-cpu", True),
    ],
)
def test_keywords(expression, matches):
    assert matcher(expression)("s::loop[n=2]@iree-cpu") == matches


def test_shards_part_the_cases_whole(project):
    cases = load([project.suite(DOUBLE | {"name": "c", "matrix": {"n": list(range(60))}})])
    shards = [[c.key for c in Selection(shard=(i, 3)).in_shard(cases)] for i in (1, 2, 3)]
    assert sorted(key for shard in shards for key in shard) == sorted(case.key for case in cases)
    assert all(shards)
    assert [c.key for c in Selection(shard=(1, 3)).in_shard(cases[::-1])] == shards[0][::-1]
