"""A failure's folder, and its reproducer."""

import json
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from harness import COPY, DOUBLE, FARM
from shipped_cases import shipped

ABORTS = "echo 'LLVM ERROR: {}' >&2; kill -ABRT $$"


def moved(project, run, part):
    return shutil.move(run.folder / run[part]["dir"], project.path / f"sent {part}")


def test_a_crashs_reproducer_serves_git_bisect(project):
    project.tool("my-opt", ABORTS.format("boom"))
    hostile = "it's $(touch pwned) `touch pwned`"
    project.suite(DOUBLE | {"name": hostile, "passes": [{"tool": "my-opt", "args": [hostile]}]})
    run = project.run()
    repro = moved(project, run, "touch") / "repro.sh"
    assert project.call(repro).code == 1
    for body, code in [(COPY, 0), (ABORTS.format("another"), 125), ("exit 1", 125)]:
        project.tool("build", body)
        assert project.call(repro, env={"MY_OPT": "suites/build"}).code == code
    assert project.call(repro, env={"MY_OPT": "/no/such/build"}).code == 125
    assert project.call(repro, env={"PYTHON": "false"}).code == 125

    rerun = project.call("sh", "-c", f"{sys.executable} -m {run.only['rerun']}")
    assert rerun.code == 1 and "LLVM ERROR: boom" in rerun.out
    assert not list(project.path.rglob("pwned"))


@pytest.mark.slow
def test_a_wrong_results_reproducer_needs_no_farm(project):
    project.tool("my-opt", 'sed s/stablehlo.add/stablehlo.multiply/ "$1" > "$3"')
    project.suite(
        DOUBLE | {"name": "c", "passes": [{"tool": "my-opt"}], "targets": ["iree-cpu", "xla-cpu"]}
    )
    run = project.run()
    # The same packages, without the .pth files through which the farm is installed.
    site = next(entry for entry in sys.path if entry.endswith("site-packages"))
    python = project.tool("python", f'PYTHONPATH={site} exec {sys.executable} -S "$@"')
    assert project.call(python, "-c", "import farm_runners").code == 1
    fixed = project.tool("fixed", COPY)
    for target in ("iree-cpu", "xla-cpu"):
        folder = moved(project, run, target)
        lasting = project.call(folder / "repro.sh", env={"PYTHON": python})
        assert lasting.code == 1 and "first at [0]: 1, expected 2" in lasting.out
        assert project.call(folder / "repro.sh", env={"PYTHON": python, "MY_OPT": fixed}).code == 0
        assert "stablehlo.multiply" in (folder / "report.md").read_text()


def test_a_hangs_reproducer_ends(project):
    project.tool("my-opt", "exec sleep 600")
    project.suite(DOUBLE | {"name": "c", "passes": [{"tool": "my-opt"}], "timeout": 0.5})
    assert project.call(moved(project, project.run(), "c") / "repro.sh").code == 1
    assert project.processes() == []


def test_the_folder_names_the_pass_and_holds_the_ir_before_it(project):
    source = """func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
      %dead = arith.addf %x, %x : tensor<3xf32>
      %y = stablehlo.negate %x : tensor<3xf32>
      return %y : tensor<3xf32>
    }"""
    base = {"frontend": "mlir", "source": source, "targets": ["iree-cpu"], "expect": "compile-only"}
    project.suite(
        base
        | {
            "name": "built_in",
            "passes": [{"tool": "mlir", "pipeline": "cse,one-shot-bufferize,cse"}],
        },
        base
        | {
            "name": "executable",
            "passes": [{"tool": "iree-opt", "args": ["--cse", "--one-shot-bufferize", "--cse"]}],
        },
        shipped("live_faults", "while_drops_a_carry"),
    )
    run = project.run()
    for part, name in {
        "built_in": "OneShotBufferize",
        "executable": "OneShotBufferize",
        "carry": "RefineUsage",
    }.items():
        folder = run.folder / run[part]["dir"]
        assert name in next(folder.rglob("*.pass.txt")).read_text()
        assert name in run[part]["message"]
        before = next(folder.rglob("*.before-pass.mlir"))
        assert "@main" in before.read_text() and "arith.addf" not in before.read_text()
        assert project.call(Path(sys.executable).with_name("iree-opt"), before).code == 0


def test_odd_names_and_values_stay_in_their_places(project):
    wrong = {"name": "c", "env": {"NOTE": "a\nb"}, "reference": {"outputs": ["3xi32=0"]}}
    project.write("-x.yaml", json.dumps({"cases": [DOUBLE | wrong]}))
    run = project.run("./-x.yaml")
    again = project.call("sh", "-c", run.only["rerun"].replace("farm", FARM, 1))
    assert again.code == 1 and "1 mismatch" in again.out
    report = (run.folder / run.only["dir"] / "report.md").read_text()
    commands = report.partition("```sh\n")[2].partition("```")[0]
    assert shlex.split(commands, comments=True)[:3] == ["env", "NOTE=a\nb", "iree-compile"]
    assert "b" not in shlex.split(commands, comments=True)
