"""Every row of the verdict table, and what narrows a known entry."""

from dataclasses import replace

import pytest

from farm.jobs.verdicts import Finding, holds_for, judge
from farm.runs.results import Result
from farm.suite.schema import Known
from harness import COPY, DOUBLE


def result(status, stage, signature=None):
    blank = Result.missing("s::c@iree-cpu")
    return replace(blank, status=status, stage=stage, signature=signature, content="one")


def entry(status="crash", stage="compile", **keys):
    return Known(case="c", status=status, stage=stage, reason="why", **{"match": "boom"} | keys)


CRASH, PASS = result("crash", "compile", "boom"), result("pass", "compare")
COMPILED = result("compiled", "compile")
LATER = entry("mismatch", "compare", match=None)


@pytest.mark.parametrize(
    ("finding", "baseline", "verdict"),
    [
        (Finding(result("skipped", "compile"), (entry(),)), None, "none"),
        (Finding(result("broken", "compile", "boom"), (entry(),)), CRASH, "none"),
        (Finding(CRASH, (entry(),), recovered=True), CRASH, "flaky"),
        (Finding(CRASH, (entry(),)), None, "known"),
        (Finding(CRASH, (LATER, entry(match="said")), diagnostic="it said"), None, "known"),
        (Finding(CRASH), CRASH, "known"),
        (Finding(CRASH, (entry(match="other"),)), CRASH, "known"),
        (Finding(CRASH, (entry(match="other"),)), None, "changed"),
        (Finding(CRASH, (entry("error"),)), None, "changed"),
        (Finding(CRASH, (entry(stage="passes", strict=False),)), None, "changed"),
        (Finding(CRASH), None, "new"),
        (Finding(CRASH), replace(CRASH, signature="bang"), "new"),
        (Finding(CRASH), replace(CRASH, stage="passes"), "new"),
        (Finding(CRASH), replace(CRASH, status="error"), "new"),
        (Finding(CRASH), replace(CRASH, content="two"), "new"),
        (Finding(PASS, (entry(strict=False), LATER)), None, "fixed"),
        (Finding(COMPILED, (entry(),)), None, "fixed"),
        (Finding(COMPILED, (LATER,)), None, "none"),
        (Finding(COMPILED, (entry(), LATER)), None, "none"),
        (Finding(PASS, (entry(strict=False),)), None, "ok"),
        (Finding(PASS), CRASH, "ok"),
        (Finding(COMPILED), None, "ok"),
    ],
)
@pytest.mark.quick
def test_the_table(finding, baseline, verdict):
    assert judge(finding, baseline).verdict == verdict


@pytest.mark.parametrize(
    ("installed", "allowed", "holds"),
    [
        ("3.7.0rc1", ">=3.7", True),
        ("3.7.0rc1", "<3.7", False),
        ("3.10.0", ">=3.3,<3.11", True),
        ("2.13.0+cpu", "==2.13.0", True),
        (None, "<99", False),
    ],
)
@pytest.mark.quick
def test_versions_go_by_their_release_part(installed, allowed, holds):
    assert holds_for(entry(versions={"p": allowed}), lambda _: installed) == holds


def test_entries_apply_by_case_target_params_and_versions(project):
    project.tool("t", "echo 'error: boom'; exit 1")
    case = DOUBLE | {"passes": [{"tool": "t"}], "targets": ["iree-cpu", "iree-cuda"]}
    known = {"status": "error", "stage": "passes", "match": "boom", "reason": "why"}
    project.suite(
        case | {"name": "one", "matrix": {"n": [1, 2]}},
        case | {"name": "two"},
        known=[
            known | {"case": "o*", "target": "*-cpu", "params": {"n": 2}},
            known | {"case": "two", "target": "iree-cpu", "versions": {"iree-base-compiler": "<3"}},
            known | {"case": "two", "target": "iree-cuda", "versions": {"numpy": ">=2"}},
        ],
    )
    results = project.run().results
    assert {id for id, r in results.items() if r["verdict"] != "new"} == {
        "s::one[n=2]@iree-cpu",
        "s::two@iree-cuda",
    }


def test_a_failure_that_passes_on_a_retry_is_flaky_and_keeps_its_line(project):
    project.tool("t", f'mkdir "$TEST_PROJECT/$ONCE" 2>/dev/null && kill -ABRT $$; {COPY}')
    project.suite(DOUBLE | {"name": "c", "passes": [{"tool": "t"}]})
    run = project.run("--retries", "3", env={"ONCE": "a"})
    assert [run.only[key] for key in ("status", "verdict", "attempts")] == ["crash", "flaky", 2]
    assert run.code == 1
    assert project.run("--profile", "gate", "--allow-flaky", env={"ONCE": "b"}).code == 0
    assert project.run(env={"ONCE": "c"}).only["verdict"] == "new"


def test_a_fault_that_stays_uses_every_retry(project):
    project.tool("t", "kill -ABRT $$")
    project.suite(DOUBLE | {"name": "c", "passes": [{"tool": "t"}]})
    result = project.run("--retries", "2").only
    assert (result["verdict"], result["attempts"]) == ("new", 3)


def test_an_expected_error_passes_only_on_the_diagnostic_itself(project):
    unknown = "func.func @main() {\n  marker.in_source\n}\n"
    project.tool("aborts", "echo 'error: is unknown'; kill -ABRT $$")
    base = {"frontend": "mlir", "targets": ["iree-cpu"], "source": "func.func @main(%x: in_source"}
    project.suite(
        base | {"name": "matches", "expect": {"error": "expected non-function type"}},
        base | {"name": "echoed_source", "expect": {"error": "in_source"}},
        base | {"name": "path", "expect": {"error": r"program\.mlir"}},
        base
        | {
            "name": "crashes",
            "source": unknown,
            "passes": [{"tool": "aborts"}],
            "expect": {"error": "is unknown"},
        },
        base | {"name": "compiles", "source": DOUBLE["source"], "expect": {"error": "."}},
        base | {"name": "only_built", "source": DOUBLE["source"], "expect": "compile-only"},
    )
    results = {
        r["case"]: (r["status"], r["stage"], r["device"]) for r in project.run().results.values()
    }
    assert results == {
        "matches": ("pass", "compile", None),
        "echoed_source": ("error", "compile", None),
        "path": ("error", "compile", None),
        "crashes": ("crash", "passes", None),
        "compiles": ("mismatch", "compile", None),
        "only_built": ("compiled", "compile", None),
    }


def test_the_farms_own_trouble_is_broken_and_no_entry_excuses_it(project):
    jax = DOUBLE | {"frontend": "jax"}
    project.suite(
        DOUBLE | {"name": "no_tool", "passes": [{"tool": "no-such-opt"}]},
        DOUBLE | {"name": "reference_raises", "reference": {"source": "def main(x): 1 / 0"}},
        DOUBLE | {"name": "reference_dies", "reference": {"source": "import os; os.abort()"}},
        DOUBLE | {"name": "no_entry", "entry": "other"},
        jax | {"name": "no_outputs", "source": "def main(x): return ()", "reference": "eager"},
        jax | {"name": "no_module", "source": "import no_such_module"},
        known=[{"case": "*", "status": "error", "stage": "import", "match": ".", "reason": "any"}],
    )
    run = project.run()
    assert {(r["status"], r["verdict"]) for r in run.results.values()} == {("broken", "none")}
    assert "no-such-opt" in run["no_tool"]["message"]
    assert run["reference_raises"]["stage"] == run["reference_dies"]["stage"] == "reference"
    assert run.code == 3


def test_a_run_in_which_everything_is_skipped_has_no_answer(project):
    project.suite(DOUBLE | {"name": "c", "requires": ["no-such-package"]})
    run = project.run()
    assert (run.only["status"], run.code) == ("skipped", 3)
    assert "pip install no-such-package" in run.only["message"]
