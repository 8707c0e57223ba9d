"""Metrics, the budgets that gate on them, and what a run shows of their moves."""

import pytest

from farm.suite.loader import load_suite
from farm.support.exits import Mistake
from harness import DOUBLE

FUSED = "import jax.numpy as jnp\ndef main(x): return jnp.tanh(x) * 2"
PARTED = "from jax import lax\ndef main(x): return lax.optimization_barrier(lax.tanh(x)) * 2"
CASE = {"name": "c", "frontend": "jax", "source": FUSED, "inputs": ["64xf32=random"]}
TARGETS = ["xla-cpu", "iree-cpu", "iree-cuda"]


@pytest.mark.slow
def test_they_are_the_same_from_the_cache_and_from_a_bundle(project):
    project.suite(CASE | {"targets": TARGETS})
    cold, warm = (project.run("--cache-dir", "cache") for _ in range(2))
    project.farm("pack", "-o", "s.farm", "--cache-dir", "cache")
    packed = project.run("s.farm", "--cache-dir", "cache")
    for target in TARGETS:
        metrics = cold[target]["metrics"]
        assert metrics == warm[target]["metrics"] == packed[target]["metrics"]
        assert metrics["dispatches"] == 1 and metrics["compile_peak_bytes"] > 10e6
        assert metrics["module_bytes"] > 100 and metrics["compile_seconds"] > 0
    assert cold["iree-cuda"]["metrics"]["registers"] > 0
    assert cold["iree-cuda"]["metrics"]["spill_bytes"] == 0


def test_a_budget_is_a_mismatch_that_can_be_reproduced(project):
    parted = CASE | {"source": PARTED, "targets": ["iree-cpu"], "budgets": {"dispatches": 1}}
    project.suite(
        CASE
        | {"name": "within", "targets": TARGETS, "budgets": {"dispatches": 1, "registers": 99}},
        parted | {"name": "parted"},
        parted | {"name": "wrong", "reference": {"outputs": ["64xf32=9"]}},
        DOUBLE | {"name": "slow", "budgets": {"compile_seconds": 1e-4, "module_bytes": "1MiB"}},
    )
    run = project.run()
    within = [(r["status"], r["stage"]) for r in run.results.values() if r["case"] == "within"]
    assert within == [("pass", "compare"), ("pass", "compare"), ("compiled", "compile")]
    assert run["wrong"]["signature"] == "output 0: wrong value"
    for name, metric in (("parted", "dispatches"), ("slow", "compile_seconds")):
        result = run[name]
        assert (result["status"], result["stage"]) == ("mismatch", "compile")
        assert result["signature"] == f"over the budget for {metric}"
        assert project.call("sh", run.folder / result["dir"] / "repro.sh").code == 1


def test_a_command_gives_metrics_of_its_own(project):
    project.tool("cc", """echo '{"cycles": 70}' > "$(dirname "$2")/metrics.json"; cp "$1" "$2" """)
    target = "{accepts: stablehlo, compile: [suites/cc, '{program}', '{module}']}"
    project.write("farm.yaml", f"targets: {{npu: {target}}}")
    case = DOUBLE | {"targets": ["npu"]}
    project.suite(
        case | {"name": "over", "budgets": {"cycles": 69}},
        case | {"name": "unmeasured", "budgets": {"joules": 1}},
    )
    run = project.run("--config", "farm.yaml")
    assert (run["over"]["status"], run["over"]["metrics"]["cycles"]) == ("mismatch", 70)
    assert run["unmeasured"]["status"] == "broken"


@pytest.mark.parametrize(
    ("budgets", "words"),
    [
        ({"dispatchs": 1}, "did you mean `dispatches`"),
        ({"registers": 1}, "no target of the case measures it"),
        ({"dispatches": -1}, "not negative"),
        ({"dispatches": "few"}, "not negative"),
    ],
)
@pytest.mark.quick
def test_a_budget_that_could_not_fail_is_a_mistake(project, budgets, words):
    with pytest.raises(Mistake, match=words):
        load_suite(project.suite(DOUBLE | {"name": "c", "budgets": budgets}))


def test_what_moved_is_told_worst_first(project):
    for day, source in (("monday", FUSED), ("tuesday", PARTED)):
        project.suite(CASE | {"source": source, "targets": ["iree-cpu"]}, DOUBLE | {"name": "same"})
        baseline = ["--baseline", "results/monday"] * (day == "tuesday")
        run = project.farm("run", "--out", f"results/{day}", *baseline)
    diff = project.farm("diff", "results/monday", "results/tuesday")
    files = [
        (project.path / "results/tuesday" / name).read_text()
        for name in ("summary.md", "report.html")
    ]
    for text in (run.out, diff.out, *files):
        assert "1 of 2 modules byte for byte the same" in text
        assert 0 < text.find("dispatches 1 -> 2 (+100.0%)") < text.find("module_bytes ")
    assert diff.code == 0
    assert "dispatches         ▅█  1 -> 2" in project.farm("history", "s::c@").out
