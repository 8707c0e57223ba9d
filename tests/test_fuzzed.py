"""The faults that `farm fuzz` found are shipped as known failures, and are real."""

import sys

import pytest

from farm.suite.loader import load
from harness import DOUBLE, ROOT

SUITES = sorted((ROOT / "fuzzed").glob("*.yaml"))


@pytest.mark.quick
def test_each_has_its_entry_and_the_readme_has_their_count():
    cases = load(SUITES)
    assert all(len(case.known) == 1 for case in cases)
    assert f"has found {len(cases)} distinct" in (ROOT / "README.md").read_text()


@pytest.mark.slow
def test_each_fails_as_its_entry_says(project):
    run = project.run(*SUITES)
    assert {result["verdict"] for result in run.results.values()} == {"known"}, run.out


@pytest.mark.slow
def test_the_raw_tools_confirm_them_and_not_a_right_program(project):
    script = (sys.executable, ROOT / "proofs/raw_tools.py")
    done = project.call(*script, *SUITES)
    assert done.code == 0, done.out
    entry = {"case": "right", "target": "iree-cpu", "status": "mismatch", "stage": "compare"}
    suite = project.suite(DOUBLE | {"name": "right"}, known=[entry | {"reason": "none"}])
    done = project.call(*script, suite)
    assert (done.code, done.out.splitlines()[0]) == (1, "NOT CONFIRMED: right (pass)")
