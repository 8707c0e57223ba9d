"""A run that tested less than was asked, or than before, says so."""

import sys

import pytest

from harness import COPY, DOUBLE, require_vulkan
from made_suites import ending_after


def test_a_job_that_the_baseline_tested_must_run(project):
    project.write("site/helper-1.0.dist-info/METADATA", "Name: helper\nVersion: 1.0\n")
    project.suite(DOUBLE | {"name": "a"}, DOUBLE | {"name": "b", "requires": ["helper"]})
    baseline = project.run(env={"PYTHONPATH": str(project.path / "site")}).folder
    run = project.run("--baseline", baseline)
    assert run.code == 3 and "now skipped: s::b@iree-cpu" in run.out
    assert project.run("--baseline", baseline, "--allow-untested").code == 0
    under_pytest = project.call(sys.executable, "-m", "pytest", f"--farm-baseline={baseline}")
    assert under_pytest.code == 3
    project.suite(DOUBLE | {"name": "a", "expect": "compile-only"})
    assert project.run("--baseline", baseline).code == 3


def test_a_host_that_lacks_the_device_is_excused(project):
    require_vulkan()
    project.suite(DOUBLE | {"name": "c", "targets": ["iree-vulkan"]})
    baseline = project.run().folder
    run = project.run("--baseline", baseline, env={"VK_ICD_FILENAMES": "/nonexistent.json"})
    assert (run.code, run.only["status"]) == (0, "compiled")


def test_a_named_tool_that_no_job_reached_is_no_answer(project):
    tool = project.tool("my-opt", COPY)
    project.suite(DOUBLE | {"name": "a"}, ending_after("other", requires=["no-such-package"]))
    run = project.run("--tool", f"other={tool}")
    assert run.code == 3 and "no job got as far as running `other`" in run.out


def test_a_filter_that_matches_nothing_is_named(project):
    project.suite(DOUBLE | {"name": "c", "tags": ["fast"]})
    filters = ["--tag", "fast", "--tag", "fsat", "--target", "iree-cpu", "--target", "xla-cpu"]
    done = project.farm("list", *filters, "-k", "cpu or nonsense")
    assert done.out == "s::c@iree-cpu\n"
    assert all(word in done.err for word in ("--tag fsat", "--target xla-cpu", "`nonsense`"))


def test_two_jobs_cannot_have_one_id(project):
    project.suite(DOUBLE | {"name": "c", "matrix": {"a": ["1", "1,b=2"], "b": ["3", "2,b=3"]}})
    for done in (project.run(), project.call(sys.executable, "-m", "pytest", "suites")):
        assert done.code == 2 and "also has the id `s::c[a=1,b=2,b=3]`" in done.text


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("suites/empty.yaml", ""),
        ("suites/typos.yaml", "case:\n- {name: c, front_end: jax}"),
        ("suites/build/deep.yaml", "cases: [{name: c}]"),
    ],
)
def test_pytest_sees_the_mistakes_that_farm_run_does(project, name, text):
    project.suite(DOUBLE | {"name": "c"})
    project.write(name, text)
    for done in (project.run(), project.call(sys.executable, "-m", "pytest")):
        assert done.code == 2 and name in done.text


def test_pytest_runs_the_suites_that_farm_run_does(project):
    tool = str(project.tool("my-opt", COPY))
    suite = project.suite(ending_after(tool, frontend={"emits": "mlir"}))
    project.write("suites/.draft.yaml", "cases: [{name: c, frontend: jax}]")
    project.write("suites/again/other.txt", "").with_name("s.yaml").symlink_to(suite)
    assert len(project.run().results) == 1
    assert "1 passed" in project.call(sys.executable, "-m", "pytest", "suites").out


def test_the_cpu_can_be_required_too(project):
    project.suite(DOUBLE | {"name": "a"}, DOUBLE | {"name": "b", "requires": ["no-such-package"]})
    run = project.run("--require", "cpu")
    assert (run.code, run["a@"]["status"], run["b@"]["status"]) == (3, "pass", "broken")
