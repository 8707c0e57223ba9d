"""Runs that are cut short, by a kill or by the disk."""

import random
import time

import pytest

from harness import COPY, DOUBLE, FARM, require, wait_until
from made_suites import ending_after, mixed, verdicts


@pytest.mark.slow
def test_a_run_killed_again_and_again_ends_as_an_unbroken_one(project):
    mixed(project, count=40)
    unbroken, moments = project.run(), random.Random(0)
    lines = project.path / "out/results.jsonl"

    def size():
        return lines.stat().st_size if lines.exists() else 0

    for kill in range(20):
        before, farm = size(), project.start("run", "suites", "--resume", "out")
        if kill % 2:  # in mid-run, however slow the host; the others fall where they may
            wait_until(lambda farm=farm, before=before: farm.poll() is not None or size() > before)
        time.sleep(moments.uniform(0, 0.02 if kill % 2 else 0.7))
        farm.kill()
        farm.communicate()
        if kill == 9:
            with lines.open("a") as file:
                file.write('{"id": "s::wrong@iree-cpu", "sta')
    resumed = project.farm("run", "--resume", "out")
    resumed.folder = project.path / "out"

    def essence(run):
        return {id: (r["status"], r["verdict"], r["signature"]) for id, r in run.results.items()}

    assert (essence(resumed), resumed.code) == (essence(unbroken), 1)
    assert not list(resumed.folder.glob(".*"))
    wait_until(lambda: not project.processes())
    assert project.farm("run", "--resume", "out", "--seed", "1").code == 2


def test_a_folder_that_cannot_be_written_is_no_answer(project):
    project.suite(DOUBLE | {"name": "c"})
    done = project.farm("run", "--out", "suites/s.yaml/below")
    assert done.code == 3 and "Not a directory" in done.err


def test_a_full_disk_is_no_answer_and_earlier_results_stay_whole(project):
    require(project.call("unshare", "-Urm", "true").code == 0, "user namespaces")
    project.tool("fills", 'cat /dev/zero > "$TEST_PROJECT/disk/filler"')
    project.suite(
        DOUBLE | {"name": "first"}, DOUBLE | {"name": "second", "passes": [{"tool": "fills"}]}
    )
    script = f"mkdir disk; mount -t tmpfs -o size=8m none disk; {FARM} run -j1 --out disk/out"
    done = project.call(
        "unshare", "-Urm", "sh", "-c", f"{script}; code=$?; cp -r disk/out .; exit $code"
    )
    done.folder = project.path / "out"
    assert done.code == 3 and "No space left on device" in done.err
    assert verdicts(done) == {"s::first@iree-cpu": "ok"}


def test_what_was_broken_runs_again_and_nothing_of_the_users_is_touched(project):
    project.tool("my-opt", f'[ -e "$TEST_PROJECT/room" ] || exec cat "$1" > /dev/full; {COPY}')
    project.suite(ending_after("my-opt", name="a"), ending_after("true", name="b"))
    run = project.run()
    before, notes = run.results, project.write(f"{run.folder}/.notes.draft", "mine")
    assert (run["a@"]["status"], run["b@"]["status"]) == ("broken", "crash")
    project.write("room", "")
    assert project.farm("run", "--resume", run.folder).code == 1
    assert run["a@"]["status"] == "pass" and run["b@"] == before["s::b@passes"]
    assert notes.exists() and not (run.folder / before["s::a@passes"]["dir"]).exists()
