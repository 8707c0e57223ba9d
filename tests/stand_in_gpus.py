"""Gives a test's host GPUs, through a stand-in for the driver's NVML library."""

import json
import subprocess

import pytest

from harness import FIXTURES

A, B, C = (f"GPU-{letter * 8}-0000-0000-0000-000000000000" for letter in "abc")
HEALTHY = {"name": "Stand-in H100", "capability": "9.0", "used": "1000", "ecc": "0", "xids": ""}


@pytest.fixture(scope="session")
def nvml_library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nvml")
    build = ["gcc", "-shared", "-fPIC", FIXTURES / "nvml.c", "-o", folder / "libnvidia-ml.so.1"]
    subprocess.run(build, check=True)
    return folder


@pytest.fixture
def gpus(project, nvml_library):
    """Gives the project's host these GPUs."""

    def install(*uuids, readings=HEALTHY, **settings):
        for index, uuid in enumerate(uuids):
            for name, text in (readings | {"uuid": uuid}).items():
                project.write(f"nvml/{index}/{name}", text)
        project.env.pop("CUDA_VISIBLE_DEVICES", None)
        project.env |= {
            "LD_LIBRARY_PATH": str(nvml_library),
            "FAKE_NVML": str(project.path / "nvml"),
        }
        project.env["PYTHONPATH"] = str(FIXTURES)
        settings["devices"] = settings.get("devices", {}) | {"lease_dir": "leases"}
        project.write("config.yaml", json.dumps({"workers": 1} | settings))

    return install
