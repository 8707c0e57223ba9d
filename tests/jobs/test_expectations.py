"""An entry or a baseline covers the failure that it was written for, and no other."""

import json

import pytest

from harness import COPY, DOUBLE
from made_suites import aborting, ending_after

OFFSET = """func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %c = stablehlo.constant dense<1.0> : tensor<2xf32>
  %y = stablehlo.add %x, %c : tensor<2xf32>
  return %y : tensor<2xf32>
}
"""


def test_a_mismatch_is_covered_only_while_it_stays_near(project):
    def adding(constant, *flags):
        project.tool("my-opt", f'sed "s/<1.0>/<{constant}>/" "$1" > "$3"')
        return project.run(*flags)

    values = {"inputs": ["2xf32=1 2"], "reference": {"outputs": ["2xf32=2 3"]}}
    project.suite(DOUBLE | values | {"name": "c", "source": OFFSET, "passes": [{"tool": "my-opt"}]})
    first = adding(1.25)
    assert first.only["difference"] == {"elements": 2, "max_abs": 0.25, "nonfinite": 0}
    project.farm("accept", first.folder, "--into", "known.yaml")
    for constant, code in [(1.5, 0), (1.75, 1), ("0x7FC00000", 1)]:
        run = adding(constant, "--known", "known.yaml")
        assert run.only["verdict"] == ("changed" if code else "known")
        assert project.run("--baseline", first.folder).code == code
        assert project.farm("diff", first.folder, run.folder).code == code

    without_figures = {key: value for key, value in first.only.items() if key != "difference"}
    project.write(first.folder / "results.jsonl", json.dumps(without_figures) + "\n")
    assert project.run("--baseline", first.folder).code == 0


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
