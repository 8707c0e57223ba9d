"""`farm doctor`."""

import pytest

from harness import require_vulkan
from stand_in_gpus import A, B


@pytest.mark.slow
def test_doctor(project, gpus):
    require_vulkan()
    report = project.farm("doctor").out
    for target, words in {
        "xla-cpu": "runs",
        "iree-vulkan": "runs",
        "iree-cuda": "only compiles",
    }.items():
        assert f"{target:<19} {words}" in report
    assert "Problem" not in report

    gpus(A, B)
    project.write("site/jax_cuda12_plugin-0.10.2.dist-info/METADATA", "Version: 0.10.2")
    project.write(
        "site/torch-2.13.0.dist-info/METADATA", "Version: 2.13.0\nRequires-Dist: nvidia-cudnn-cu13"
    )
    report = project.farm("doctor", "--config", "config.yaml", env={"PYTHONPATH": "site"}).out
    assert f"{A} Stand-in H100, sm_90" in report
    assert "libcuda.so is missing" in report and "beside a CUDA 13 torch" in report
    assert f"{'iree-cuda':<19} cannot run" in report
