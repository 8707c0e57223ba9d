"""Suites under pytest."""

import sys

from harness import DOUBLE
from made_suites import SUITE


def test_pytest_leaves_other_projects_alone(project):
    project.write("config.yaml", "cases:\n  - {input: 1, output: 2}\n")
    project.write("compose.yml", "services:\n  frontend:\n    file: x\n")
    project.write("test_own.py", "import sys\ndef test_it(): assert 'pydantic' not in sys.modules")
    done = project.call(sys.executable, "-m", "pytest", "-p", "no:hypothesispytest")
    assert done.code == 0 and "1 passed" in done.out and "collected 1 item" in done.out
    assert not (project.path / "results").exists()


def test_pytest_is_not_green_on_a_mistake_or_when_all_is_skipped(project):
    project.write("typo/s.YAML", SUITE.replace("cases:", "case:"))
    done = project.call(sys.executable, "-m", "pytest", "typo")
    assert done.code == 2 and "did you mean `cases`" in done.out
    project.suite(DOUBLE | {"name": "c", "requires": ["no-such-package"]})
    assert project.call(sys.executable, "-m", "pytest", "suites").code == 3
