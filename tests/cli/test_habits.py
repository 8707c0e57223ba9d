"""What people expect of any test runner: help, a config in the folder, -q, -v and the like."""

import json
import os
import pty
import shlex
import subprocess

import pytest
from typer.testing import CliRunner

from farm.cli import app
from harness import COPY, DOUBLE, FARM


def passing_through(tool):
    source = {"frontend": "mlir", "source": "module {}", "targets": []}
    return {"name": "c", **source, "passes": [{"tool": tool.name}]}


@pytest.mark.quick
@pytest.mark.parametrize(
    "command", [[], *([each.name] for each in app.registered_commands)], ids=str
)
def test_help_shows_what_to_type_and_no_python_type(command):
    shown = CliRunner().invoke(app, [*command, "-h"])
    assert shown.exit_code == 0 and "-h, --help" in shown.output
    assert not [word for word in ("<", "list[", "]...]") if word in shown.output]
    assert ("--config FILE" in shown.output) == ("--no-config" in shown.output)


def test_the_folders_config_is_read_unless_another_or_none_is_asked_for(project):
    project.suite(passing_through(project.tool("fails", "exit 1")))
    project.write("farm.yaml", "seed: 7")
    project.write("other.yaml", "seed: 8")
    for args, seed in (((), 7), (("--config", "other.yaml"), 8), (("--no-config",), 0)):
        run = project.run(*args)
        assert json.loads((run.folder / "run.json").read_text())["seed"] == seed
        assert run.out.startswith("Config: ") == bool(seed)
        assert ("--no-config" in run.only["rerun"]) == (not seed)
    assert project.farm("list", "--no-config", "--config", "other.yaml").code == 2


@pytest.mark.slow
def test_quiet_shows_no_job_and_verbose_each_step(project):
    project.suite(passing_through(project.tool("copy", COPY)))
    quiet, verbose = project.run("-q").out, project.run("-v").out
    assert "s::c" not in quiet and "1 compiled" in quiet
    assert verbose.index("step     s::c ir-mlir/1-copy") < verbose.index("COMPILED s::c")


@pytest.mark.quick
def test_the_bar_names_the_step_of_a_long_first_job(project):
    project.suite(passing_through(project.tool("slow", "sleep 60")))
    ours, theirs = pty.openpty()
    env = project.env | {"TERM": "xterm"}
    with subprocess.Popen([FARM, "run"], cwd=project.path, env=env, stdout=theirs) as farm:
        os.close(theirs)
        seen = b""
        while b"s::c ir-mlir/1-slow" not in seen:
            seen += os.read(ours, 4096)  # this raises if the run ends first
        farm.terminate()
    os.close(ours)
    assert b"0/1" in seen


@pytest.mark.quick
def test_a_timeout_holds_and_is_in_the_command_to_rerun(project):
    project.suite(passing_through(project.tool("slow", "sleep 60")))
    result = project.run("--timeout", "0.3").only
    assert result["status"] == "timeout" and "--timeout 0.3" in result["rerun"]


def test_a_flag_reaches_the_compiler_and_overrules_the_cases(project):
    project.suite(DOUBLE | {"name": "c", "flags": {"iree": ["--iree-opt-level=O1"]}})
    result = project.run("--flag", "iree-cpu=--iree-opt-level=O9").only
    assert result["status"] == "error" and "O9" in result["message"]
    again = project.run(*shlex.split(result["rerun"])[2:], "--flag", "xla=--xla_dump_to=x")
    assert again.only["signature"] == result["signature"]
    assert "--flag xla=--xla_dump_to=x is for no selected job" in again.err


@pytest.mark.slow
def test_a_run_records_the_commits_of_its_suites_and_of_a_build_beside_its_checkout(project):
    def commit(folder):
        git = ("git", "-C", folder, "-c", "user.name=farm", "-c", "user.email=farm@example.org")
        for words in (["init"], ["add", "."], ["commit", "-m", "all"]):
            assert project.call(*git, *words).code == 0
        return project.call(*git, "rev-parse", "HEAD").out.strip()

    def commits(run):
        return json.loads((run.folder / "run.json").read_text())["commits"]

    source = project.write("compiler/opt.cpp", "")
    project.write("build/CMakeCache.txt", f"CMAKE_HOME_DIRECTORY:INTERNAL={source.parent}\n")
    tool = project.write("build/bin/my-opt", f"#!/bin/sh\n{COPY}\n")
    tool.chmod(0o755)
    suite = project.suite(passing_through(tool))
    heads = {"suites": commit("suites"), "my-opt": commit("compiler")}
    before = project.run("--tool", f"my-opt={tool}")
    assert commits(before) == heads
    source.write_text("// edited")
    suite.write_text(suite.read_text() + "\n")
    after = project.run("--tool", f"my-opt={tool}")
    assert commits(after) == {name: f"{head}-dirty" for name, head in heads.items()}
    assert "the commit of my-opt" in project.farm("diff", before.folder, after.folder).out


def test_check_names_each_syntax_error_and_no_program_that_may_be_right(project):
    typo = DOUBLE["source"].replace("%x, %x", "%x %x")
    project.write("suites/typo.py", "import jax\n\ndef main(x)\n")
    project.suite(
        {"name": "python", "frontend": "jax", "file": "typo.py", "matrix": {"seed": [1, 2]}},
        DOUBLE | {"name": "reference", "reference": {"source": "return 1"}},
        DOUBLE | {"name": "mlir", "source": typo},
        {"name": "hlo", "frontend": "hlo", "source": "HloModule m\nENTRY e { ROOT x = f32[ }"},
        DOUBLE | {"name": "refused", "source": typo, "expect": {"error": "expected"}},
        DOUBLE | {"name": "own_dialect", "source": "mine.op\n" + DOUBLE["source"]},
    )
    done = project.farm("check")
    found = [line.split(": ")[1:4] for line in done.err.splitlines()]
    assert done.code == 2 and sorted(found) == [
        ["hlo", "its program", "line 2"],
        ["mlir", "its program", "line 2"],
        ["python", "typo.py", "line 3"],
        ["reference", "its reference", "line 1"],
    ]
