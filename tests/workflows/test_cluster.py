"""Runs on a Dask cluster."""

import json
import os
import socket

import numpy as np
import pytest

from harness import COPY, DOUBLE, require_vulkan, wait_until


def essence(lines):
    return sorted(
        (line["id"], line["status"], line["verdict"], line["signature"]) for line in lines
    )


def test_losing_a_worker_in_mid_run_changes_no_result(project, cluster):
    # The victim's jobs hang, so it is sure to hold one when it is killed.
    project.tool(
        "waits", f'[ -z "$VICTIM" ] || {{ touch "$TEST_PROJECT/holding"; sleep 600; }}; {COPY}'
    )
    project.tool("aborts", "echo 'LLVM ERROR: boom'; kill -ABRT $$")
    np.save(project.path / "suites/x.npy", np.array([1, 2, 3], np.int32))
    case = DOUBLE | {"inputs": ["@x.npy"], "targets": ["iree-cpu", "iree-cuda"]}
    project.suite(
        case | {"name": "good", "passes": [{"tool": "waits"}], "matrix": {"n": list(range(10))}},
        case | {"name": "crashes", "passes": [{"tool": "aborts"}]},
    )
    local = project.run()
    victim, _ = cluster.add_workers({"VICTIM": "1"}, {})
    farm = project.start("run", "--scheduler", cluster.address, "--out", "out")
    wait_until((project.path / "holding").exists)
    victim.kill()
    output, _ = farm.communicate(timeout=200)
    lines = [json.loads(line) for line in (project.path / "out/results.jsonl").open()]
    assert (essence(lines), farm.returncode) == (essence(local.results.values()), 1), output
    crash = next(line for line in lines if line["status"] == "crash")
    repro = project.path / "out" / crash["dir"] / "repro.sh"
    assert project.call(repro, env={"ABORTS": "suites/aborts"}).code == 1


@pytest.mark.slow
def test_only_a_worker_with_the_device_executes_and_other_versions_are_refused(project, cluster):
    require_vulkan()
    project.write("site/jaxlib-0.0.1.dist-info/METADATA", "Name: jaxlib\nVersion: 0.0.1")
    project.suite(DOUBLE | {"name": "c", "targets": ["iree-vulkan"], "matrix": {"n": [1, 2, 3, 4]}})
    cluster.add_workers({"PYTHONPATH": str(project.path / "site")})
    stranded = project.run("--scheduler", cluster.address)
    assert stranded.code == 3
    assert "no worker can take" in stranded.err and "jaxlib 0.0.1" in stranded.err

    cluster.add_workers({"VK_ICD_FILENAMES": os.devnull}, {})
    run = project.run("--scheduler", cluster.address)
    assert [r["device"][:7] for r in run.results.values() if r["status"] == "pass"] == [
        "vulkan:"
    ] * 4
    required = project.run("--scheduler", cluster.address, "--require", "cuda")
    assert required.code == 3 and "no worker has a usable GPU" in required.err


@pytest.mark.slow
def test_a_scheduler_that_is_not_there_is_no_answer(project):
    project.suite(DOUBLE | {"name": "c"})
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        run = project.run("--scheduler", f"tcp://127.0.0.1:{silent.getsockname()[1]}")
    assert run.code == 3 and "cannot reach the scheduler" in run.err


@pytest.mark.slow
def test_a_worker_keeps_its_quarantine_and_its_jobs_go_to_another(project, cluster, gpus):
    uuids = [f"GPU-{letter * 8}-0000-0000-0000-000000000000" for letter in "ab"]
    # The first card reports a fatal Xid under every job, and each job notes where it ran.
    run = project.tool(
        "run",
        f"""echo $CUDA_VISIBLE_DEVICES >> "$TEST_PROJECT/visits"
        [ $CUDA_VISIBLE_DEVICES = {uuids[1]} ] || echo 79 >> "$FAKE_NVML/0/xids"
        cp "$2/0.npy" "$3"; sleep 0.5""",
    )
    command = [str(run), "{program}", "{inputs}", "{outputs}"]
    gpus(*uuids, targets={"own": {"accepts": "stablehlo", "run": command, "device": "cuda"}})
    same = {"targets": ["own"], "reference": {"outputs": DOUBLE["inputs"]}}
    project.suite(*(DOUBLE | same | {"name": name} for name in "abcd"))
    # Dask's own monitor asks NVML for more than the stand-in has.
    project.env["DASK_DISTRIBUTED__DIAGNOSTICS__NVML"] = "False"
    cluster.add_workers(*({"CUDA_VISIBLE_DEVICES": uuid} for uuid in uuids))
    for _ in range(2):
        done = project.run("--config", "config.yaml", "--scheduler", cluster.address)
        assert {(r["status"], r["gpu"]["uuid"]) for r in done.results.values()} == {
            ("pass", uuids[1])
        }
    assert (project.path / "visits").read_text().count(uuids[0]) == 1
