"""What the command line refuses, before anything runs."""

import sys

import pytest

from harness import DOUBLE, FARM


@pytest.mark.parametrize(
    "args",
    [
        ["-k", "nothing"],
        ["-k", "a and"],
        ["--target", "xla-cpu"],
        ["--target", "iree-gpu"],
        ["--tag", "none"],
        ["--shard", "0/2"],
        ["--profile", "night"],
        ["--retries", "-1"],
        ["-j", "0"],
        ["--require", "rocm"],
        ["--tool", "iree-compile=/no/such/file"],
        ["--tool", "iree-compil=/bin/true"],
        ["--tool", "mlir-opt=/bin/true"],
        ["--with", "=="],
        ["--with", "iree_compiler"],
        ["--with", "iree-runtime==20241104.1068"],
        ["--baseline", "suites"],
        ["--config", "missing.yaml"],
        ["missing"],
        ["--timeout", "0"],
        ["--flag", "--iree-opt-level=O3"],
        ["--flag", "iree-gpu=--x"],
        ["--flag", "iree-cpu=--iree-hal-target-device=cuda"],
        ["--input", "3xi32=1"],
        ["-q", "-v"],
    ],
    ids=" ".join,
)
def test_a_mistake_in_the_command_runs_nothing(project, args):
    project.suite(DOUBLE | {"name": "c"})
    run = project.run(*args)
    assert (run.code, run.folder.exists()) == (2, False)
    assert run.err and "Traceback" not in run.err


def test_out_must_be_empty(project):
    project.suite(DOUBLE | {"name": "c"})
    assert project.farm("run", "--out", "suites").code == 2
    assert [path.name for path in (project.path / "suites").iterdir()] == ["s.yaml"]


def test_list_imports_no_compiler(project):
    done = project.call(sys.executable, "-X", "importtime", "-m", "farm", "list")
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.err.splitlines()}
    assert "traps::i64_stays_wide@xla-cpu" in done.out.splitlines()
    assert "pydantic" in imported and not imported & {"numpy", "jax", "torch", "torch_mlir", "iree"}


def test_a_closed_standard_output_is_named(project):
    done = project.call("sh", "-c", f"'{FARM}' list >&-")
    assert (done.code, done.err.count("\n")) == (2, 1) and "standard output is closed" in done.err
