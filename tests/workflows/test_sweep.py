"""Jobs on every release in a range."""

import json

import pytest

from farm.workflows.triage.sweep import Point, show_timelines
from harness import ROOT

pytestmark = pytest.mark.quick


@pytest.mark.slow
def test_a_sweep_shows_where_a_fault_begins(project):
    job = (ROOT / "suites/fixed_faults.yaml", "-k", "reverse_a_slice", "--target", "iree-cpu")
    sweep = ("sweep", *job, "--package", "iree-base-compiler", "--from", "3.2", "--to", "3.3")
    points = json.loads(project.farm(*sweep, "--json").out)
    assert [(p["version"], p["status"]) for p in points] == [
        ("3.2.0", "pass"),
        ("3.3.0", "mismatch"),
    ]
    assert set(points[0]) == {"version", "id", "status", "stage", "signature"}
    assert "first bad: 3.3.0" in project.farm(*sweep).out


def test_a_timeline_shows_a_fault_that_comes_and_goes(capsys):
    statuses = {"1": "pass", "2": "crash", "3": "skipped", "4": "crash", "5": "pass", "6": "crash"}
    show_timelines(
        [Point(version, "job", status, None, None) for version, status in statuses.items()]
    )
    marks = [line.strip() for line in capsys.readouterr().out.splitlines() if "first" in line]
    assert marks == ["first bad: 2", "first good: 5", "first bad: 6"]
