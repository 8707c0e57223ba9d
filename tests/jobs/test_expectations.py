"""An entry or a baseline covers the failure that it was written for, and no other."""

import json
import sys

import pytest

from farm.suite.schema import Known
from harness import COPY, DOUBLE
from made_suites import aborting, ending_after, verdicts

OFFSET = """func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %c = stablehlo.constant dense<1.0> : tensor<2xf32>
  %y = stablehlo.add %x, %c : tensor<2xf32>
  return %y : tensor<2xf32>
}
"""


@pytest.mark.slow
def test_a_mismatch_is_covered_only_while_it_stays_near(project):
    def adding(constant, *flags):
        project.tool("my-opt", f'sed "s/<1.0>/<{constant}>/" "$1" > "$3"')
        return project.run(*flags)

    values = {"inputs": ["2xf32=1 2"], "reference": {"outputs": ["2xf32=2 3"]}}
    project.suite(DOUBLE | values | {"name": "c", "source": OFFSET, "passes": [{"tool": "my-opt"}]})
    first = adding(1.25)
    figures = {"elements": 2, "max_abs": 0.25, "nonfinite": 0}
    assert figures.items() <= first.only["difference"].items()
    project.farm("accept", first.folder, "--into", "known.yaml")
    for constant, code in [(1.5, 0), (1.75, 1), ("0x7FC00000", 1)]:
        run = adding(constant, "--known", "known.yaml")
        assert run.only["verdict"] == ("changed" if code else "known")
        assert project.run("--baseline", first.folder).code == code
        assert project.farm("diff", first.folder, run.folder).code == code

    without_figures = {key: value for key, value in first.only.items() if key != "difference"}
    project.write(first.folder / "results.jsonl", json.dumps(without_figures) + "\n")
    assert project.run("--baseline", first.folder).code == 0


# The compiler and runtime of a target whose results are written in the file `now.json`.
SCRIPTED = """
import json, os, pathlib, sys
import numpy
step, program, out = sys.argv[1:]
name = pathlib.Path(program).read_text()
now = json.loads(pathlib.Path(os.environ["TEST_PROJECT"], "now.json").read_text())[name]
if step == "compile":
    pathlib.Path(out).write_text(name)
    pathlib.Path(out).with_name("metrics.json").write_text(json.dumps(now.get("metrics", {})))
for at, values in enumerate(now.get("outputs", [[0] * 8]) if step == "run" else ()):
    numpy.save(f"{out}/{at}.npy", numpy.array(values, now.get("dtype", "int32")))
"""
ONE_WRONG, ALL_WRONG = [1] + [0] * 7, [1] * 8
# By case, a failure and then a larger one with the same signature.
GROWING = {
    "elements": ({"outputs": [ONE_WRONG]}, {"outputs": [ALL_WRONG]}),
    "second": ({"outputs": [ALL_WRONG, ONE_WRONG]}, {"outputs": [ALL_WRONG, ALL_WRONG]}),
    "shape": ({"outputs": [[0] * 7]}, {"outputs": [[0]]}),
    "dtype": ({"dtype": "int64"}, {"dtype": "float16"}),
    "count": ({"outputs": [[0]] * 2}, {"outputs": [[0]] * 3}),
    "budget": ({"metrics": {"cycles": 11}}, {"metrics": {"cycles": 20}}),
}


def test_every_size_of_a_failure_is_held_by_entries_baselines_and_diff(project):
    script = [sys.executable, str(project.write("scripted.py", SCRIPTED))]
    target = {
        "accepts": "mlir",
        "compile": [*script, "compile", "{program}", "{module}"],
        "run": [*script, "run", "{module}", "{outputs}"],
    }
    project.write("farm.yaml", json.dumps({"targets": {"own": target}}))
    keys = {
        "second": {"reference": {"outputs": ["8xi32=0"] * 2}},
        "budget": {"budgets": {"cycles": 10}},
    }
    project.suite(
        *({"name": name, "source": name} | keys.get(name, {}) for name in GROWING),
        ending_after({"tool": "my-opt", "absent": ["left"]}, name="pattern", reference=None),
        defaults={"frontend": "mlir", "targets": ["own"], "reference": {"outputs": ["8xi32=0"]}},
    )

    def run(size, *flags):
        project.write("now.json", json.dumps({name: f[size] for name, f in GROWING.items()}))
        project.tool("my-opt", f'echo kept left {"left " * size} > "$3"')
        return project.run("--config", "farm.yaml", "--no-cache", *flags)

    small = run(0)
    assert "--known" in project.farm("accept", small.folder, "--into", "known.yaml").out
    assert set(verdicts(run(0, "--known", "known.yaml")).values()) == {"known"}
    large = run(1, "--known", "known.yaml", "--baseline", small.folder)
    assert set(verdicts(large).values()) == {"changed"}
    assert all(large[id]["signature"] == was["signature"] for id, was in small.results.items())
    assert "Failing differently (7)" in project.farm("diff", small.folder, large.folder).out

    # Earlier releases stored only the three totals, and only for wrong values.
    lines = []
    for result in small.results.values():
        totals = {key: result["difference"][key] for key in ("elements", "max_abs", "nonfinite")}
        lines.append(json.dumps(result | {"difference": totals if totals["elements"] else None}))
    project.write(small.folder / "results.jsonl", "\n".join(lines) + "\n")
    assert "Failing differently (1)" in project.farm("diff", small.folder, large.folder).out


@pytest.mark.quick
def test_an_entry_without_the_later_keys_keeps_its_digest():
    fault = {"case": "c", "status": "mismatch", "stage": "compare"}
    entry = Known(**fault, within={"max_abs": 3}, reason="r")
    defaults = {"target": "*", "params": {}, "versions": {}, "match": None, "strict": True}
    assert entry.for_digest() == fault | defaults | {"within": {"max_abs": 3, "nonfinite": 0}}


def test_a_flaky_baseline_does_not_cover_a_steady_crash(project):
    project.tool("my-opt", aborting("x", 'mkdir "$TEST_PROJECT/once" 2>&-'))
    project.suite(ending_after("my-opt"))
    flaky = project.run("--retries", "1")
    project.tool("my-opt", aborting("x"))
    steady = project.run("--retries", "1", "--baseline", flaky.folder)
    assert (flaky.only["verdict"], steady.only["verdict"]) == ("flaky", "new")
    assert project.farm("diff", flaky.folder, steady.folder).code == 1


@pytest.mark.parametrize("fault", ["sleep 60", "kill -SEGV $$", "exit 1"])
def test_one_steps_wordless_failure_does_not_pass_for_anothers(project, fault):
    def failing_at(step, *flags):
        project.tool("my-opt", f"if [ $2 = {step} ]; then {fault}; fi; {COPY}")
        return project.run(*flags)

    steps = ({"tool": "my-opt", "args": [step]} for step in ("first", "second"))
    project.suite(ending_after(*steps, timeout=2))
    second = failing_at("second")
    assert second.only["signature"].endswith("in my-opt #2")
    assert failing_at("first", "--baseline", second.folder).code == 1


def test_no_attempts_failure_is_dropped_for_an_expected_one(project):
    project.tool("my-opt", aborting("expected"))
    project.suite(ending_after("my-opt"))
    baseline = project.run()
    project.farm("accept", baseline.folder, "--into", "known.yaml")
    for flag, source in [("--known", "known.yaml"), ("--baseline", baseline.folder)]:
        first = aborting("expected", f'mkdir "$TEST_PROJECT/{flag}" 2>&-')
        project.tool("my-opt", f"{first}; {aborting('another')}")
        run = project.run("--retries", "1", flag, source)
        assert (run.code, run.only["attempts"]) == (1, 2) and "another" in run.only["signature"]
        assert "another" in (run.folder / run.only["dir"] / "report.md").read_text()
        if flag == "--known":
            accepted = project.farm("accept", run.folder, "--into", "known.yaml")
            assert "1 added, 0 removed" in accepted.out
