"""The release, the helper or the library that was named is the one that runs."""

import json
import sys

import pytest

from farm.suite.loader import load_suite
from farm.support.exits import Mistake
from harness import wheel
from made_suites import adding

OFFLINE = {"UV_OFFLINE": "1", "UV_NO_CONFIG": "1"}


def install(project, text, name="helper", folder="site"):
    project.write(f"{folder}/{name}.py", text)
    project.write(f"{folder}/{name}-1.0.dist-info/METADATA", f"Name: {name}\nVersion: 1.0\n")
    return {"PYTHONPATH": str(project.path / folder), "PYTHONDONTWRITEBYTECODE": "1"}


@pytest.mark.slow
def test_a_release_by_path_or_url_runs_as_it_is_now(project):
    project.suite(adding("c", "helper.N", "import helper"))
    env = install(project, "N = 5") | OFFLINE
    path = wheel(project.path / "dist", "N = 1")
    project.write("settings/mine.yaml", f"toolchains: {{t: {{with: [../dist/{path.name}]}}}}")
    spellings = [
        ("--with", f"helper @ {path.as_uri()}"),
        ("--with", f"helper @ dist/{path.name}"),
        ("--config", "settings/mine.yaml", "--toolchain", "t"),
    ]
    runs = [project.run(*flags, env=env) for flags in spellings]
    assert [run.code for run in runs] == [0, 0, 0]
    refused = project.farm("bench", "--against", runs[0].folder, env=env)
    assert refused.code == 2
    wheel(project.path / "dist", "N = 2")
    assert project.run(*spellings[0], env=env).only["status"] == "mismatch"
    assert "the library `helper`" in project.farm("run", "--resume", runs[0].folder, env=env).err


def test_a_release_that_could_be_left_out_is_refused(project):
    project.suite(adding("c", 1))
    assert "a marker" in project.run("--with", "six==1.16.0; python_version < '3'").err


@pytest.mark.parametrize(
    ("code", "found"),
    [
        ("import math; import a", {"a.py"}),
        ("if True: from a import x", {"a.py"}),
        ("import math, \\\n  a as z", {"a.py"}),
        ("import importlib\nimportlib.import_module('a')", {"a.py"}),
        ("from loose import used", {"loose/used.py", "loose/near.py"}),
        ("import loose.near", {"loose/near.py"}),
        ("import whole", {"whole/__init__.py", "whole/native.so", "a.py"}),
        ("'''\nimport a\n'''", set()),
        ("__import__(input())", {"a.py", "whole/__init__.py", "whole/native.so"}),
    ],
)
@pytest.mark.quick
def test_the_helpers_that_a_program_imports_travel_with_it(project, code, found):
    files = {"a.py": "", "loose/used.py": "from . import near", "loose/near.py": ""}
    files |= {"loose/idle.py": "", "whole/__init__.py": "import a", "whole/native.so": ""}
    for name, text in files.items():
        project.write(f"suites/{name}", text)
    (case,) = load_suite(project.suite(adding("c", 1, code)))
    assert case.attachments.keys() == found


@pytest.mark.quick
def test_two_helpers_of_one_name_are_refused(project):
    for folder in ("model", "truth"):
        project.write(f"suites/{folder}/main.py", "import utils")
        project.write(f"suites/{folder}/utils.py", "")
    project.write("suites/reference.py", "")
    clashing = {"file": "model/main.py", "reference": {"file": "truth/main.py"}}
    suite = project.suite(
        {"name": "a", "frontend": "jax", **clashing},
        {"name": "b", "frontend": "jax", "source": "import reference"},
    )
    with pytest.raises(Mistake) as mistakes:
        load_suite(suite)
    first, second = mistakes.value.args
    assert "would both be `utils.py`" in first and "whose name the farm uses" in second


def test_a_helper_never_loses_to_a_module_that_is_loaded_already(project):
    project.write("suites/socket.py", "AF_UNSPEC = 5")
    project.suite(adding("c", "1 + socket.AF_UNSPEC", "import socket"))
    result = project.run().only
    assert result["status"] == "broken" and "the helper `socket`" in result["message"]


def test_a_process_that_serves_several_cases_gives_each_its_own_helpers(project):
    for amount in (1, 2):
        project.write(f"{amount}/program.py", "from amounts import A\nfrom loose.inner import B")
        project.write(f"{amount}/amounts.py", f"A = {amount}")
        project.write(f"{amount}/loose/inner.py", f"B = {amount}")
    script = """from farm_runners.calls.programs import load
for case in "12": print((module := load(f"{case}/program.py", 0)).A, module.B)"""
    assert project.call(sys.executable, "-c", script).out == "1 1\n2 2\n"


def test_runs_are_not_joined_across_an_edit_of_a_library_or_of_what_that_imports(project):
    env = install(project, "N = 1") | {"PYTHONPATH": "site:lib"}
    project.write("lib/outer.py", "from helper import N")
    project.suite(*(adding(name, "outer.N", "import outer") for name in "ab"))
    first = project.run("-k", "::a@", env=env)
    assert project.farm("run", "--resume", first.folder, env=env).code == 0
    install(project, "N = 1  # edited")
    second = project.run("-k", "::b@", env=env)
    resumed = project.farm("run", "--resume", first.folder, env=env)
    merged = project.farm("merge", first.folder, second.folder, "--out", "merged")
    assert all("the library `helper`" in refused.err for refused in (resumed, merged))


def test_a_worker_with_another_copy_of_a_library_is_refused(project, cluster):
    project.suite(adding("c", "helper.N", "import helper"))
    cluster.add_workers(install(project, "N = 1", folder="theirs"))
    run = project.run("--scheduler", cluster.address, env=install(project, "N = 2"))
    assert run.code == 3 and "a difference in the library `helper`" in run.err


def test_bench_moves_every_package_that_the_other_run_had(project):
    project.suite(adding("c", 1))
    stored = project.run().folder / "run.json"
    info = json.loads(stored.read_text())
    stored.write_text(json.dumps(info | {"versions": info["versions"] | {"onnxruntime": "0.0.1"}}))
    done = project.farm("bench", "--against", stored.parent, env=OFFLINE)
    assert done.code == 2 and "cannot install onnxruntime==0.0.1" in done.err
