"""A kit of one small suite, run by Pythons that have no pip, and with no index to reach."""

import json
import shutil
import subprocess
import sys
import tarfile
from importlib.metadata import distribution

import pytest
from stand_in_checkout import PYTHON

from harness import DOUBLE, ROOT, Project
from nox_support.kit import build


def make_kit(project, *words):
    done = project.call(sys.executable, "-P", build.__file__, *words)
    assert "Traceback" not in done.err, done.err
    return done


@pytest.fixture(scope="module")
def kit(module_project):
    module_project.suite(DOUBLE | {"name": "double", "targets": ["iree-cpu", "iree-cuda"]})
    done = make_kit(module_project, "suites", "--python", PYTHON, "--out", "made")
    assert done.code == 0, done.text
    return (module_project.path / "made").rename(module_project.path / "carried off")


def host_python(project, *packages):
    """It has just these packages, as links to those that are installed here."""
    venv = project.path / "host"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    for package in map(distribution, packages):
        for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            (venv / f"lib/python{PYTHON}/site-packages" / top).symlink_to(package.locate_file(top))
    return venv / "bin/python"


def run_kit(project, python, kit, **env):
    """What it printed, and the texts in the one archive that it left."""
    done = project.call(python, kit / "run.py", env={"PIP_NO_INDEX": "1"} | env)
    assert "Traceback" not in done.text, done.text
    (file,) = project.path.glob("*.tar.gz")
    with tarfile.open(file) as archive:
        files = [member for member in archive if member.isfile()]
        return done, {
            member.name.partition("/")[2]: archive.extractfile(member).read().decode("latin-1")
            for member in files
        }


@pytest.fixture(scope="module")
def without_a_card(kit, tmp_path_factory, cache_home):
    """A run on a host with NumPy and a C++ compiler, which keeps the software device it builds."""
    project = Project(tmp_path_factory.mktemp("no-card"), cache_home)
    library = project.path / "libcuda.so.1"
    keep = f'for last; do :; done; case $last in *libcuda.so) cp "$last" {library};; esac'
    compiler = project.tool("keeping-c++", f'c++ "$@" || exit; {keep}')
    return *run_kit(project, host_python(project, "numpy"), kit, CXX=str(compiler)), library


@pytest.fixture
def stand_in_card(project, without_a_card):
    """The software device as the driver's libcuda.so.1, with no libcuda.so, and a stand-in NVML."""
    driver = project.path / "driver"
    driver.mkdir()
    shutil.copy(without_a_card[2], driver)
    nvml = [ROOT / "tests/fixtures/nvml.c", "-o", driver / "libnvidia-ml.so.1"]
    subprocess.run(["gcc", "-shared", "-fPIC", *nvml], check=True)
    uuid = "GPU-dddddddd-0000-0000-0000-000000000000"
    for name, text in {"uuid": uuid, "name": "Stand-in", "capability": "9.0"}.items():
        project.write(f"nvml/0/{name}", text)
    del project.env["CUDA_VISIBLE_DEVICES"]
    project.env |= {"LD_LIBRARY_PATH": str(driver), "FAKE_NVML": str(project.path / "nvml")}
    project.env["CXX"] = "no-such-compiler"  # the software device has been built once already


def test_a_host_without_a_card_fails_whatever_the_software_device_says(without_a_card):
    done, archive, _ = without_a_card
    assert done.code == 3
    assert "suites: NO ANSWER; 1 of 1 jobs did not run" in archive["summary.txt"]
    assert "software: held; 1 pass" in archive["summary.txt"]
    assert "iree-base-runtime" in archive["doctor.txt"]
    assert json.loads(archive["software/results.jsonl"])["id"] == "s::double@iree-cuda-sim"


def test_a_host_with_a_card_and_only_libcuda_so_1_passes(project, kit, stand_in_card):
    done, archive = run_kit(project, host_python(project, "numpy"), kit)
    assert done.code == 0, done.text
    assert archive["summary.txt"].splitlines()[1:] == [
        "device-fault: held; 2 pass, 1 crash (known)",
        "suites: held; 1 pass",
        "software: not run, since there is no C++ compiler",
        "PASSED: everything ran on a GPU, and held.",
    ]
    assert json.loads(archive["suites/results.jsonl"])["gpu"]["name"] == "Stand-in"


@pytest.mark.parametrize(
    ("case", "code", "said"),
    [
        ({"reference": {"outputs": ["3xi32=0"]}}, 1, "suites: FAILED; 1 mismatch"),
        ({"targets": ["iree-cuda", "xla-cuda"]}, 3, "1 of 2 jobs did not run"),
        ({"expect": "compile-only", "reference": None}, 3, "no job ran on a GPU"),
    ],
    ids=["a wrong value", "no JAX", "nothing executed"],
)
@pytest.mark.slow
def test_a_host_with_a_card_can_still_fail(project, kit, stand_in_card, case, code, said):
    written = DOUBLE | {"name": "case", "targets": ["iree-cuda"]} | case
    project.suite({key: value for key, value in written.items() if value})
    copy = shutil.copytree(kit, project.path / "kit")
    assert project.farm("pack", "-o", copy / "suites.farm").code == 0
    manifest = json.loads((kit / "kit.json").read_text())
    manifest["jobs"]["suites"] = project.farm("list").out.split()
    project.write("kit/kit.json", json.dumps(manifest))
    done, archive = run_kit(project, host_python(project, "numpy"), copy)
    assert done.code == code and said in archive["summary.txt"], done.text


def test_the_wheels_are_pinned_and_leave_numpy_to_the_host(kit):
    wheels = dict(wheel.name.split("-")[:2] for wheel in (kit / "wheels").iterdir())
    assert {"compiler_farm", "iree_base_runtime", "pydantic_core"} <= wheels.keys()
    assert not wheels.keys() & {"numpy", "jax", "iree_base_compiler", "uv"}
    assert wheels == {name: distribution(name).version for name in wheels}


@pytest.mark.slow
def test_the_hosts_jax_keeps_its_own_ml_dtypes(project, kit):
    python = host_python(project, "numpy")
    site_packages = project.path / f"host/lib/python{PYTHON}/site-packages"
    for name, version, more in [
        ("jax", "9", "Requires-Dist: jaxlib\nRequires-Dist: rich; extra == 'pretty'"),
        ("jaxlib", "9", "Requires-Dist: ml-dtypes>=77"),
        ("ml_dtypes", "77", ""),
        ("rich", "1", ""),
        ("iree_base_runtime", "2", ""),
    ]:
        info = site_packages / f"{name}-{version}.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n{more}")
    doctor = " ".join(project.call(python, kit / "run.py", "farm", "doctor").out.split())
    assert "ml-dtypes 77" in doctor
    assert f"iree-base-runtime {distribution('iree-base-runtime').version}" in doctor


def test_a_host_without_numpy_is_told_so(project, kit):
    done, archive = run_kit(project, host_python(project), kit)
    assert done.code == 3 and "NumPy is missing" in done.out
    assert "NumPy is missing" in archive["summary.txt"]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"python": "CPython 3.99 on x86_64"}, f"3.99 on x86_64, and this is CPython {PYTHON}"),
        ({"glibc": [2, 999]}, "needs glibc 2.999 or later"),
    ],
)
def test_a_kit_for_another_host_is_refused(project, kit, change, said):
    manifest = json.loads((kit / "kit.json").read_text())
    project.write("kit/kit.json", json.dumps(manifest | change))
    shutil.copy(kit / "run.py", project.path / "kit")
    done, archive = run_kit(project, sys.executable, project.path / "kit")
    assert done.code == 3 and said in archive["summary.txt"]


def test_a_damaged_wheel_is_named(project, kit):
    copy = shutil.copytree(kit, project.path / "kit")
    (wheel,) = (copy / "wheels").glob("compiler_farm-*")
    wheel.write_bytes(wheel.read_bytes()[:1000])
    done, _ = run_kit(project, sys.executable, copy)
    assert done.code == 3 and f"{wheel.name} is damaged" in done.out


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ([], "required: --python"),
        (["--python", "3.9"], "from 3.11 on"),
        (["--python", "3.12", "--out", "suites"], "suites is in the way"),
        (["--python", "3.12", "--out", "kit", "suites"], "no CUDA jobs to pack"),
    ],
)
def test_a_kit_that_cannot_be_made_leaves_nothing(project, words, said):
    project.suite(DOUBLE | {"name": "on_the_cpu"})
    done = make_kit(project, *words)
    assert done.code and said in done.err
    assert [path.name for path in project.path.iterdir()] == ["suites"]


def test_a_job_that_cannot_be_built_here_is_not_carried(project):
    on_cuda = DOUBLE | {"targets": ["iree-cuda"]}
    project.suite(on_cuda | {"name": "fine"}, on_cuda | {"name": "needy", "requires": ["absent"]})
    done = make_kit(project, "suites", "--python", PYTHON, "--out", "kit")
    assert done.code == 1 and "s::needy@iree-cuda" in done.err and "s::fine" not in done.err
    assert not (project.path / "kit").exists()


@pytest.mark.quick
@pytest.mark.slow
def test_a_kit_of_50_mb_is_refused(tmp_path):
    (tmp_path / "run.py").write_text("#")
    with (tmp_path / "suites.farm").open("wb") as file:
        file.truncate(49_999_998)
        assert build.checked_size(tmp_path) == 49_999_999
        file.truncate(49_999_999)
    with pytest.raises(build.Refusal, match=r"under 50\.0 MB.*suites\.farm"):
        build.checked_size(tmp_path)
