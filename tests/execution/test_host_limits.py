"""What the host does to a step is not laid on the compiler."""

import os
import signal
import sys
import time

import pytest

from harness import COPY, DOUBLE, FARM, wait_until
from made_suites import ending_after


@pytest.mark.parametrize(
    ("limit", "body", "words"),
    [
        ("--fsize=4000000", 'exec head -c 9000000 /dev/zero > "$3"', "file size"),
        ("--fsize=4000000", 'head -c 9000000 /dev/zero > "$3"', "file size"),
        ("--nofile=200", "exec PYTHON -c 'x = [open(\"/dev/null\") for _ in range(999)]'", "open"),
        ("--as=8000000000", "exec PYTHON -c 'bytes(1 << 34)'", "address space"),
        ("--cpu=4:9", "while :; do :; done", "processor time"),
        ("--stack=4000000", "kill -SEGV $$", "stack size"),
        # The limit on processes does not bind root, so these are a shell's words for it.
        ("--core=0", "echo 'sh: fork: Resource temporarily unavailable' >&2; exit 2", "processes"),
    ],
)
def test_the_hosts_limit_is_not_the_compilers_fault(project, limit, body, words):
    project.tool("my-opt", body.replace("PYTHON", sys.executable))
    project.suite(ending_after("my-opt"))
    done = project.call("prlimit", limit, FARM, "run")
    assert done.code == 3 and f"the host's limit on {words}" in done.out, done.text


def test_time_in_which_the_run_was_stopped_is_no_timeout(project):
    waiting = 'touch "$TEST_PROJECT/began"; until [ -e "$TEST_PROJECT/go" ]; do sleep 0.1; done'
    project.tool("my-opt", f"{waiting}; {COPY}")
    project.suite(ending_after("my-opt", timeout=3))
    run = project.start("run")
    wait_until((project.path / "began").exists)
    os.kill(run.pid, signal.SIGSTOP)
    time.sleep(4)
    os.kill(run.pid, signal.SIGCONT)
    time.sleep(0.2)
    project.write("go", "")
    assert "1 pass" in run.communicate()[0]


def test_a_steps_seconds_leave_out_its_wait_for_a_device(project):
    tool = project.tool("run", 'sleep 1; cp "$2/0.npy" "$3"')
    target = {"accepts": "stablehlo", "run": [str(tool), "{program}", "{inputs}", "{outputs}"]}
    settings = {"targets": {"npu": target | {"device": "npu"}}, "devices": {"lease_dir": "leases"}}
    project.write("farm.yaml", repr(settings))
    project.suite(*(DOUBLE | {"name": name, "targets": ["npu"]} for name in "ab"))
    run = project.run("--config", "farm.yaml", "-j", "2")
    steps = [s for r in run.results.values() for s in r["steps"] if s["stage"] == "execute"]
    first, second = sorted(steps, key=lambda step: step["started"])
    assert second["started"] >= first["started"] + first["seconds"] - 0.1
