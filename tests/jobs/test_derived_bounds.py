"""Derived bounds in whole runs: settings, baselines, and the tools that judge as a run does."""

import pytest

from harness import COPY, DOUBLE, ROOT

SCALED = {
    "name": "scaled",
    "frontend": "jax",
    "source": "def main(x): return (x + x * x) * 1.5",
    "inputs": ["64xf32=normal"],
    "targets": ["xla-cpu"],
}
TANH = SCALED | {"name": "tanh", "source": "import jax\nmain = jax.numpy.tanh"}
HALF_SUM = """func.func @main(%x: tensor<256x4096xbf16>) -> tensor<256xbf16> {
  %zero = stablehlo.constant dense<0.0> : tensor<bf16>
  %y = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [1]
    : (tensor<256x4096xbf16>, tensor<bf16>) -> tensor<256xbf16>
  return %y : tensor<256xbf16>
}
"""
IN_F32 = """func.func @main(%x: tensor<256x4096xbf16>) -> tensor<256xbf16> {
  %wide = stablehlo.convert %x : (tensor<256x4096xbf16>) -> tensor<256x4096xf32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %y = stablehlo.reduce(%wide init: %zero) applies stablehlo.add across dimensions = [1]
    : (tensor<256x4096xf32>, tensor<f32>) -> tensor<256xf32>
  %narrow = stablehlo.convert %y : (tensor<256xf32>) -> tensor<256xbf16>
  return %narrow : tensor<256xbf16>
}
"""


@pytest.fixture(scope="module")
def run(module_project):
    project = module_project
    project.tool("off-opt", 'sed s/1.500000e+00/1.500009e+00/ "$1" > "$3"')
    hanging = "import time\ndef main(x): time.sleep(99)"
    project.suite(
        SCALED,
        SCALED | {"name": "planted", "passes": [{"tool": "off-opt"}]},
        TANH | {"targets": ["xla-cpu", "strict"]},
        SCALED
        | {"name": "hanging", "source": hanging, "timeout": 1}
        | {"reference": {"source": "def main(x): return x"}},
        SCALED
        | {"name": "bits", "inputs": ["4xui32=1 2 3 4"]}
        | {"source": "import jax\ndef main(k): return jax.lax.rng_bit_generator(k, (4,))"},
    )
    project.write("c.yaml", "targets: {strict: {like: xla-cpu, accuracy: {tanh: {ulp: 0.5}}}}")
    return project.run("--config", "c.yaml")


def test_a_result_says_what_it_was_held_to(run):
    right, wrong = run["scaled"], run["planted"]
    assert (right["status"], right["reference"], right["bound"]) == ("pass", "evaluator", "derived")
    assert 0 < right["margin"] < 1 < wrong["margin"] and 0 < right["bound_width"] < 1e-5
    assert "true value" in wrong["message"] and "ulps" in wrong["message"]
    assert f"margin {right['margin']:.2g} of a derived bound" in run.out


def test_a_variant_has_its_own_accuracy(run):
    assert (run["tanh@xla-cpu"]["status"], run["tanh@strict"]["status"]) == ("pass", "mismatch")


def test_a_program_that_hangs_is_blamed_as_it_would_be_with_no_bound(run):
    assert (run["hanging"]["status"], run["hanging"]["stage"]) == ("timeout", "import")


def test_a_fallback_is_named(run):
    assert (run["bits"]["status"], run["bits"]["fallbacks"]) == (
        "pass",
        ["stablehlo.rng_bit_generator"],
    )
    assert "1 job had a reference that fell back" in run.out


@pytest.mark.slow
def test_triage_judges_as_the_run_does(module_project, run):
    folder = run.folder / run["planted"]["dir"]
    assert module_project.call(folder / "repro.sh").code == 1
    for tool in ("reduce", "locate"):
        done = module_project.farm(tool, folder, "--out", tool)
        assert done.code == 0, done.text
        small = module_project.run(f"{tool}/suite.yaml").only
        assert (small["status"], small["bound"]) == ("mismatch", "derived")
    assert "stablehlo.multiply" in done.out


def test_a_bundle_carries_its_bounds_and_the_old_table_can_be_kept(module_project, run):
    chosen = ["--config", "c.yaml", "-k", "planted"]
    assert module_project.farm("pack", *chosen, "-o", "b.farm").code == 0
    assert module_project.run("b.farm").only["margin"] == run["planted"]["margin"]
    module_project.write(
        "t.yaml", f"extends: {ROOT}/configs/table.yaml\ntargets: {{strict: {{like: xla-cpu}}}}"
    )
    kept = module_project.run("--config", "t.yaml", "-k", "planted").only
    assert (kept["status"], kept["bound"]) == ("pass", "written")


def test_integers_need_bounds_only_if_floats_lie_between(project):
    truncated = """func.func @main(%x: tensor<3xi32>) -> tensor<3xi32> {
      %wide = stablehlo.convert %x : (tensor<3xi32>) -> tensor<3xf32>
      %root = stablehlo.sqrt %wide : tensor<3xf32>
      %y = stablehlo.convert %root : (tensor<3xf32>) -> tensor<3xi32>
      return %y : tensor<3xi32>
    }"""
    roots = {"source": truncated, "inputs": ["3xi32=2 9 10"], "reference": "evaluator"}
    project.suite(DOUBLE | {"name": "integers"}, DOUBLE | roots | {"name": "roots"})
    run = project.run()
    assert (run.code, run["integers"]["unjudged"], run["roots"]["unjudged"]) == (0, 0, 1)
    again = project.run()
    assert "reference-bounds" in again["roots"]["cached"]
    assert "reference-bounds" not in again["integers"]["cached"]


@pytest.mark.slow
def test_a_dropped_accumulator_fails_against_a_baseline(project):
    wide = project.write("suites/wide.mlir", IN_F32)
    tool = project.tool("sum-opt", f'cp {wide} "$3"')
    case = {"name": "a", "frontend": "stablehlo", "source": HALF_SUM, "targets": ["iree-cpu"]}
    project.suite(case | {"inputs": ["256x4096xbf16=normal"], "passes": [{"tool": "sum-opt"}]})
    before = project.run()
    project.tool("sum-opt", COPY)
    assert before.code == project.run().code == 0
    lost = project.run("--baseline", before.folder)
    assert (lost.code, lost.only["signature"]) == (1, "output 0: lost precision")
    assert "--baseline" in lost.only["rerun"]
    assert project.run("--baseline", lost.folder).only["verdict"] == "known"

    folder = lost.folder / lost.only["dir"]
    assert project.call(folder / "repro.sh").code == 1
    assert "lost precision" in project.farm("reduce", folder, "--out", "small").err
    project.farm("accept", lost.folder)
    assert project.run("--baseline", before.folder).code == project.run().code == 0
    project.tool(tool.name, f'cp {wide} "$3"')
    assert project.call(folder / "repro.sh").code == 0


@pytest.mark.quick
@pytest.mark.parametrize(
    ("config", "words"),
    [
        ("accuracy: {tanhf: {ulp: 8}}", "did you mean `tanh`"),
        ("accuracy: {tanh: {}}", "needs `ulp`, `abs` or both"),
        ("accuracy: {tanh: {ulp: -1}}", "accuracy.tanh.ulp"),
    ],
)
def test_a_wrong_accuracy_is_a_mistake(project, config, words):
    project.suite(SCALED)
    project.write("c.yaml", config)
    done = project.farm("check", "--config", "c.yaml")
    assert done.code == 2 and words in done.err
