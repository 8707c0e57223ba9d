"""Compiling on one host, and running on another."""

import json
import shutil
import zipfile

import pytest

from harness import DOUBLE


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
