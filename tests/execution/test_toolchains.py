"""Other releases, other builds and another Python."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from farm.config import load_config
from farm.execution.toolchains.toolchain import open_toolchain
from harness import DOUBLE, ROOT

OLD_IREE = ("--with", "iree-base-compiler==3.0.0")


@pytest.mark.slow
def test_another_release_is_installed_once_and_really_runs(project):
    bf16 = DOUBLE["source"].replace("i32", "bf16")
    project.suite(
        DOUBLE | {"name": "c", "targets": ["iree-cpu", "iree-cuda"]},
        # The pinned runtime would refuse this release's module, if the variable brought it back.
        DOUBLE | {"name": "own_path", "env": {"PYTHONPATH": "helpers"}},
        DOUBLE
        | {"name": "bf16", "source": bf16, "inputs": ["3xbf16=1"], "reference": "interpreter"},
    )
    project.run()
    together = [project.start("run", *OLD_IREE, "--out", name) for name in ("a", "b")]
    outputs = [run.communicate()[0] for run in together]
    assert [run.returncode for run in together] == [0, 0]
    assert sum("installing" in output for output in outputs) <= 1
    lines = [
        json.loads(line) for name in "ab" for line in (project.path / name / "results.jsonl").open()
    ]
    assert {line["versions"]["iree-base-compiler"] for line in lines} == {"3.0.0"}
    assert {line["status"] for line in lines} == {"pass", "compiled"}
    # The pinned release's modules are in the cache, and must not be served to this one.
    assert sum(f"{line['target']}/compile" not in line["cached"] for line in lines) >= 3
    assert "iree-base-runtime: 3.14.0 -> 3.0.0" in project.farm("diff", "run1", "a").out


def test_a_release_that_python_would_not_find_is_refused(project):
    run = project.run(ROOT / "suites/traps.yaml", *OLD_IREE, "--cache-dir", "12:00")
    assert run.code == 2 and "cannot hold the `:`" in run.err


def test_a_release_that_does_not_exist_is_a_mistake(project):
    run = project.run(ROOT / "suites/traps.yaml", "--with", "iree-base-compiler==0.0.99")
    assert run.code == 2 and "cannot install" in run.err


def test_a_config_can_name_another_python(project, bare):
    project.suite(DOUBLE | {"name": "c", "targets": ["xla-cpu"]})
    project.write("c.yaml", f"toolchains: {{full: {{python: {sys.executable}}}}}")
    farm = (bare / "venv/bin/farm", "run", "--config", "c.yaml")
    assert project.call(*farm).code == 3
    assert "1 job executed on cpu" in project.call(*farm, "--toolchain", "full").out


def test_paths_that_a_shell_would_split_just_work(project):
    """For the suites, the run, temporary files and the compiler, which links through a shell."""
    (odd := project.path / "my süites $HOME (it's);").mkdir()
    real = Path(open_toolchain(load_config()).find("iree-compile")).parent
    for name in ("iree-compile", "iree-lld"):
        shutil.copy(real / name, odd)
    (odd / "libIREECompiler.so").symlink_to(real / "libIREECompiler.so")
    wrong = {"name": "wrong", "reference": {"outputs": ["3xi32=2 4 7"]}}
    suite = shutil.move(project.suite(DOUBLE | {"name": "right"}, DOUBLE | wrong), odd)
    own, env = f"--tool=iree-compile={odd}/iree-compile", {"TMPDIR": str(odd)}
    run = project.farm("run", suite, own, "--no-cache", "--out", odd / "out", env=env)
    run.folder = odd / "out"
    assert (run["right"]["status"], run["wrong"]["status"]) == ("pass", "mismatch")
    assert project.call(run.folder / run["wrong"]["dir"] / "repro.sh", env=env).code == 1
