"""A tool that the user names must be one that a job runs."""

import shlex
import sys

from harness import COPY, DOUBLE


def test_every_command_refuses_a_tool_that_no_job_would_run(project):
    project.suite(DOUBLE | {"name": "c", "passes": [{"tool": "my-opt"}]})
    span = ("--package", "iree-base-compiler", "--from", "3.6", "--to", "3.7")
    bundle = project.path / "packed.farm"
    assert project.farm("pack", "-o", bundle, f"--tool=my-opt={project.tool('t', COPY)}").code == 0
    for command in (["run"], ["pack", "-o", "b.farm"], ["sweep", *span]):
        done = project.farm(*command, "--tool", "myopt=/bin/true")
        assert done.code == 2 and "no selected job runs it; did you mean `my-opt`?" in done.err
    for command in (["run", bundle], ["sweep", *span]):
        done = project.farm(*command, "--tool", "iree-compile=/bin/true")
        assert done.code == 2 and "iree-compile" in done.err
    tested = project.call(sys.executable, "-m", "pytest", "suites", "--farm-tool=myopt=/bin/true")
    assert tested.code and "no selected job runs it" in tested.out


def test_a_rerun_names_only_the_tools_of_its_job(project):
    wrong = DOUBLE | {"reference": {"outputs": ["3xi32=0"]}}
    project.suite(wrong | {"name": "a", "passes": [{"tool": "my-opt"}]}, wrong | {"name": "b"})
    project.write("c.yaml", "toolchains: {mine: {tools: {idle: /bin/true}}}\ntoolchain: mine")
    run = project.run("--config", "c.yaml", "--tool", f"my-opt={project.tool('build', COPY)}")
    assert "no selected job runs the toolchain's `idle`" in run.err
    for result in run.results.values():
        again = project.run(*shlex.split(result["rerun"])[2:])
        assert again.only["signature"] == "output 0: wrong value"
