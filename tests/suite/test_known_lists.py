"""Which cases the entries of a list of known failures are about."""

import json
from fnmatch import fnmatchcase

import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.suite import known
from farm.suite.loader import load_suite
from farm.support.exits import Mistake
from harness import DOUBLE

FAULT = {"status": "timeout", "stage": "compile", "reason": "slow"}
NAMES = ["a", "ab", "abc", "b", "ba", "a*"]
GLOBS = st.text("ab*?", min_size=1, max_size=3) | st.sampled_from(["[ab]*", "a[*]"])
PARAMS = st.dictionaries(st.sampled_from("mn"), st.integers(1, 2))


@pytest.fixture(scope="module")
def cases(module_project):
    matrix = {"matrix": {"m": [1, 2], "n": [1, 2]}}
    suite = module_project.suite(*(DOUBLE | matrix | {"name": n} for n in NAMES), name="ab")
    return load_suite(suite)


@given(st.lists(st.fixed_dictionaries({"suite": GLOBS, "case": GLOBS, "params": PARAMS})))
def test_looking_up_finds_what_scanning_would(module_project, cases, entries):
    file = module_project.write("known.yaml", json.dumps({"known": [e | FAULT for e in entries]}))
    listed = known.read_known_file(file)
    for case in cases:
        assert listed.places(case) == [
            at
            for at, entry in enumerate(entries)
            if fnmatchcase(case.suite, entry["suite"])
            and fnmatchcase(case.name, entry["case"])
            and entry["params"].items() <= case.params.items()
        ]


@pytest.mark.quick
def test_the_work_grows_with_the_entries_and_not_with_their_square(project, monkeypatch):
    count, tried = 400, []
    monkeypatch.setattr(known, "is_match", lambda n, g: tried.append(n) or fnmatchcase(n, g))
    entries = [{"case": f"case{n:03}*"} for n in range(count)]
    entries += [{"case": "grid", "params": {"n": n}} for n in range(count)]
    suite = project.suite(
        *(DOUBLE | {"name": f"case{n:03}"} for n in range(count)),
        DOUBLE | {"name": "grid", "matrix": {"n": list(range(count))}},
        known=[entry | FAULT for entry in entries],
    )
    assert {len(case.known) for case in load_suite(suite)} == {1}
    assert len(tried) < 10 * len(entries)


@pytest.mark.slow
def test_an_entry_is_idle_without_its_suite_and_a_mistake_without_its_case(project, cases):
    def attach(suite):
        entry = FAULT | {"suite": suite, "case": "abd", "target": "another-configs"}
        file = project.write("known.yaml", json.dumps({"known": [entry]}))
        return known.with_known_files(cases, [file])

    assert attach("elsewhere") == attach("a*") == cases
    with pytest.raises(Mistake, match=r"known.yaml:1: known\[0\].case: `abd` matches no case"):
        attach("ab")
