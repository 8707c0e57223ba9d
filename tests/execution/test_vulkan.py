"""Device workers that really execute, on Vulkan's software device."""

import json
import sys

import pytest

from harness import DOUBLE, require_vulkan, wait_until
from stand_in_gpus import A, B


def test_vulkan_executes_in_a_worker_and_a_used_workers_failure_is_tried_again(project, gpus):
    require_vulkan()
    vulkan = DOUBLE | {"targets": ["iree-vulkan"]}
    wrong = {"reference": {"outputs": ["3xi32=0"]}}
    project.suite(vulkan | {"name": "right"}, vulkan | wrong | {"name": "wrong"})
    run = project.run("-j", "1")
    assert (run["right"]["status"], run["right"]["attempts"]) == ("pass", 1)
    assert "llvmpipe" in run["right"]["device"] and "software" in run["right"]["device"]
    assert (run["wrong"]["verdict"], run["wrong"]["attempts"]) == ("new", 2)

    # A Vulkan device that NVML knows by the same UUID is that card, and is watched as one.
    (device,) = [
        d for d in json.loads((run.folder / "run.json").read_text())["devices"] if "GPU-" in d
    ]
    uuid = device.rpartition("(")[2].rstrip(")")
    gpus(uuid)
    assert project.run("-k", "right", "--config", "config.yaml").only["gpu"]["uuid"] == uuid


def test_a_software_devices_worker_is_paused_between_jobs(project):
    require_vulkan()
    project.tool("waits", f"touch {project.path}/waiting; sleep 60")
    waiting = {"name": "b", "passes": [{"tool": "waits", "args": ["-x"]}]}
    project.suite(DOUBLE | {"name": "a", "targets": ["iree-vulkan"]}, DOUBLE | waiting)
    with project.start("run", "-j", "1") as running:
        wait_until((project.path / "waiting").exists)
        states = [p.status() for p in project.processes() if "process.serving" in p.cmdline()]
        running.terminate()
    assert states == ["stopped"]
    wait_until(lambda: not project.processes())


def test_a_job_that_a_poisoned_worker_fails_is_flaky(project):
    require_vulkan()
    # Stands in for a context that an earlier job has spoilt: each worker's second job dies.
    project.write(
        "site/sitecustomize.py",
        """
        import os, sys
        served = []
        def spoil(event, args):
            if event == "open" and str(args[0]).endswith(".vmfb") and "process.serving" in sys.argv:
                served.append(args)
                if len(served) > 1:
                    os.abort()
        sys.addaudithook(spoil)
        """,
    )
    vulkan = DOUBLE | {
        "targets": ["iree-vulkan"],
        "env": {"PYTHONPATH": str(project.path / "site")},
    }
    project.suite(vulkan | {"name": "first"}, vulkan | {"name": "second"})
    run = project.run("-j", "1")
    assert run["first"]["verdict"] == "ok"
    assert [run["second"][key] for key in ("status", "stage", "verdict")] == [
        "crash",
        "execute",
        "flaky",
    ]


@pytest.mark.parametrize("spell", [lambda u: u[4:], lambda u: "GPU-" + u[4:].replace("-", "")])
@pytest.mark.slow
def test_a_card_is_known_by_its_uuid_however_a_driver_spells_it(project, gpus, spell):
    """IREE's Vulkan driver writes the first form up to 3.11, and the second from 3.12 on."""
    gpus(A, B)
    script = f"""
from farm.execution.devices.inventory import Inventory
from farm.targets import Device, DeviceKind
class Listed(DeviceKind):
    def find(self, host): return [Device(path, "GPU") for path in {[spell(A), spell(B)]}]
print(*(d.card.uuid for d in Inventory(lambda: {{"k": Listed("k")}}, lambda: None).of("k")))
"""
    assert project.call(
        sys.executable, "-c", script, env={"CUDA_VISIBLE_DEVICES": B}
    ).out.split() == [B]
