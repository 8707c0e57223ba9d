"""Imports and references are cached by what they read, and never served stale."""

import json
import random
import zipfile

import pytest

from made_suites import adding

CACHE = ("--cache-dir", "cache")


def statuses(run):
    return {result["case"]: result["status"] for result in run.results.values()}


@pytest.mark.parametrize("frontend", ["jax", "torch"])
@pytest.mark.slow
def test_a_frameworks_steps_are_cached_and_its_template_is_not_started(project, frontend):
    case = {"name": "c", "frontend": frontend, "source": "def main(x): return (x @ x).sum(0)"}
    project.suite(case | {"inputs": ["3x3xf32=random"], "targets": ["iree-cpu"]})
    project.write(
        "spy/sitecustomize.py",
        f"import sys; print(*sys.orig_argv, file=open('{project.path}/started', 'a'))",
    )
    spying = {"PYTHONPATH": str(project.path / "spy")}
    assert project.run(*CACHE, env=spying).only["uncached"] == {}
    assert "frontends" in (project.path / "started").read_text()
    (project.path / "started").unlink()
    warm = project.run(*CACHE, env=spying).only
    assert [step["stage"] for step in warm["steps"] if step["name"] not in warm["cached"]] == [
        "execute",
        "compare",
    ]
    assert "frontends" not in (project.path / "started").read_text()
    assert "reference" not in project.run(*CACHE, "--seed", "1", env=spying).only["cached"]


def test_a_step_that_is_the_first_to_load_scipy_is_cached(project):
    case = {"name": "c", "frontend": "jax", "source": "import jax\nmain = jax.lax.erf"}
    project.suite(case | {"inputs": ["3xf32=random"], "targets": ["xla-cpu"]})
    assert project.run(*CACHE).only["uncached"] == {}


def test_what_cannot_be_known_is_not_cached_and_is_named(project):
    far = project.write("elsewhere/far.py", "N = 1")
    reasons = {
        "starts a process": ("int(subprocess.getoutput('echo 1'))", "import subprocess"),
        "uses the network": ("bool(socket.socket())", "import socket"),
        "may read the clock": ("bool(now())", "from time import time as now"),
        "uses unseeded randomness": ("np.random.default_rng().integers(1, 2)", ""),
        "may use unseeded randomness": ("1", "import random; random.seed()"),
        "may open files in native code": ("1", "import ctypes"),
        "whose native code may open files": ("1", "import xxhash"),
        "reads all the environment": ("bool(dict(os.environ))", "import os"),
        "reads /dev/urandom": ("len(open('/dev/urandom', 'rb').read(1))", ""),
        "it writes": (f"open('{project.path}/log', 'a').write('x')", ""),
        "it reads": (f"int(open('{project.write('one.txt', '1')}').read())", ""),
        "it looks at": (f"bool(os.path.getmtime('{far}'))", "import os"),
        "far.py": (f"len([*Path('{far.parent}').glob('far.py')])", "from pathlib import Path"),
        "by os.times": ("bool(getattr(os, 'times')())", "import os"),
        "what to import as it runs": ("bool(__import__('ti' + 'me').time())", ""),
        "not on Python's path": ("far.N", f"import sys; sys.path += ['{far.parent}']; import far"),
    }
    project.suite(*(adding(why, *code) for why, code in reasons.items()))
    project.run(*CACHE)
    run = project.run(*CACHE)
    for result in run.results.values():
        assert result["status"] == "pass" and "reference" not in result["cached"]
        assert result["case"] in result["uncached"]["reference"]
    assert "For 16 jobs, an import or a reference cannot be cached" in run.out


@pytest.mark.slow
def test_a_deterministic_case_is_cached_until_a_module_or_a_variable_changes(project):
    outside = project.write("outside.txt", "1")
    project.write("lib/library.py", "import os, time\nN = int(bool(dict(os.environ)))")
    amount = f"library.N * int(os.getenv('AMOUNT')) * int(open('{outside}').read())"
    case = adding("c", amount, "import library, os")
    project.suite(case | {"deterministic": True})

    def run(**variables):
        env = {"PYTHONPATH": "lib", "PYTHONDONTWRITEBYTECODE": "1", "AMOUNT": "1", "SHLVL": "1"}
        result = project.run(*CACHE, env=env | variables).only
        return result["status"], "reference" in result["cached"]

    assert [run(), run(SHLVL="2")] == [("pass", False), ("pass", True)]
    assert [run(AMOUNT="2"), run()] == [("mismatch", False), ("pass", False)]
    project.write("lib/library.py", "import time\nN = 2")
    assert run() == ("mismatch", False)
    project.suite(case)
    assert run() == ("mismatch", False)


@pytest.mark.slow
def test_after_random_edits_a_cached_run_agrees_with_an_uncached_one(project):
    home, env = project.path, {"PYTHONPATH": str(project.path / "lib")}

    def toggle(name):
        return lambda n: project.write(name, "") if n == 1 else (home / name).unlink(True)

    edits = {
        "module": lambda n: project.write("suites/beside.py", f"N = {n}"),
        "library": lambda n: project.write("lib/library.py", f"N = {n}"),
        "data": lambda n: project.write("suites/data.txt", str(n)),
        "outside": lambda n: project.write("outside.txt", str(n)),
        "variable": lambda n: env.update(AMOUNT=str(n)),
        "exists": toggle("flag"),
        "listing": toggle("folder/file"),
    }
    (home / "folder").mkdir()
    env["PYTHONDONTWRITEBYTECODE"] = "1"  # Python itself misses an edit within one second
    beside = "int(open(__file__.replace('reference.py', 'data.txt')).read())"
    project.suite(
        adding("module", "beside.N", "import beside"),
        adding("library", "library.N", "import library"),
        adding("data", beside) | {"files": ["data.txt"]},
        adding("outside", f"int(open('{home}/outside.txt').read())"),
        adding("variable", "int(os.getenv('AMOUNT'))", "import os"),
        adding("exists", f"os.path.exists('{home}/flag')", "import os"),
        adding("listing", f"len(os.listdir('{home}/folder'))", "import os"),
    )
    draw, amounts, hits = random.Random(14), dict.fromkeys(edits, 1), 0
    for name in edits:
        edits[name](1)
    for _ in range(7):
        cached = project.run(*CACHE, env=env)
        right = {name: "pass" if n == 1 else "mismatch" for name, n in amounts.items()}
        assert statuses(cached) == statuses(project.run("--no-cache", env=env)) == right
        hits += sum("reference" in result["cached"] for result in cached.results.values())
        for name in draw.sample(sorted(edits), 3):
            amounts[name] = 3 - amounts[name]
            edits[name](amounts[name])
    assert hits >= 10


def test_a_module_is_looked_up_again_by_its_name(project):
    """Each edit leaves the files that the last run read as they were."""
    for name, amount in (("one", 1), ("other", 2)):
        project.write(f"{name}/library.py", f"N = {amount}")
        project.write(f"{name}/nested/__init__.py", "from nested.amounts import N")
        project.write(f"{name}/nested/amounts.py", "N = 1")
    (link := project.path / "current").symlink_to("one")
    optional = "try: from nested.faster import N\nexcept ImportError: N = 1"
    project.suite(
        adding("checkout", "library.N", "import library"),
        adding("submodule", "N", optional),
        adding("times", "times + len(time.shape)", "import numpy; times, time = 0, numpy.ones(2)"),
    )

    def run():
        done = project.run(*CACHE, env={"PYTHONPATH": "current", "PYTHONDONTWRITEBYTECODE": "1"})
        return {r["case"]: (r["status"], "reference" in r["cached"]) for r in done.results.values()}

    run()
    assert set(run().values()) == {("pass", True)}
    link.unlink()
    link.symlink_to("other")
    project.write("other/nested/faster.py", "N = 2")
    assert run() == {
        "checkout": ("mismatch", False),
        "submodule": ("mismatch", False),
        "times": ("pass", True),
    }


def test_an_audit_takes_nothing_from_the_cache_and_reports_an_entry_that_differs(project):
    project.suite(adding("c", 1))
    project.run(*CACHE)
    (entry,) = project.path.glob("cache/steps/*-*.zip")
    with zipfile.ZipFile(entry) as archive:
        files, seal = {name: archive.read(name) for name in archive.namelist()}, archive.comment
    files["expected/0.npy"] = files["expected/0.npy"][:-1] + b"\1"
    with zipfile.ZipFile(entry, "w") as archive:
        archive.comment = seal
        for name, content in files.items():
            archive.writestr(name, content)
    assert project.run(*CACHE).only["status"] == "mismatch"
    project.write("night.yaml", json.dumps({"extends": "nightly", "require": []}))
    night = project.run(*CACHE, "--config", "night.yaml")
    assert (night.only["status"], night.only["cached"]) == ("pass", [])
    assert night.only["stale"] == ["reference"] and "differs from what was computed" in night.out
    assert project.run(*CACHE).only["status"] == "pass"
