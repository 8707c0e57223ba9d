"""Leases, workers and blame, against a stand-in for the driver's NVML library."""

import json
import subprocess
import sys
from itertools import combinations

import pytest

from harness import DOUBLE, FIXTURES, wait_until
from stand_in_gpus import HEALTHY, A, B, C

IDLE = {"on": [], "write": {}}


def driving(project, *steps):
    command = [sys.executable, FIXTURES / "drive_pool.py", json.dumps(steps)]
    return subprocess.Popen(command, cwd=project.path, env=project.env, stdout=subprocess.PIPE)


def drive(project, *steps):
    return json.loads(driving(project, *steps).communicate(timeout=120)[0])


@pytest.mark.parametrize(
    ("mask", "visible"),
    [(None, [A, B, C]), ("", []), ("2,0", [C, A]), ("GPU-bbb", [B]), ("1,9,0", [B]), ("GPU-", [])],
)
def test_gpus_are_found_within_the_users_mask(project, gpus, mask, visible):
    gpus(A, B, C)
    script = (
        "from farm.execution.devices.nvml import *; print(*(c.uuid for c in NvmlDriver().cards))"
    )
    env = {} if mask is None else {"CUDA_VISIBLE_DEVICES": mask}
    assert project.call(sys.executable, "-c", script, env=env).out.split() == visible


@pytest.mark.parametrize("driver", ["no library", "not loaded"])
def test_requiring_cuda_without_a_driver_ends_at_once(project, gpus, driver):
    if driver == "not loaded":
        gpus()
    project.suite(DOUBLE | {"name": "c"})
    run = project.run("--require", "cuda")
    assert (run.code, run.folder.exists()) == (3, False)
    assert "no usable GPU" in run.err


def test_a_worker_serves_many_jobs_until_one_fails(project, gpus):
    gpus(A)
    first, second, crash, after = drive(project, IDLE, IDLE, IDLE | {"abort": True}, IDLE)
    assert first["value"]["pid"] == second["value"]["pid"] != after["value"]["pid"]
    assert (crash["status"], crash["in_doubt"], after["in_doubt"]) == ("crash", True, False)
    assert first["device"] == "cuda: Stand-in H100"
    assert project.processes() == []


def test_every_job_can_have_a_new_worker(project, gpus):
    gpus(A, devices={"fresh_workers": True})
    assert len({step["value"]["pid"] for step in drive(project, IDLE, IDLE)}) == 2


def test_a_partitioned_job_holds_all_its_cards(project, gpus):
    gpus(A, B, C, workers=4)
    held = IDLE | {"seconds": 0.3}
    done = drive(project, held | {"cards": 2}, held | {"cards": 3}, held, held | {"cards": 2})
    assert [len(set(step["value"]["visible"])) for step in done] == [2, 3, 1, 2]
    assert done[1]["device"] == "cuda: Stand-in H100 x3"
    for one, other in combinations((step["value"] for step in done), 2):
        overlap = max(one["span"][0], other["span"][0]) < min(one["span"][1], other["span"][1])
        assert not (overlap and set(one["visible"]) & set(other["visible"]))


def test_a_fault_of_any_of_its_cards_is_not_the_programs(project, gpus):
    gpus(A, B, C)
    (moved,) = drive(project, {"on": [B], "write": {"xids": "79"}, "cards": 2})
    assert (moved["status"], moved["value"]["visible"]) == ("done", [A, C])


def test_readings(project, gpus):
    gpus(A, readings=HEALTHY | {"temperature": "71", "throttle": str(0x41)})
    device, process = drive(
        project,
        {"on": [A], "write": {"used": "5000"}},
        {"on": [A], "write": {"process": "{pid} 777"}},
    )
    assert device["gpu"] == {
        "uuid": A,
        "name": "Stand-in H100",
        "peak_bytes": 4000,
        "scope": "device",
        "xids": [],
        "temperature": 71,
        "throttled": ["thermal"],
    }
    assert (process["gpu"]["peak_bytes"], process["gpu"]["scope"]) == (777, "process")


def test_what_is_unsupported_is_null_and_fails_nothing(project, gpus):
    gpus(A, readings={})
    (step,) = drive(project, IDLE)
    assert step["status"] == "done"
    assert {key for key, value in step["gpu"].items() if value is not None} == {"uuid"}


def test_another_processs_xid_does_not_fail_a_job_and_the_card_serves_on(project, gpus):
    gpus(A)
    beside, after = drive(project, {"on": [A], "write": {"xids": "31"}}, IDLE)
    assert (beside["status"], beside["gpu"]["xids"]) == ("done", [31])
    assert (after["status"], after["gpu"]["xids"], after["in_doubt"]) == ("done", [], False)


def test_an_xid_changes_no_status_or_signature(project, gpus):
    gpus(A, devices={"fresh_workers": True})
    fault = IDLE | {"raises": "CUDA_ERROR_ILLEGAL_ADDRESS"}
    quiet, loud = drive(project, fault, fault | {"on": [A], "write": {"xids": "31"}})
    for step in (quiet, loud):
        assert (step["status"], step["signature"]) == ("crash", "CUDA_ERROR_ILLEGAL_ADDRESS")
    assert "Xid 31" in loud["message"] and "Xid 31" in loud["diagnostic"]


def test_harmless_xids_quarantine_nothing(project, gpus):
    gpus(A)
    harmless = [11, 25, 37, 38, 39, 40, 41, 44, 63, 66, 67, 69, 80, 92, 93, 106, 107, 121, 137, 141]
    seen = [*harmless, 154, 999, *[8] * 5]
    step, after = drive(project, {"on": [A], "write": {"xids": " ".join(map(str, seen))}}, IDLE)
    assert (step["status"], step["gpu"]["xids"], after["status"]) == ("done", seen, "done")


def test_a_card_on_which_job_after_job_fails_with_an_unexplained_xid_is_quarantined(project, gpus):
    gpus(A)
    steps = drive(project, *[{"on": [A], "write": {"xids": "109"}, "abort": True}] * 5)
    assert [step["status"] for step in steps] == ["crash"] * 4 + ["broken"]
    assert steps[0]["in_doubt"] and "Xid 109" in steps[-1]["message"]


def test_a_driver_that_is_older_than_the_ptx_is_the_hosts_trouble(project, gpus):
    gpus(A)
    (step,) = drive(project, IDLE | {"raises": "'CUDA_ERROR_UNSUPPORTED_PTX_VERSION' (222)"})
    assert (step["status"], step["signature"]) == ("broken", "CUDA_ERROR_UNSUPPORTED_PTX_VERSION")


@pytest.mark.parametrize("trouble", ["forbidden", "unopenable"])
def test_a_card_that_cannot_be_opened_is_passed_over(project, gpus, trouble):
    gpus(A, B)
    project.write(f"nvml/0/{trouble}", "")
    assert [step["value"]["uuid"] for step in drive(project, IDLE, IDLE)] == [B, B]


def test_a_card_that_nvml_cannot_open_is_named(project, gpus):
    gpus(A)
    project.write("nvml/0/forbidden", "")
    project.suite(DOUBLE | {"name": "c", "targets": ["iree-cpu", "iree-cuda"]})
    assert project.run("--config", "config.yaml").code == 0
    assert "NVML cannot open GPU 0" in project.run("--require", "cuda").err


def test_an_exclusive_card_is_never_kept_from_the_next_worker(project, gpus):
    gpus(A, readings=HEALTHY | {"mode": "3"}, workers=2, devices={"slots": 2})
    runs = [driving(project, *[IDLE | {"seconds": 0.1}] * 3) for _ in range(2)]
    steps = [step for run in runs for step in json.loads(run.communicate()[0])]
    assert [step["status"] for step in steps] == ["done"] * 6


@pytest.mark.slow
def test_a_worker_that_idles_or_keeps_much_memory_retires(project, gpus):
    gpus(A)
    keeps = {"on": [A], "write": {"process": f"{{pid}} {2 << 30}"}}
    steps = drive(project, IDLE, keeps, IDLE, IDLE | {"after": 7})
    first, bloated, second, third = (step["value"]["pid"] for step in steps)
    assert first == bloated and len({first, second, third}) == 3


def test_a_workers_start_and_its_libraries_are_not_a_jobs_memory(project, gpus):
    size = 200 << 20
    gpus(A, readings=HEALTHY | {"context": str(size)}, limits={"memory": "100MiB"})
    first, second, hungry = drive(
        project,
        {"on": [A], "write": {"process": f"{{pid}} {size + 900}"}, "maps": size, "seconds": 0.2},
        {"on": [A], "write": {"process": f"{{pid}} {size + 950}"}},
        IDLE | {"takes": size, "seconds": 600},
    )
    assert [step["status"] for step in (first, second, hungry)] == ["done", "done", "oom"]
    assert [step["gpu"]["peak_bytes"] for step in (first, second)] == [900, 50]


@pytest.mark.parametrize(("mask", "used"), [(None, "ab"), ("0", "ab"), ("MIG-b", "b")])
def test_mig_instances_are_leased_in_place_of_their_gpu(project, gpus, mask, used):
    gpus(A)
    project.write("nvml/0/mig", "100 101")
    for number, name in ((100, "a"), (101, "b")):
        project.write(f"nvml/{number}/uuid", f"MIG-{name}")
    project.env |= {} if mask is None else {"CUDA_VISIBLE_DEVICES": mask}
    project.write("config.yaml", "workers: 2\ndevices: {lease_dir: leases}")
    steps = drive(project, *[IDLE | {"seconds": 1}] * 2)
    assert {step["value"]["uuid"] for step in steps} == {f"MIG-{name}" for name in used}


def test_a_gpu_with_mig_on_and_no_instance_is_refused_by_name(project, gpus):
    gpus(A, readings=HEALTHY | {"mig": ""})
    project.suite(DOUBLE | {"name": "c"})
    run = project.run("--require", "cuda")
    assert run.code == 3 and "MIG is on" in run.err


@pytest.mark.parametrize("fault", [{"xids": "79"}, {"lost": ""}, {"ecc": "2"}])
def test_a_sick_card_is_quarantined_and_its_job_goes_to_another(project, gpus, fault):
    gpus(A, B)
    steps = drive(
        project, IDLE, {"on": [A], "write": fault}, IDLE, {"on": [B], "write": fault}, IDLE
    )
    assert [step["value"]["uuid"] for step in steps[:3]] == [A, B, B]
    assert [step["status"] for step in steps] == ["done"] * 3 + ["broken"] * 2
    assert f"{A} is quarantined" in steps[-1]["message"]


def test_past_the_gpu_memory_limit_is_oom(project, gpus):
    gpus(A, limits={"gpu_memory": "1MiB"})
    (step,) = drive(project, {"on": [A], "write": {"process": "{pid} 2000000"}, "seconds": 600})
    assert (step["status"], step["gpu"]["peak_bytes"]) == ("oom", 2_000_000)


@pytest.mark.parametrize("slots", [1, 2])
def test_two_runs_at_once_never_hold_more_than_the_slots(project, gpus, slots):
    gpus(A, workers=3, devices={"slots": slots})
    runs = [driving(project, *[IDLE | {"seconds": 0.2}] * 5) for _ in range(2)]
    spans = [step["value"]["span"] for run in runs for step in json.loads(run.communicate()[0])]
    assert max(sum(a <= start < b for a, b in spans) for start, _ in spans) <= slots
    assert len(spans) == 10


def test_a_killed_holder_frees_its_lease(project, gpus):
    gpus(A)
    holder = driving(project, {"on": [A], "write": {"holding": ""}, "seconds": 600})
    wait_until((project.path / "nvml/0/holding").exists)
    waiter = driving(project, IDLE)
    with pytest.raises(subprocess.TimeoutExpired):
        waiter.wait(2)
    holder.kill()
    holder.communicate()
    assert json.loads(waiter.communicate(timeout=60)[0])[0]["status"] == "done"
