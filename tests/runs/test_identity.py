"""What decides a verdict is kept, or its loss is refused by name, wherever work is carried."""

import json
import shutil
import sys

import pytest

from harness import COPY, DOUBLE
from made_suites import ending_after

CHANGES = {
    "the tolerances": {"tolerances": {"f32": {"rtol": 0.5}}},
    "the flags of iree-cpu": {"flags": {"iree-cpu": ["--iree-opt-level=O1"]}},
    "the limits": {"limits": {"timeout": 5}},
    "the required devices": {"require": "cuda-sim"},
}


@pytest.fixture(scope="module")
def shard(module_project):
    """The first of two, of a suite that uses a tool and a file by their absolute paths."""
    tool, table = module_project.tool("my-opt", COPY), module_project.write("table.txt", "1")
    passes = [{"tool": str(tool), "args": [f"--table={table}"]}]
    module_project.suite(*(DOUBLE | {"name": name, "passes": passes} for name in "abc"))
    return module_project.run("--shard", "1/2")


def refusals(project, shard, *flags, env=None):
    """Of resuming the shard, and of merging it with the other."""
    resumed = project.farm("run", "--resume", shard.folder, *flags, env=env)
    other = project.run("--shard", "2/2", *flags, env=env)
    merged = project.farm("merge", shard.folder, other.folder, "--out", f"{other.folder}-merged")
    return [done.err if done.code == 2 else "" for done in (resumed, merged)]


def test_what_decides_no_verdict_may_change(module_project, shard):
    module_project.tool("my-opt", COPY)
    assert refusals(module_project, shard, "-j", "1", "--no-cache") == ["", ""]


@pytest.mark.parametrize("name", CHANGES)
def test_other_settings_are_refused(module_project, shard, name):
    config = module_project.write("other.yaml", json.dumps(CHANGES[name]))
    assert all(name in words for words in refusals(module_project, shard, "--config", config))


def test_other_flags_in_the_environment_are_refused(module_project, shard):
    found = refusals(module_project, shard, env={"XLA_FLAGS": "--xla_cpu_enable_fast_math=true"})
    assert all("the flags in the environment" in words for words in found)


@pytest.mark.parametrize("path", ["suites/my-opt", "table.txt"])
def test_a_rebuilt_tool_or_an_edited_file_is_refused(module_project, shard, path):
    before = (file := module_project.path / path).read_text()
    file.write_text(f"{before}\n")
    found = refusals(module_project, shard)
    file.write_text(before)
    assert all(f"`{file.name}`" in words for words in found)


def test_runs_of_two_checkouts_merge_and_the_stricter_one_decides(project):
    project.tool("my-opt", f'mkdir "$TEST_PROJECT/once" 2>&- && exit 1; {COPY}')
    project.suite(ending_after("my-opt", name="a"), ending_after("my-opt", name="b"))
    shutil.copytree(project.path / "suites", project.path / "elsewhere")
    strict = project.run("-k", "a@", "--retries", "1")
    lenient = project.run("elsewhere", "-k", "b@", "--allow-flaky")
    merged = project.farm("merge", lenient.folder, strict.folder, "--out", "merged")
    assert merged.code == 1 and "1 pass, 1 flaky" in merged.out


def test_a_file_or_a_tool_that_changes_during_a_run_is_noticed(project):
    project.write("suites/table.txt", "1")
    project.tool("my-opt", f'echo 2 > "$TEST_PROJECT/suites/table.txt"; {COPY}')
    project.suite(*(ending_after("my-opt", name=name, files=["table.txt"]) for name in "ab"))
    run = project.run("-j", "1")
    assert run.code == 3 and "changed during the run\nsuites/table.txt" in run["b@"]["message"]

    project.tool("my-opt", f'echo >> "$0"; {COPY}')
    run = project.run()
    assert run.code == 3 and "the tool `my-opt` of s changed during the run" in run.out
    assert project.farm("report", run.folder).code == 3
    under_pytest = project.call(sys.executable, "-m", "pytest", "suites")
    assert under_pytest.code == 3 and "changed during the run" in under_pytest.out


def test_a_bundle_keeps_its_tolerances_and_refuses_others(project):
    near = {"inputs": ["f32=1"], "reference": {"outputs": ["f32=2.000002"]}}
    project.suite(DOUBLE | near | {"name": "c", "source": DOUBLE["source"].replace("3xi32", "f32")})
    project.write("strict.yaml", "tolerances: {f32: exact}")
    assert project.run().code == 0
    project.farm("pack", "--config", "strict.yaml", "-o", "s.farm")
    assert project.run("s.farm").only["status"] == "mismatch"
    for name in ("the tolerances", "the flags of iree-cpu"):
        config = project.write("other.yaml", json.dumps(CHANGES[name]))
        refused = project.run("s.farm", "--config", config)
        assert refused.code == 2 and f"other `{name.split()[1]}`" in refused.err
    project.farm("pack", "-o", "s.farm", env={"XLA_FLAGS": "--xla_cpu_enable_fast_math=true"})
    assert "packed with XLA_FLAGS" in project.run("s.farm").err


def test_a_worker_with_other_flags_is_refused(project, cluster):
    project.suite(DOUBLE | {"name": "c"})
    cluster.add_workers({})
    run = project.run("--scheduler", cluster.address, env={"XLA_FLAGS": "--xla_dump_hlo_as_text"})
    assert run.code == 3 and "the flags in the environment" in run.err
