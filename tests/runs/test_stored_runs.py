"""Run folders, failure folders, history and bundles, as earlier releases wrote them."""

import json
import re
import shutil
import sqlite3
from contextlib import closing

import pytest

from farm.config import load_config
from farm.execution.toolchains.toolchain import open_toolchain
from farm.runs.causes import cause_of
from farm.runs.folder import read_run
from farm.runs.identity import INSTALLED
from farm.runs.migrations import cases_as_first_digested
from farm.suite.loader import load_suite
from farm.targets.packages import JAX_CUDA_PLUGINS
from farm.workflows.run.recorder import suite_digests
from farm.workflows.triage.stored_failure import read_failure
from harness import DOUBLE, FIXTURES

KEPT, SECOND = FIXTURES / "b712979", FIXTURES / "482b7eb"


@pytest.fixture(params=[KEPT, SECOND], ids=lambda release: release.name)
def stored(project, request):
    """A project that a release ran in, as if that had been here and with these packages."""
    shutil.copytree(request.param / "project", project.path, dirs_exist_ok=True)
    for file in project.path.rglob("*.json*"):
        file.write_text(file.read_text().replace("/project/", f"{project.path}/"))
    whole = project.path / "results/whole"
    info, here = json.loads((whole / "run.json").read_text()), open_toolchain(load_config())
    plugins = [plugin.name for plugin in JAX_CUDA_PLUGINS if here.has(plugin.name)]
    info["versions"] = {name: here.version(name) for name in [*info["versions"], *plugins]}
    for name in [name for name in info.get("builds", ()) if name.startswith(INSTALLED)]:
        del info["builds"][name]  # each Python has other wheels
    (whole / "run.json").write_text(json.dumps(info))
    with closing(sqlite3.connect(whole.parent / "history.sqlite")) as index, index:
        index.execute("UPDATE runs SET path = ?", [str(whole)])
    return whole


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
    assert (again.code, {result["verdict"] for result in again.results.values()}) == (0, {"known"})
    then, now = read_run(whole).by_id, read_run(stored).by_id
    for id in again.results:
        # Those releases showed no bound beside an element.
        assert then[id].message == re.sub(r" \(bound .*\)", "", now[id].message)
        assert cause_of(then[id]) == cause_of(now[id])
        assert then[id].locatable_outputs == now[id].locatable_outputs


def test_a_failure_is_reduced_and_accepted(project, stored):
    (failure,) = stored.glob("failures/kept-wrong-*")
    done = project.farm("reduce", failure, "--out", "small")
    assert done.code == 0 and "After: " in done.out, done.text
    assert project.run("small/suite.yaml").only["signature"] == "output 0: wrong value"
    failures = len(list(stored.glob("failures/*")))
    assert f"{failures} added" in project.farm("accept", stored).out


@pytest.mark.quick
def test_a_stored_tolerance_is_still_for_all_outputs_or_for_each():
    failures = SECOND / "project/results/whole/failures"
    listed, calls = (read_failure(*failures.glob(f"kept-{n}-*"))[0] for n in ("wrong", "second*"))
    kinds = [isinstance(call.tolerance, tuple) for call in (*listed.calls, *calls.calls)]
    assert kinds == [True, False, True]


def test_the_history_index_is_read_and_added_to(project, stored):
    def indexed():
        with closing(sqlite3.connect(stored.parent / "history.sqlite")) as index:
            return index.execute("SELECT number, path FROM runs ORDER BY number").fetchall()

    (before,) = indexed()
    assert project.farm("run", "-k", "::wrong", "--out", "results/later").code == 1
    assert indexed() == [before, (before[0] + 1, str(stored.parent / "later"))]
    shown = project.farm("history", "::wrong").out
    assert shown.count(" mismatch ") == 2 and "first appeared in whole" in shown


def test_a_bundle_of_format_2_runs_and_its_failures_are_reproduced(project):
    run = project.run(SECOND / "kept.farm", "--also", "iree-cuda-sim")
    assert {id.partition("::")[2]: result["status"] for id, result in run.results.items()} == {
        "right@mlir-cpu": "pass",
        "wrong@mlir-cpu": "mismatch",
        "second_call_wrong@mlir-cpu": "mismatch",
        "on_cuda@iree-cuda": "compiled",
        "on_cuda@iree-cuda-sim": "pass",
        "not_imported@linalg-cpu": "error",
    }
    assert run["second_call"]["signature"] == "call 1, output 0: wrong value"
    assert project.call("sh", run.folder / run["not_imported"]["dir"] / "repro.sh").code == 1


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


@pytest.mark.quick
def test_a_suites_digest_is_found_as_the_first_release_made_it(project):
    entry = {
        "case": "c",
        "params": {"n": 1},
        "status": "timeout",
        "stage": "compile",
        "reason": "r",
    }
    suite = project.suite(DOUBLE | {"name": "c", "matrix": {"n": [1, 2]}}, known=[entry])
    assert suite_digests(cases_as_first_digested(load_suite(suite))) == {"s": "2b25006161293ed3"}
