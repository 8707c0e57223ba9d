"""Making a failure smaller."""

import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from farm.suite.loader import load
from farm.workflows.triage.shrinking import shrink_list, shrink_pipeline
from harness import COPY, ROOT, require
from shipped_cases import shipped


def reduced(project, run):
    """The reduced case, having seen that it fails as the original did."""
    done = project.farm("reduce", run.folder / run.only["dir"], "--out", "small")
    assert done.code == 0, done.text
    again = project.run("small/suite.yaml").only
    assert [again[key] for key in ("status", "stage", "signature")] == [
        run.only[key] for key in ("status", "stage", "signature")
    ]
    return YAML(typ="safe").load(project.path / "small/suite.yaml")["cases"][0]


@given(st.sets(st.integers(0, 30)))
@pytest.mark.quick
def test_shrinking_keeps_just_what_is_needed(needed):
    assert shrink_list(range(31), lambda kept: needed <= set(kept)) == sorted(needed)


@pytest.mark.quick
def test_a_pipeline_shrinks_to_its_one_pattern():
    pipeline = "any(inline,generate{flags= patterns=a<16>;b<1>(1);guilty;c(0) radix=10},apply,cse)"
    small = shrink_pipeline(pipeline, lambda text: "guilty" in text and "apply" in text)
    assert small == "any(generate{patterns=guilty},apply)"


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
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
