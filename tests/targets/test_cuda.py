"""The CUDA targets, on a host that has no card to execute on."""

from harness import DOUBLE, ROOT
from stand_in_gpus import A


def test_a_gpu_that_cuda_cannot_open_is_broken_and_never_the_cpu(project, gpus):
    gpus(A)
    project.suite(DOUBLE | {"name": "c", "targets": ["iree-cuda", "xla-cuda"]})
    run = project.run("--config", "config.yaml", "--require", "cuda")
    assert {(r["status"], r["device"]) for r in run.results.values()} == {("broken", None)}
    assert "cannot open the cuda device" in run["iree-cuda"]["message"]
    assert run["iree-cuda"]["arch"] == "sm_80"  # for an H100, whose own this IREE refuses
    assert "pip install" in run["xla-cuda"]["message"]
    assert run.code == 3


def test_ptx_is_assembled_without_a_gpu(project):
    project.suite(DOUBLE | {"name": "c", "targets": ["iree-cuda"]})
    project.write("h100.yaml", "devices: {cuda_arch: sm_90}")
    result = project.run("--config", "h100.yaml").only
    assert (result["status"], result["arch"]) == ("compiled", "sm_80")
    assert "PTX assembled for sm_90" in result["message"]
    too_new = {"iree": ["--iree-cuda-target=sm_120"]}
    project.suite(DOUBLE | {"name": "c", "targets": ["iree-cuda"], "flags": too_new})
    result = project.run("--config", "h100.yaml").only
    assert (result["status"], result["stage"]) == ("error", "compile")


def test_xla_compiles_for_cuda_without_a_gpu(project):
    source = "def main(x): return x @ x"
    case = {
        "frontend": "jax",
        "source": source,
        "inputs": ["8x8xf32=random"],
        "targets": ["xla-cuda"],
    }
    custom = DOUBLE["source"].replace(
        "add %x, %x : tensor<3xi32>", "custom_call @none(%x) : (tensor<3xi32>) -> tensor<3xi32>"
    )
    project.suite(
        case | {"name": "fine"},
        DOUBLE | {"name": "refused", "source": custom, "targets": ["xla-cuda"]},
    )
    run = project.run("--config", ROOT / "configs/xla-cuda-offline.yaml")
    assert (run["fine"]["status"], run["fine"]["device"]) == ("compiled", None)
    assert (run["refused"]["status"], run["refused"]["stage"]) == ("error", "compile")
