"""IREE's real HIP driver, over a stand-in for HIP's library that lists cards and runs nothing."""

import re
import subprocess
from importlib.metadata import files

import pytest

from harness import DOUBLE, FIXTURES

CASE = DOUBLE | {"targets": ["iree-hip"]}


@pytest.fixture(scope="session")
def hip_library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hip")
    (runtime,) = (f for f in files("iree-base-runtime") if f.match("_runtime_libs/_runtime.*.so"))
    names = set(re.findall(rb"(?<=\0)hip[A-Z]\w+(?=\0)", runtime.read_binary()))
    failing = (f"__attribute__((weak)) int {name.decode()}() {{ return 100; }}\n" for name in names)
    (folder / "others.c").write_text("".join(failing))
    sources = [FIXTURES / "hip.c", folder / "others.c"]
    build = ["gcc", "-shared", "-fPIC", *sources, "-o", folder / "libamdhip64.so"]
    subprocess.run(build, check=True)
    return folder


@pytest.fixture
def amd_cards(project, hip_library):
    def install(*archs):
        del project.env["CUDA_VISIBLE_DEVICES"]
        project.env |= {"LD_LIBRARY_PATH": str(hip_library), "FAKE_HIP": ",".join(archs)}

    return install


def test_the_hosts_card_is_found_and_compiled_for(project, amd_cards):
    amd_cards("gfx1100")
    project.suite(
        CASE | {"name": "own", "expect": "compile-only"},
        CASE | {"name": "other", "flags": {"iree-hip": ["--iree-rocm-target=gfx90a"]}},
    )
    run = project.run()
    assert (run["own"]["status"], run["own"]["arch"]) == ("compiled", "gfx1100")
    assert run["other"]["why_unrun"].endswith("its code is for gfx90a, and Stand-in 0 is gfx1100")


@pytest.mark.slow
def test_a_worker_sees_the_card_too(project, amd_cards):
    amd_cards("gfx1100")
    project.suite(CASE | {"name": "c"})
    result = project.run().only
    assert result["status"] == "broken" and "card 0 was opened" in result["message"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arch", "env", "status", "words"),
    [
        ("gfx1100", {"CUDA_VISIBLE_DEVICES": ""}, "compiled", "there is no HIP device here"),
        ("gfx1100", {"FAKE_HIP_IS_SICK": "1"}, "broken", "hipErrorECCNotCorrectable"),
        ("gfx9999", {}, "broken", "this IREE cannot compile for gfx9999"),
    ],
)
def test_a_card_that_cannot_be_used_is_no_failure(project, amd_cards, arch, env, status, words):
    amd_cards(arch)
    project.suite(CASE | {"name": "c"})
    result = project.run(env=env).only
    assert result["status"] == status and words in result["message"]
