"""A step harms neither the user's files, nor another job's, nor the run."""

import pytest

from harness import COPY, DOUBLE
from made_suites import ending_after


def statuses(run):
    return {id.partition("::")[2]: result["status"] for id, result in run.results.items()}


@pytest.mark.parametrize(
    "harm",
    [
        'rm "$1"',
        'rm -rf "$PWD"',
        'echo spoilt > "$1"',
        "cp inputs/0.npy expected/0.npy; cp inputs/0.npy inputs/1.npy",
        'rm -r source; ln -s "$TEST_PROJECT/suites" source',
        'rm -r tmp; mkfifo tmp; ln -s "$TEST_PROJECT/suites/table.txt" "${3%.mlir}.log"',
    ],
)
def test_what_one_job_does_to_the_cases_folder_reaches_no_other(project, harm):
    tool = project.tool("my-opt", f"echo lost > source/table.txt; echo words; {harm}; exit 1")
    variant = {"like": "iree-cpu", "passes": [{"tool": str(tool)}]}
    project.write("farm.yaml", repr({"targets": {"harmful": variant}}))
    project.write("suites/table.txt", "precious")
    project.suite(
        DOUBLE | {"name": "c", "targets": ["harmful", "iree-cpu"], "files": ["table.txt"]}
    )
    before = {path: path.read_bytes() for path in (project.path / "suites").iterdir()}
    run = project.run("--config", "farm.yaml")
    assert statuses(run) == {"c@harmful": "error", "c@iree-cpu": "pass"}
    assert {path: path.read_bytes() for path in (project.path / "suites").iterdir()} == before
    assert (run.folder / run["harmful"]["dir"] / "source/table.txt").read_text() == "precious"


def test_a_file_is_handed_over_as_a_copy_however_it_is_named(project):
    files = [project.write(name, "kept") for name in ("above.txt", "suites/linked.txt")]
    project.tool("links", 'ln "$TEST_PROJECT/suites/linked.txt" "$3"')
    project.tool("writes", f'{COPY}; echo lost > "$1"; echo lost > "$2"')
    project.suite(ending_after("links", {"tool": "writes", "args": ["../above.txt"]}))
    assert project.run().code == 0
    assert [file.read_text() for file in files] == ["kept", "kept"]


@pytest.mark.parametrize(
    ("harm", "status"),
    [
        ("kill -STOP $PPID", "pass"),
        ("while :; do kill -STOP $PPID; done", "timeout"),
        ("kill -STOP 0", "timeout"),
        ("kill -TERM $PPID; sleep 9", "broken"),
    ],
)
def test_signals_to_the_processes_around_a_step_do_not_hang_the_run(project, harm, status):
    project.tool("harmful", f"{harm}; {COPY}")
    project.tool("copy", COPY)
    project.suite(ending_after("harmful", name="a", timeout=3), ending_after("copy", name="b"))
    assert statuses(project.run("-j", "1")) == {"a@passes": status, "b@passes": "pass"}


def test_a_step_that_kills_its_parent_does_not_cost_its_neighbour(project):
    started = '"$TEST_PROJECT/started"'
    project.tool(
        "harmful", f"until [ -e {started} ]; do sleep 0.1; done; kill -KILL $PPID; sleep 9"
    )
    project.tool("slow", f"touch {started}; sleep 3; {COPY}")
    project.suite(ending_after("harmful", name="a"), ending_after("slow", name="b"))
    assert statuses(project.run("-j", "2")) == {"a@passes": "broken", "b@passes": "pass"}
