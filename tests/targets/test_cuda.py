"""The CUDA targets: compiled with no card, and executed on the software device."""

import re

import pytest
import yaml

from farm.config import load_config
from farm.execution.toolchains.toolchain import open_toolchain
from farm_runners.software_cuda import library
from harness import DOUBLE, ROOT
from stand_in_gpus import A

SIM = "iree-cuda-sim"
STRAY = "CUDA_ERROR_ILLEGAL_ADDRESS"
CUDA = DOUBLE | {"targets": ["iree-cuda"]}


def test_a_gpu_that_cuda_cannot_open_is_broken_and_never_the_cpu(project, gpus):
    gpus(A)
    project.suite(DOUBLE | {"name": "c", "targets": ["iree-cuda", "xla-cuda"]})
    run = project.run("--config", "config.yaml", "--require", "cuda")
    assert {(r["status"], r["device"]) for r in run.results.values()} == {("broken", None)}
    assert "cannot open the cuda device" in run["iree-cuda"]["message"]
    assert run["iree-cuda"]["arch"] == "sm_80"  # for an H100, whose own this IREE refuses
    assert "cannot open the cuda device" in run["xla-cuda"]["message"]
    assert run.code == 3


def test_ptx_is_assembled_without_a_gpu(project):
    project.suite(DOUBLE | {"name": "c", "targets": ["iree-cuda"]})
    project.write("h100.yaml", "devices: {cuda_arch: sm_90}")
    run = project.run("--config", "h100.yaml")
    assert (run.only["status"], run.only["arch"]) == ("compiled", "sm_80")
    assert "PTX assembled for sm_90" in run.only["message"]
    assert "refuses sm_90, so it compiles for sm_80" in run.err
    refuses = project.tool("refuses", "echo 'ptxas error : too many registers'; exit 255")
    result = project.run("--tool", f"ptxas={refuses}").only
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
    run = project.run()
    assert (run["fine"]["status"], run["fine"]["device"]) == ("compiled", None)
    assert (run["refused"]["status"], run["refused"]["stage"]) == ("error", "compile")


def test_a_cases_own_architecture_is_the_one_that_is_assembled_and_recorded(project):
    spellings = {"joined": ["--iree-cuda-target=sm_120"], "apart": ["--iree-cuda-target", "sm_86"]}
    project.suite(*(CUDA | {"name": n, "flags": {"iree": f}} for n, f in spellings.items()))
    run = project.run()
    for name, arch in {"joined": "sm_120", "apart": "sm_86"}.items():
        assert (run[name]["status"], run[name]["arch"]) == ("compiled", arch)
        assert f"PTX assembled for {arch}" in run[name]["message"]


def test_ptx_that_is_newer_than_the_card_is_not_the_compilers_fault(project, gpus):
    gpus(A)
    project.suite(CUDA | {"name": "c", "flags": {"iree": ["--iree-cuda-target=sm_120"]}})
    result = project.run("--config", "config.yaml", "--require", "cuda").only
    assert result["status"] == "broken" and "Stand-in H100 is sm_90" in result["message"]


def test_the_software_device_runs_iree_cudas_module_and_is_no_gpu(project):
    wrong = {"name": "wrong", "reference": {"outputs": ["3xi32=2 4 7"]}}
    refused = {"name": "refused", "source": "?"}
    known = {"case": "refused", "target": "iree-cuda", "status": "error", "stage": "compile"}
    entries = [known | {"match": "expected", "reason": "r"}]
    project.suite(CUDA | {"name": "right"}, CUDA | wrong, CUDA | refused, known=entries)
    run = project.run("--also", SIM, "--no-cache")
    right = run[f"right@{SIM}"]
    assert (right["status"], right["gpu"]) == ("pass", None) and "software" in right["device"]
    assert [step["stage"] for step in right["steps"]] == ["execute", "compare"]
    assert run[f"refused@{SIM}"]["verdict"] == "known"
    assert "0 jobs executed on CUDA" in run.out
    assert project.run("--also", SIM, "--require", "cuda").code == 3

    # As a CI artifact gives it back.
    repro = run.folder / run[f"wrong@{SIM}"]["dir"] / "repro.sh"
    repro.chmod(0o644)
    (printed,) = re.findall(r"reproduce: (.*)", run.out)
    assert project.call("sh", "-c", printed).code == 1


def test_a_device_fault_is_named_and_costs_one_job(project):
    run = project.run(ROOT / "proofs/device_fault.yaml", "--also", SIM, "--target", SIM, "-j", "1")
    assert [result["status"] for result in run.results.values()] == ["pass", "crash", "pass"]
    fault = run["wild_read"]
    assert fault["signature"] == f"{STRAY}: read out of bounds in kernel elementwise"
    assert run.code == 0
    assert re.search(r"main_dispatch_0.* offset", fault["message"])


def test_an_entry_or_a_baseline_may_name_a_kernels_fault_as_a_card_does(project):
    suite = yaml.safe_load((ROOT / "proofs/device_fault.yaml").read_text())
    wild = suite["defaults"] | suite["cases"][1] | {"targets": [SIM]}
    entry = suite["known"][0]
    for match, verdict in {f"^{STRAY}$": "known", f"^{STRAY}: write": "changed"}.items():
        project.suite(wild, known=[entry | {"match": match}])
        assert project.run().only["verdict"] == verdict

    project.suite(wild)
    baseline = project.run()
    stored = baseline.folder / "results.jsonl"
    lines = stored.read_text()
    for signature, verdict in {STRAY: "known", f"{STRAY}: in another kernel": "new"}.items():
        stored.write_text(lines.replace(baseline.only["signature"], signature))
        assert project.run("--baseline", baseline.folder).only["verdict"] == verdict


def test_the_sanitizer_is_on_unless_a_case_turns_it_off(project):
    suite = yaml.safe_load((ROOT / "suites/cuda_faults.yaml").read_text())
    racing = suite["cases"][0] | {"targets": [SIM]}
    settings = {
        "on": {},
        "off": {"FARM_CUDA_SANITIZER": "0"},
        "typo": {"FARM_CUDA_SANITIZER": "no"},
    }
    project.suite(*(racing | {"name": name, "env": env} for name, env in settings.items()))
    run = project.run()
    statuses = {name: run[f"::{name}@"]["status"] for name in settings}
    assert statuses == {"on": "crash", "off": "mismatch", "typo": "broken"}


def test_after_a_fault_on_a_card_the_driver_names_it(project, gpus, cache_home):
    """The software device stands in as the real libcuda.so, so it tells only what a driver does."""
    gpus(A)
    driver = library.build(cache_home / "compiler-farm/built/software-cuda")
    (project.path / "libcuda.so").symlink_to(driver)
    project.env["LD_LIBRARY_PATH"] += f":{project.path}"
    jobs = (ROOT / "proofs/device_fault.yaml", "--target", "iree-cuda")
    run = project.run(*jobs, "--config", "config.yaml", "--require", "cuda")
    assert [result["status"] for result in run.results.values()] == ["pass", "crash", "pass"]
    assert run["wild_read"]["signature"] == "CUDA_ERROR_ILLEGAL_ADDRESS"
    log = run.folder / run["wild_read"]["dir"] / "iree-cuda/execute.log"
    assert "CUDA_ERROR_ILLEGAL_ADDRESS" in log.read_text()


def test_an_instruction_that_the_software_device_lacks_is_broken_and_named(project):
    real = open_toolchain(load_config()).find("iree-compile")
    body = (
        f"""{real} "$@" && for module; do :; done && sed -i 's/st\\.global/st.future/' "$module" """
    )
    project.suite(CUDA | {"name": "c", "targets": [SIM]})
    result = project.run("--tool", f"iree-compile={project.tool('edits', body)}").only
    assert result["status"] == "broken" and "st.future" in result["signature"]


def test_without_a_cxx_compiler_the_software_devices_jobs_are_skipped(project):
    project.suite(CUDA | {"name": "c"})
    run = project.run("--also", SIM, "--cache-dir", "new", env={"PATH": "/nowhere", "CXX": ""})
    assert (run[SIM]["status"], run.code) == ("skipped", 0) and "install" in run[SIM]["message"]


@pytest.mark.slow
def test_jaxs_plugin_is_started_for_cuda_alone_and_its_failure_is_told(project, gpus):
    gpus(A)
    project.write("site/jax_cuda12_plugin-0.10.2.dist-info/METADATA", "Version: 0.10.2")
    project.write(
        "site/jax_plugins/stand_in.py",
        """
        import os
        def initialize():
            open(os.environ["TEST_PROJECT"] + "/started", "w")
            raise RuntimeError("cuDNN is too old")
        """,
    )
    case = {"name": "c", "frontend": "jax", "source": "def main(x): return x + x"}
    project.suite(case | {"inputs": ["f32=1"], "targets": ["xla-cpu", "xla-cuda"]})
    flags, env = ("--config", "config.yaml"), {"PYTHONPATH": str(project.path / "site")}
    assert project.run(*flags, "--target", "xla-cpu", env=env).only["status"] == "pass"
    assert not (project.path / "started").exists()
    assert re.search(
        "xla-cuda +cannot run: .*cuDNN is too old", project.farm("doctor", *flags, env=env).out
    )
