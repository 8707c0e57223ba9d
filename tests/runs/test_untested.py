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
    compiled = project.run("--baseline", baseline)
    assert compiled.code == 3
    absent = {"name": "a", "expect": "compile-only", "requires": ["helper"]}
    project.suite(DOUBLE | absent, DOUBLE | {"name": "other"})
    assert project.run("--baseline", compiled.folder).code == 3


def test_a_job_that_the_baseline_tested_cannot_vanish_from_its_case(project):
    both = DOUBLE | {"name": "a", "targets": ["iree-cpu", "iree-cuda"]}
    project.suite(both, DOUBLE | {"name": "removed"})
    baseline = ("--baseline", project.run().folder)
    project.suite(DOUBLE | {"name": "a"})
    run = project.run(*baseline)
    assert run.code == 3 and "no job of its case: s::a@iree-cuda" in run.out
    assert "removed" not in run.out
    assert project.farm("merge", run.folder, "--out", "merged").code == 3
    assert project.call(sys.executable, "-m", "pytest", f"--farm-baseline={baseline[1]}").code == 3
    for excuse in ("--allow-untested", "--target=iree-cpu", "-knot cuda"):
        assert project.run(*baseline, excuse).code == 0


def test_a_requirement_is_a_package_or_a_module_with_any_versions(project):
    project.write("site/loose.py", "")
    met = ["PyYAML", "yaml", "yaml>=5", "numpy>=1", "numpy.linalg", "json", "loose"]
    met.append("absent; python_version < '3'")
    unmet = {"numpy<1": "numpy<1 is required, and numpy is 2", "nummpy": "did you mean `numpy`?"}
    tool = str(project.tool("my-opt", COPY))
    project.suite(*(ending_after(tool, name=name, requires=[name]) for name in [*met, *unmet]))
    run = project.run(env={"PYTHONPATH": str(project.path / "site")})
    found = {result["case"]: result for result in run.results.values()}
    assert [name for name in met if found[name]["status"] != "pass"] == []
    assert all(words in found[name]["message"] for name, words in unmet.items())
    project.suite(ending_after(tool, requires=["numpy 2"]))
    assert "requires[0]: write a package or a module" in project.farm("check").err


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
