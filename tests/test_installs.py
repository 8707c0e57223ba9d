"""The farm away from its checkout: installed, fed by bundles, and under other releases."""

import json
import shutil
import subprocess
import sys
import zipfile
from importlib.metadata import version
from pathlib import Path

import pytest
from uv import find_uv_bin

from farm.config import load_config
from farm.execution.toolchains.toolchain import open_toolchain
from support import DOUBLE, ROOT

FIXTURES = Path(__file__).parent / "fixtures"
OLD_IREE = ("--with", "iree-base-compiler==3.0.0")


def uv(*args):
    subprocess.run([find_uv_bin(), "--quiet", *map(str, args)], check=True)


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    """A venv with the built wheel and IREE's runtime, and no compiler."""
    folder = tmp_path_factory.mktemp("bare")
    uv("build", "--wheel", ROOT, "--out-dir", folder)
    (wheel,) = folder.glob("*.whl")
    uv("venv", "--python", sys.executable, folder / "venv")
    runtime = f"iree-base-runtime=={version('iree-base-runtime')}"
    uv("pip", "install", "--compile-bytecode", "--python", folder / "venv", wheel, runtime)
    return folder


@pytest.fixture(scope="module")
def bundle(module_project):
    project = module_project
    project.tool("aborts", "echo 'LLVM ERROR: boom'; kill -ABRT $$")
    jax = {"frontend": "jax", "source": "def main(x): return x * 2", "inputs": ["4xbf16=random"]}
    project.suite(
        DOUBLE | {"name": "right", "targets": ["iree-cpu", "iree-cuda"], "matrix": {"x": [1e400]}},
        jax | {"name": "traced", "targets": ["iree-cpu", "xla-cpu"]},
        DOUBLE | {"name": "wrong", "reference": {"outputs": ["3xi32=0"]}},
        DOUBLE | {"name": "crashes", "passes": [{"tool": "aborts"}]},
        DOUBLE | {"name": "refused", "source": "?", "expect": {"error": "expected"}},
        known=[
            {
                "case": "crashes",
                "versions": {"iree-base-compiler": ">=3"},
                "status": "crash",
                "stage": "passes",
                "match": "boom",
                "reason": "r",
            }
        ],
    )
    direct = project.run("--seed", "3")
    assert project.farm("pack", "--seed", "3", "--arch", "sm_90", "-o", "s.farm").code == 0
    shutil.rmtree(project.path / "suites")
    return project.path / "s.farm", direct


def essence(run):
    return {id: (r["status"], r["verdict"], r["signature"]) for id, r in run.results.items()}


def test_the_wheel_holds_the_suites_and_claims_no_common_name(bare, project):
    (wheel,) = bare.glob("*.whl")
    tops = {name.partition("/")[0] for name in zipfile.ZipFile(wheel).namelist()}
    assert {top for top in tops if not top.endswith("dist-info")} == {"farm", "farm_runners"}
    farm = bare / "venv/bin/farm"
    assert project.call(farm, "list").out == project.farm("list", ROOT / "suites").out
    done = project.call(farm, "run", "-k", "traps")
    assert done.code == 3 and "every job was skipped" in done.out and "pip install jax" in done.out


def test_a_bundle_gives_the_same_verdicts(project, bundle):
    file, direct = bundle
    assert essence(project.run(file)) == essence(direct)


def test_a_bundle_runs_where_there_is_no_compiler(project, bundle, bare):
    file, direct = bundle
    run = project.call(bare / "venv/bin/farm", "run", file, "-k", "not xla", "--out", "out")
    run.folder = project.path / "out"
    assert essence(run) == {id: rest for id, rest in essence(direct).items() if "xla" not in id}
    assert (run["traced"]["device"][:4], run.code) == ("cpu:", 1)
    assert "LLVM ERROR" in next((run.folder / run["crashes"]["dir"]).rglob("*.log")).read_text()


def rewritten(project, file, change):
    with zipfile.ZipFile(file) as old, zipfile.ZipFile(project.path / "bad.farm", "w") as new:
        files = {name: old.read(name) for name in old.namelist()}
        manifest = json.loads(files["manifest.json"])
        change(files, manifest)
        for name, content in (files | {"manifest.json": json.dumps(manifest)}).items():
            new.writestr(name, content)
    return project.path / "bad.farm"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (
            lambda files, _: files.update({"cases/0/inputs/0.npy": b"?"}),
            "cases/0/inputs/0.npy` is damaged",
        ),
        (lambda files, _: files.pop("cases/1/inputs/0.npy"), "cases/1/inputs/0.npy` is damaged"),
        (lambda files, _: files.update({"../outside": b"?"}), "`../outside` leads out"),
        (lambda _, manifest: manifest.update(format=99), "later farm"),
        (lambda _, manifest: manifest.pop("entries"), "manifest.json is missing or damaged"),
        (
            lambda _, manifest: manifest["versions"].update({"iree-base-compiler": "3.1.0"}),
            "iree-base-runtime==3.1.*",
        ),
        (lambda _, manifest: manifest["cpu_features"].append("avx9000"), "lacks avx9000"),
    ],
)
def test_a_bundle_that_cannot_be_trusted_is_refused_by_name(project, bundle, change, words):
    run = project.run(rewritten(project, bundle[0], change))
    assert (run.code, run.folder.exists()) == (2, False)
    assert words in run.err


def test_a_cut_bundle_is_refused(project, bundle):
    (project.path / "cut.farm").write_bytes(bundle[0].read_bytes()[:-200])
    assert "no whole bundle" in project.run("cut.farm").err


def test_a_stored_bundle_of_format_1_still_runs(project):
    run = project.run(FIXTURES / "format-1/xla.farm")
    assert (run.only["status"], run.code) == ("pass", 0)


def test_another_release_is_installed_once_and_really_runs(project):
    bf16 = DOUBLE["source"].replace("i32", "bf16")
    project.suite(
        DOUBLE | {"name": "c", "targets": ["iree-cpu", "iree-cuda"]},
        DOUBLE
        | {"name": "bf16", "source": bf16, "inputs": ["3xbf16=1"], "reference": "interpreter"},
    )
    project.run()
    together = [project.start("run", *OLD_IREE, "--out", name) for name in ("a", "b")]
    outputs = [run.communicate()[0] for run in together]
    assert [run.returncode for run in together] == [0, 0]
    assert sum("installing" in output for output in outputs) <= 1
    lines = [
        json.loads(line) for name in "ab" for line in (project.path / name / "results.jsonl").open()
    ]
    assert {line["versions"]["iree-base-compiler"] for line in lines} == {"3.0.0"}
    assert {line["status"] for line in lines} == {"pass", "compiled"}
    # The pinned release's modules are in the cache, and must not be served to this one.
    assert sum(not line["cached"] for line in lines) >= 3
    assert "iree-base-runtime: 3.14.0 -> 3.0.0" in project.farm("diff", "run1", "a").out


def test_a_release_that_python_would_not_find_is_refused(project):
    run = project.run(ROOT / "suites/traps.yaml", *OLD_IREE, "--cache-dir", "12:00")
    assert run.code == 2 and "cannot hold the `:`" in run.err


def test_a_release_that_does_not_exist_is_a_mistake(project):
    run = project.run(ROOT / "suites/traps.yaml", "--with", "iree-base-compiler==0.0.99")
    assert run.code == 2 and "cannot install" in run.err


def test_a_config_can_name_another_python(project, bare):
    project.suite(DOUBLE | {"name": "c", "targets": ["xla-cpu"]})
    project.write("c.yaml", f"toolchains: {{full: {{python: {sys.executable}}}}}")
    farm = (bare / "venv/bin/farm", "run", "--config", "c.yaml")
    assert project.call(*farm).code == 3
    assert "1 job executed on cpu" in project.call(*farm, "--toolchain", "full").out


def test_a_sweep_shows_where_a_fault_begins(project):
    job = (ROOT / "suites/fixed_faults.yaml", "-k", "reverse_a_slice", "--target", "iree-cpu")
    sweep = ("sweep", *job, "--package", "iree-base-compiler", "--from", "3.2", "--to", "3.3")
    points = json.loads(project.farm(*sweep, "--json").out)
    assert [(p["version"], p["status"]) for p in points] == [
        ("3.2.0", "pass"),
        ("3.3.0", "mismatch"),
    ]
    assert set(points[0]) == {"version", "id", "status", "stage", "signature"}
    assert "first bad: 3.3.0" in project.farm(*sweep).out


def test_paths_that_a_shell_would_split_just_work(project):
    """For the suites, the run, temporary files and the compiler, which links through a shell."""
    (odd := project.path / "my süites $HOME (it's);").mkdir()
    real = Path(open_toolchain(load_config()).find("iree-compile")).parent
    for name in ("iree-compile", "iree-lld"):
        shutil.copy(real / name, odd)
    (odd / "libIREECompiler.so").symlink_to(real / "libIREECompiler.so")
    wrong = {"name": "wrong", "reference": {"outputs": ["3xi32=2 4 7"]}}
    suite = shutil.move(project.suite(DOUBLE | {"name": "right"}, DOUBLE | wrong), odd)
    own, env = f"--tool=iree-compile={odd}/iree-compile", {"TMPDIR": str(odd)}
    run = project.farm("run", suite, own, "--no-cache", "--out", odd / "out", env=env)
    run.folder = odd / "out"
    assert (run["right"]["status"], run["wrong"]["status"]) == ("pass", "mismatch")
    assert project.call(run.folder / run["wrong"]["dir"] / "repro.sh", env=env).code == 1
