"""Run folders, failure folders, history and bundles, as earlier releases wrote them."""

import json
import shutil

import pytest

from farm.suite.loader import load_suite
from farm.workflows.run import resuming
from harness import DOUBLE, FIXTURES

KEPT = FIXTURES / "format-1"


@pytest.fixture
def stored(project):
    """A project that the first release ran in, moved here."""
    shutil.copytree(KEPT / "project", project.path, dirs_exist_ok=True)
    for file in project.path.rglob("*.json*"):
        file.write_text(file.read_text().replace("/project/", f"{project.path}/"))
    return project.path / "results/whole"


def verdicts(folder):
    lines = map(json.loads, (folder / "results.jsonl").read_text().splitlines())
    return {line["id"]: (line["status"], line["verdict"]) for line in lines}


def test_a_run_opens(project):
    stored = shutil.copytree(KEPT / "run", project.path / "results/stored")
    report = project.farm("report", stored)
    assert report.code == 1 and "1 pass, 1 compiled, 1 xfail, 1 crash" in report.out
    assert "0 jobs executed on CUDA" in report.out
    assert " crash " in project.farm("history", "crashes").out
    assert project.farm("diff", stored, stored).code == 0
    shutil.copytree(KEPT / "suites", project.path / "suites")
    assert project.run("--baseline", stored)["crashes"]["verdict"] == "known"

    info = json.loads((stored / "run.json").read_text())
    (stored / "run.json").write_text(json.dumps(info | {"format": 99}))
    assert "later farm" in project.farm("report", stored).err


def test_a_run_resumes_and_serves_as_a_baseline(project, stored):
    whole = shutil.copytree(stored, project.path / "baseline")
    lines = (stored / "results.jsonl").read_text().splitlines(keepends=True)
    (stored / "results.jsonl").write_text(lines[0])
    resumed = project.farm("run", "--resume", stored)
    assert (resumed.code, verdicts(stored)) == (1, verdicts(whole)), resumed.text
    again = project.run("-k", "wrong", "--baseline", whole)
    assert (again.code, again.only["verdict"]) == (0, "known")


def test_a_failure_is_reduced_and_accepted(project, stored):
    (failure,) = (stored / "failures").iterdir()
    done = project.farm("reduce", failure, "--out", "small")
    assert done.code == 0 and "lines of stablehlo" in done.out, done.text
    assert project.run("small/suite.yaml").only["signature"] == "output 0: wrong value"
    assert "1 added" in project.farm("accept", stored).out


def test_the_history_index_is_read_and_added_to(project, stored):
    assert " mismatch " in project.farm("history", "wrong").out


def test_a_bundle_runs_and_on_the_software_device_too(project):
    assert project.run(KEPT / "xla.farm").only["status"] == "pass"
    run = project.run(KEPT / "kept.farm", "--also", "iree-cuda-sim")
    assert {id.partition("::")[2]: result["status"] for id, result in run.results.items()} == {
        "right@xla-cpu": "pass",
        "right@iree-cuda": "compiled",
        "right@iree-cuda-sim": "pass",
        "wrong@xla-cpu": "mismatch",
    }
    assert run["right@iree-cuda-sim"]["arch"] == "sm_80"
    repro = run.folder / run["wrong"]["dir"] / "repro.sh"
    assert project.call("sh", repro, env={"SPOILS": str(KEPT / "project/suites/spoils")}).code == 1


def test_a_suites_digest_is_found_as_the_first_release_made_it(project):
    entry = {
        "case": "c",
        "params": {"n": 1},
        "status": "timeout",
        "stage": "compile",
        "reason": "r",
    }
    suite = project.suite(DOUBLE | {"name": "c", "matrix": {"n": [1, 2]}}, known=[entry])
    cases = [case.sealed() for case in load_suite(suite)]
    assert resuming._as_first_released(cases) == {"s": "2b25006161293ed3"}
