"""From a red run to a fix: running its failures again, stopping early, watching and keeping."""

import os
import pty
import re
import shlex
import subprocess

import pytest

from harness import COPY, DOUBLE, wait_until

WRONG = DOUBLE | {"reference": {"outputs": ["3xi32=2 4 7"]}}


def passes(name, tool="tiler"):
    """A case that runs only a pass tool."""
    steps = [{"tool": tool, "args": [name], "contains": ["main"]}]
    return DOUBLE | {"name": name, "targets": [], "passes": steps}


def cases_of(done):
    return sorted(line["case"] for line in done.results.values())


@pytest.fixture
def red(project):
    """Thirty jobs of one cause, with other numbers in each message. One of another; one passes."""
    project.tool(
        "tiler",
        f"""case $2 in
        tile*) echo "error: cannot tile tensor<${{2#tile}}x8xf32> by ${{2#tile}}" >&2; exit 1 ;;
        abort) kill -ABRT $$ ;;
        esac; {COPY}""",
    )
    project.suite(*(passes(f"tile{n}") for n in range(30)), passes("abort"), passes("fine"))
    return project.run("--seed", 7)


def test_each_cause_is_told_once_with_a_command_for_all_its_jobs(project, red):
    summary = red.out.partition("0 jobs executed")[2]
    assert summary.count("\nERROR ") == summary.count("\nCRASH ") == 1
    assert "and 29 more of this cause" in summary
    for_all, for_one = re.findall(r"rerun: farm run (.*)", summary)
    assert len(for_all) < 40
    assert cases_of(project.run(*shlex.split(for_all))) == sorted(f"tile{n}" for n in range(30))
    assert cases_of(project.run(*shlex.split(for_one))) == ["abort"]


@pytest.mark.slow
def test_failed_takes_the_runs_suites_and_settings_and_can_be_narrowed(project, red):
    (project.path / "suites").rename(project.path / "moved")
    assert project.run("--failed", red.folder).code == 2
    again = project.run("moved", "--failed", red.folder, "-k", "not tile")
    assert cases_of(again) == ["abort"] and "--seed 7" in again.only["rerun"]
    project.write("moved/tiler", f"#!/bin/sh\n{COPY}")
    green = project.run("--failed", again.folder)
    assert (green.code, cases_of(green)) == (0, ["abort"])
    for words, said in {
        ("--failed", green.folder): "no job made",
        ("--failed", red.folder, "--cause", "nonsense"): "no job of run1 has it",
        ("--failed", red.folder, "-k", "fine"): "leave none",
        ("--cause", "abc"): "needs --failed",
        ("--failed", "moved"): "not a run's folder",
    }.items():
        done = project.run(*words)
        assert done.code == 2 and said in done.err


def test_failed_leaves_out_known_failures_and_takes_broken_and_fixed_jobs(project):
    entry = {"status": "mismatch", "stage": "compare", "reason": "wrong on purpose"}
    cases = WRONG | {"name": "known"}, DOUBLE | {"name": "fixed"}, passes("broken", "no-such-tool")
    project.suite(*cases, known=[entry | {"case": "known"}, entry | {"case": "fixed"}])
    assert cases_of(project.run("--failed", project.run().folder)) == ["broken", "fixed"]


def test_a_run_stops_after_its_failures_and_resumes(project):
    project.tool("tiler", "exit 1")
    project.suite(*(passes(f"c{n}") for n in range(9)))
    stopped = project.run("--maxfail", 3)
    assert (stopped.code, len(stopped.results)) == (1, 3)
    assert "3 error, 6 not run" in stopped.out and not project.processes()
    assert project.farm("run", "--resume", stopped.folder).code == 1
    assert len(stopped.results) == 9
    assert "did not finish" not in project.run("-x", "-k", "c0").out
    assert project.run("--maxfail", 0).code == 2


def test_output_is_shown_while_the_step_runs(project):
    gate = project.path / "gate"
    waits = f"while [ ! -e {gate} ]; do sleep 0.05; done"
    project.tool("tiler", f"echo '::error::first'; {waits}; printf unended; {COPY}")
    project.suite(passes("a"))
    with project.start("run", "-s") as running:
        assert re.fullmatch(r"\[s::a \S+/1-tiler\] ::error::first\n", running.stdout.readline())
        gate.touch()
        assert "] unended\n" in running.stdout.read()


def test_a_compile_that_is_cached_is_shown_too(project):
    project.suite(DOUBLE | {"name": "a", "flags": {"iree": ["--mlir-timing"]}})
    assert "Execution time report" not in project.run().out
    assert "Execution time report" in project.run("-s").out


def test_a_kept_folder_has_the_module_and_runs_it_again(project):
    project.suite(DOUBLE | {"name": "a"})
    assert project.run().only["dir"] is None
    kept = project.run("--keep")
    folder = kept.folder / kept.only["dir"]
    assert folder.parent.name == "kept" and (folder / "iree-cpu/built/module.vmfb").exists()
    assert project.call(folder / "repro.sh").code == 0
    assert project.call(folder / "repro.sh", env={"IREE_COMPILE": "false"}).code == 1
    assert project.farm("merge", kept.folder, "--out", "merged").code == 0
    assert (project.path / "merged" / kept.only["dir"]).is_dir()


@pytest.mark.slow
def test_a_wrapper_is_given_the_step_that_made_the_wrong_values(project):
    project.suite(WRONG | {"name": "a"})
    done = project.run()
    project.tool("wrap", f'echo "$@" >> {project.path}/wrapped; shift; exec "$@"')
    script = done.folder / done.only["dir"] / "repro.sh"
    assert project.call(script, env={"WRAP": "suites/wrap 'an option'"}).code == 1
    (line,) = (project.path / "wrapped").read_text().splitlines()
    assert line.startswith("an option ") and line.endswith("iree-cpu/execute")
    for wrapper in ("no-such-debugger", "true", "'unclosed"):
        assert project.call(script, env={"WRAP": wrapper}).code == 125


def test_a_debugger_has_the_terminal_and_no_time_limit(project):
    project.tool("tiler", "kill -SEGV $$")
    project.suite(passes("a") | {"timeout": 1})
    done = project.run()
    asks = f'test -t 0 -a -t 1 && touch {project.path}/asked; read _; sleep 1.2; exec "$@"'
    env = project.env | {"WRAP": str(project.tool("debugger", asks))}
    keyboard, terminal = pty.openpty()
    script = done.folder / done.only["dir"] / "repro.sh"
    with subprocess.Popen([script], env=env, stdin=terminal, stdout=terminal) as running:
        os.write(keyboard, b"run\n")
        wait_until((project.path / "asked").exists)
    os.close(keyboard)
    os.close(terminal)
    assert running.returncode == 1
