"""What is done with a failure: its folder, its reproducer, and making it smaller."""

import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from farm.suite.loader import load
from farm.workflows.triage.shrinking import shrink_list, shrink_pipeline
from farm.workflows.triage.sweep import Point, show_timelines
from support import COPY, DOUBLE, ROOT, require

ABORTS = "echo 'LLVM ERROR: {}' >&2; kill -ABRT $$"


def shipped(suite, name):
    cases = YAML(typ="safe").load(ROOT / f"suites/{suite}.yaml")["cases"]
    return next(case for case in cases if case["name"] == name)


def moved(project, run, part):
    return shutil.move(run.folder / run[part]["dir"], project.path / f"sent {part}")


def reduced(project, run):
    """The reduced case, having seen that it fails as the original did."""
    done = project.farm("reduce", run.folder / run.only["dir"], "--out", "small")
    assert done.code == 0, done.text
    again = project.run("small/suite.yaml").only
    assert [again[key] for key in ("status", "stage", "signature")] == [
        run.only[key] for key in ("status", "stage", "signature")
    ]
    return YAML(typ="safe").load(project.path / "small/suite.yaml")["cases"][0]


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


@given(st.sets(st.integers(0, 30)))
def test_shrinking_keeps_just_what_is_needed(needed):
    assert shrink_list(range(31), lambda kept: needed <= set(kept)) == sorted(needed)


def test_a_pipeline_shrinks_to_its_one_pattern():
    pipeline = "any(inline,generate{flags= patterns=a<16>;b<1>(1);guilty;c(0) radix=10},apply,cse)"
    small = shrink_pipeline(pipeline, lambda text: "guilty" in text and "apply" in text)
    assert small == "any(generate{patterns=guilty},apply)"


def test_idle_passes_are_reduced_away(project):
    require(shutil.which("mlir-opt-16"), "Debian's mlir-16-tools")
    proof = ROOT / "proofs/affine_lowering_as_reported.yaml"
    idle = ["--symbol-dce", "--strip-debuginfo", "--topological-sort"]
    (case,) = [c for c in load([proof]) if c.passes[-1].tool == "mlir-opt-16"][:1]
    passes = [step.model_dump(exclude_defaults=True) for step in case.passes]
    passes[-1]["args"] = [idle[0], *passes[-1]["args"][:2], *idle[1:], *passes[-1]["args"][2:]]
    keys = {"frontend": "mlir", "targets": ["iree-cpu"], "expect": "compile-only"}
    project.suite(
        keys | {"name": "c", "source": case.source, "entry": case.entry, "passes": passes}
    )
    run = project.run()
    assert run.only["signal"] == "SIGSEGV"
    left = [arg for step in reduced(project, run)["passes"] for arg in step.get("args", [])]
    assert left and not set(left) & set(idle)


def test_unrelated_operations_are_reduced_away(project):
    case = shipped("live_faults", "while_drops_a_carry")
    one = "tensor<1xi32>"

    def chain(name, first, count):
        sources = [first, *(f"%{name}{n}" for n in range(count))]
        return "".join(
            f"  %{name}{n} = arith.addi {sources[n]}, %probe : {one}\n" for n in range(count)
        )

    padded = (
        case["source"]
        .replace(f"-> {one} {{\n  %i0", f"-> ({one}, {one}) {{\n{chain('dead', '%start', 20)}  %i0")
        .replace(
            f"  return %r : {one}",
            f"{chain('side', '%probe', 15)}{chain('tail', '%r', 15)}"
            f"  return %tail14, %side14 : {one}, {one}",
        )
    )
    assert len(padded.splitlines()) == len(case["source"].splitlines()) + 50
    project.suite(case | {"source": padded, "flags": {"iree": ["--iree-opt-const-eval=false"]}})
    small = reduced(project, project.run())
    assert len(small["source"].splitlines()) <= len(case["source"].splitlines())
    assert "flags" not in small


def test_a_wrong_result_is_reduced_only_while_it_is_still_wrong(project):
    tool = project.tool("my-opt", 'sed s/stablehlo.subtract/stablehlo.add/ "$1" > "$3"')
    inputs = ["4xi32=random", "4xi32=random"]
    project.suite(
        {
            "name": "c",
            "frontend": "jax",
            "source": "def main(x, y): return abs(x * x - y) * y",
            "inputs": inputs,
            "targets": ["iree-cpu"],
            "passes": [{"tool": "my-opt"}],
        }
    )
    small = reduced(project, project.run("--tool", f"my-opt={tool}"))
    assert small["frontend"] == "stablehlo" and small["source"].count("stablehlo.") == 1
    project.tool("my-opt", COPY)
    assert project.run("small/suite.yaml").only["status"] == "pass"


@pytest.mark.parametrize("folder", ["suites", "missing"])
def test_reduce_takes_a_failures_folder(project, folder):
    assert project.farm("reduce", folder, "--out", "small").code == 2


def test_a_timeline_shows_a_fault_that_comes_and_goes(capsys):
    statuses = {"1": "pass", "2": "crash", "3": "skipped", "4": "crash", "5": "pass", "6": "crash"}
    show_timelines(
        [Point(version, "job", status, None, None) for version, status in statuses.items()]
    )
    marks = [line.strip() for line in capsys.readouterr().out.splitlines() if "first" in line]
    assert marks == ["first bad: 2", "first good: 5", "first bad: 6"]
