"""The shipped suites, as a newcomer first runs them."""

from collections import Counter

import pytest

from harness import ROOT, require_vulkan

REPORTS = {"fori_loop", "traced_add", "replication_pad", "affine_lowering", "while_condition"}
ON_THE_SOFTWARE_DEVICE_TOO = ("--also", "iree-cuda-sim", "--also", "xla-cuda-sim")


@pytest.fixture(scope="module")
def run(module_project):
    return module_project.run(*ON_THE_SOFTWARE_DEVICE_TOO, "-k", "not training::")


def suites_with(run, target, status):
    return {
        r["suite"] for r in run.results.values() if (r["target"], r["status"]) == (target, status)
    }


def test_they_are_green_and_really_execute(run):
    assert run.code == 0, run.out[-5000:]
    compared = [result for result in run.results.values() if result["stage"] == "compare"]
    assert len(compared) >= 150 and all(result["device"] for result in compared)
    skipped = [id for id, result in run.results.items() if result["status"] == "skipped"]
    assert skipped == ["programs::product_over_four_devices@xla-cuda-sim"]
    assert suites_with(run, "xla-cuda", "compiled") >= {"fori_loop", "models"}
    assert suites_with(run, "iree-cpu", "pass") >= REPORTS
    assert suites_with(run, "iree-cuda", "compiled") >= REPORTS
    assert "affine_lowering" in suites_with(run, "mlir-cpu", "pass")


@pytest.mark.parametrize(
    ("target", "least", "suites"),
    [("iree-cuda-sim", 80, REPORTS), ("xla-cuda-sim", 48, {"fori_loop", "traced_add"})],
)
def test_their_cuda_code_executes_on_the_software_device(run, target, least, suites):
    jobs = [result for result in run.results.values() if result["target"] == target]
    assert sum(result["status"] == "pass" for result in jobs) >= least
    assert suites_with(run, target, "pass") >= suites | {"models"}
    assert {r["verdict"] for r in jobs if r["suite"] == "cuda_faults"} == {"known"}
    assert "0 jobs executed on CUDA" in run.out


def test_each_reports_suite_passes_on_vulkan(run):
    require_vulkan()
    assert suites_with(run, "iree-vulkan", "pass") >= REPORTS


def test_the_live_faults_are_caught(run):
    faults = {
        r["case"]: (r["status"], r["stage"])
        for r in run.results.values()
        if r["verdict"] == "known"
    }
    assert faults["bias_returned_unchanged"] == ("mismatch", "compare")
    assert faults["while_drops_a_carry"] == ("crash", "compile")
    assert faults["merge_two_dynamic_dims"] == ("error", "execute")
    assert faults["place_of_a_maximum_by_columns"] == ("mismatch", "compare")
    assert faults["vectorised_past_the_last_trip"] == ("mismatch", "compare")


@pytest.mark.slow
def test_the_training_steps_pass_within_their_derived_bounds(project):
    run = project.run(ROOT / "suites/training.yaml", *ON_THE_SOFTWARE_DEVICE_TOO)
    assert run.code == 0 and suites_with(run, "iree-cpu", "skipped") == set(), run.out
    assert sum(result["status"] == "pass" for result in run.results.values()) >= 10


@pytest.mark.slow
def test_their_cuda_bundle_is_small(run, module_project):
    done = module_project.farm(
        "pack", "--target", "iree-cuda", "--arch", "sm_80", "-o", "cuda.farm"
    )
    assert done.code == 0 and (module_project.path / "cuda.farm").stat().st_size < 20e6


def test_the_fault_that_a_gpu_host_provokes_is_one_on_the_cpu_too(project):
    run = project.run(ROOT / "proofs/device_fault.yaml", "--target", "iree-cpu", "-j", "1")
    assert Counter(result["status"] for result in run.results.values()) == {"pass": 2, "crash": 1}
    assert run.code == 0
