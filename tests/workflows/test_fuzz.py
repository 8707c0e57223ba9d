"""`farm fuzz`, on real compilers into which a fault has been put."""

import json
import signal

import pytest
import yaml

from dask_cluster import cluster  # noqa: F401
from farm.runs.results import Result
from farm.suite.catalog import Catalog
from farm.workflows.fuzz.faults import Symptom
from farm.workflows.fuzz.investigation import may_be_rounding
from farm_runners.protocol.mismatches import WrongOutput
from harness import wait_until

TWIST = 'sed "s/stablehlo.maximum/stablehlo.minimum/" "$1" > "$3"'


def twist(project, body=TWIST):
    """Make the target `twisted`: XLA, behind a pass."""
    passes = [{"tool": str(project.tool("twist", body))}]
    project.write(
        "farm.yaml", json.dumps({"targets": {"twisted": {"like": "xla-cpu", "passes": passes}}})
    )


def fuzz(project, out, *more, target="twisted", programs=3, seed=3):
    options = ("--target", target, "--programs", programs, "--seed", seed)
    done = project.farm("fuzz", *options, "--out", out, *more)
    done.folder = project.path / out
    return done


def cases_of(done):
    return yaml.safe_load((done.folder / "found.yaml").read_text())["cases"]


def tally_of(done, target):
    return json.loads((done.folder / "run.json").read_text())["hunt"]["targets"][target]


@pytest.fixture(scope="module")
def hunt(module_project):
    twist(module_project)
    return fuzz(module_project, "hunt")


def test_a_planted_fault_comes_back_as_one_small_case_with_its_bug_report(hunt):
    assert hunt.code == 1, hunt.text
    (case,) = cases_of(hunt)
    assert "stablehlo.maximum" in case["source"] and case["source"].count("= stablehlo.") <= 2
    assert (hunt.only["status"], hunt.only["verdict"]) == ("mismatch", "new")
    assert "stablehlo.maximum" in (hunt.folder / hunt.only["dir"] / "report.md").read_text()
    assert len(list((hunt.folder / "failures").iterdir())) == 1
    assert "3 programs on twisted: " in hunt.out
    assert "stablehlo.maximum" in (hunt.folder / "report.html").read_text().partition("Coverage")[2]


def test_what_it_found_is_a_suite_that_can_be_accepted(hunt, module_project):
    accepted = module_project.farm("accept", "hunt", "--into", "known.yaml", "--reason", "open")
    assert accepted.code == 0, accepted.text
    assert module_project.run("hunt/found.yaml").code == 1
    assert module_project.run("hunt/found.yaml", "--known", "known.yaml").only["verdict"] == "known"


def test_a_seed_finds_the_same_and_a_baselines_fault_is_not_red(hunt, module_project):
    again = fuzz(module_project, "again", "--baseline", "hunt", "-j", 1)
    assert (again.code, again.only["verdict"]) == (0, "known"), again.text
    assert (again.folder / "found.yaml").read_text() == (hunt.folder / "found.yaml").read_text()


def test_a_hunt_is_not_resumed_or_merged_as_if_it_were_a_suite(hunt, module_project):
    for words in (("run", "--resume", "hunt"), ("merge", "hunt", "--out", "merged")):
        done = module_project.farm(*words)
        assert done.code == 2 and "is a hunt" in done.err


@pytest.mark.slow
def test_a_known_fault_is_known_under_another_seed_and_a_new_one_is_red(project):
    twist(project, 'grep -q hlo.pad "$1" && echo "LLVM ERROR: no" && kill -ABRT $$\ncp "$1" "$3"')
    first = fuzz(project, "first", programs=12)
    assert project.farm("accept", "first", "--into", "known.yaml").code == 0
    assert project.farm("accept", "first").code == 0
    for number, known in enumerate(("known.yaml", "first/found.yaml")):
        later = fuzz(project, f"later{number}", "--known", known, seed=7, programs=12)
        assert (later.code, later.only["verdict"]) == (0, "known"), later.text
        assert later.only["content"] != first.only["content"]
    twist(project, 'grep -q stablehlo.add "$1" && kill -SEGV $$\n' + TWIST)
    worse = fuzz(project, "worse", "--known", "first/found.yaml")
    assert worse.code == 1 and worse["crash_add"]["verdict"] == "new"


@pytest.mark.slow
def test_a_baselines_fault_is_carried_over_until_it_is_fixed(project):
    twist(project)
    first = fuzz(project, "first")
    second = fuzz(project, "second", "--baseline", "first", seed=5, programs=1)
    assert second.code == 0 and [c["name"] for c in cases_of(second)] == [first.only["case"]]
    twist(project, 'cp "$1" "$3"')
    third = fuzz(project, "third", "--baseline", "second", seed=5, programs=1)
    assert (third.code, third.results) == (0, {}) and "no fault was found" in third.out


def test_a_target_that_refuses_everything_is_no_clean_bill(project):
    refuse = project.tool("refuse", "echo 'error: this is not supported' >&2; exit 1")
    target = {"accepts": "stablehlo", "compile": [str(refuse), "{program}", "{module}"]}
    project.write("farm.yaml", json.dumps({"targets": {"npu": target}}))
    done = fuzz(project, "hunt", target="npu", programs=2)
    assert done.code == 3 and "No answer: npu judged 0 of 2 programs" in done.out
    assert done.results == {} and "2 not supported" in done.out


@pytest.mark.slow
def test_an_unsupported_operation_is_counted_apart_and_then_given_less(project):
    twist(project, 'grep -q hlo.add "$1" && echo "error: unsupported: add" && exit 1\ncp "$1" "$3"')
    done = fuzz(project, "hunt", programs=40)
    tally = tally_of(done, "twisted")
    (refusal,) = [each for each in tally["unsupported"] if each["traits"] == ["add"]]
    # About half of all programs have an addition.
    assert refusal["programs"] <= 10 and tally["passed"] >= 28
    assert tally["coverage"]["stablehlo.add"] == {}


@pytest.mark.slow
def test_a_failure_that_does_not_come_again_is_said_and_is_no_finding(project):
    twist(project, f'mkdir {project.path}/once && kill -SEGV $$\ncp "$1" "$3"')
    done = fuzz(project, "hunt", "-j", 1, programs=5)
    assert done.results == {} and "1 program failed on twisted, and not again" in done.out
    assert project.run("hunt/unrepeated.yaml").only["status"] == "pass"


@pytest.mark.slow
def test_ctrl_c_keeps_what_was_found_and_leaves_nothing_running(project):
    twist(project)
    hunting = project.start(
        "fuzz", "--target", "twisted", "--seed", 3, "--budget", 600, "--out", "h"
    )
    wait_until((project.path / "h/found.yaml").exists, 120)
    hunting.send_signal(signal.SIGINT)
    said = hunting.communicate(timeout=60)[0]
    assert hunting.returncode == 130 and "the run did not finish" in said
    assert project.run("h/found.yaml").code == 1 and (project.path / "h/report.html").exists()
    assert not project.processes() and not list(project.path.glob("h/.farm-work-*"))


@pytest.mark.slow
def test_a_cluster_finds_the_same(hunt, project, cluster):  # noqa: F811
    twist(project)
    cluster.add_workers({}, {})
    done = fuzz(project, "hunt", "--scheduler", cluster.address)
    assert cases_of(done) == cases_of(hunt)
    assert (done.folder / done.only["dir"] / "repro.sh").exists()


@pytest.mark.slow
def test_a_torch_function_is_shrunk_and_stays_python(project):
    passes = [{"tool": str(project.tool("twist", 'sed s/aten.maximum/aten.minimum/ "$1" > "$3"'))}]
    project.write(
        "farm.yaml", json.dumps({"targets": {"twisted": {"like": "iree-cpu", "passes": passes}}})
    )
    done = fuzz(project, "hunt", "--frontend", "torch", programs=2)
    (case,) = (case for case in cases_of(done) if case["description"] == "maximum")
    assert case["frontend"] == "torch" and case["source"].count("torch.") == 1


@pytest.mark.parametrize(
    ("words", "why"),
    [
        (("--target", "iree-cpo"), "did you mean `iree-cpu`"),
        (("--target", "ort-cpu"), "reads ONNX models"),
        (("--target", "xla-cpu", "--frontend", "jax"), "choose from stablehlo, torch"),
        (("--target", "xla-cpu", "--frontend", "torch", "--dynamic"), "only StableHLO"),
        (("--target", "xla-cpu", "--baseline", "."), "no run.json"),
        (("--target", "xla-cpu", "--known", "absent.yaml"), "absent.yaml"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(project, words, why):
    done = project.farm("fuzz", *words, "--out", "hunt")
    assert done.code == 2 and why in done.err, done.text
    assert not (project.path / "hunt").exists()


def symptom(signature, status="error", target="iree-cpu"):
    place = {"id": "s::a", "suite": "s", "case": "a", "params": {}, "target": target}
    return Symptom.of(
        Result(**place, status=status, stage="compile", signature=signature), Catalog()
    )


def test_sizes_and_dtypes_do_not_tell_faults_apart_and_words_and_compilers_do():
    first = symptom("error: 'linalg.map' op operand #1 is tensor<3x4xui8>, not 4")
    assert first == symptom("error: 'linalg.fill' op operand #0 is tensor<2xbf16>, not 2")
    assert first == symptom(
        "error: 'linalg.map' op operand #1 is tensor<f32>, not 0", target="iree-vmvx"
    )
    assert first != symptom("error: 'tensor.pad' op operand #1 is tensor<3x4xui8>, not 4")
    assert first != symptom(
        "error: 'linalg.map' op operand #1 is tensor<3x4xui8>, not 4", target="xla-cpu"
    )


def test_only_a_clean_refusal_is_not_a_fault():
    assert symptom("error: failed to legalize operation 'stablehlo.fft'").is_refusal
    assert symptom("JaxRuntimeError: UNIMPLEMENTED: complex sort").is_refusal
    assert not symptom("LLVM ERROR: unsupported type", status="crash").is_refusal
    assert not symptom("error: 'arith.addi' op requires the same type").is_refusal


def test_a_missing_bound_excuses_only_the_values_of_floats():
    def excuses(*wrong, why="it is too large"):
        place = {"id": "s::a", "suite": "s", "case": "a", "params": {}, "target": "iree-cpu"}
        how = {"status": "mismatch", "stage": "compare", "why_underived": why}
        return may_be_rounding(Result(**place, **how, wrong_outputs=wrong))

    floats = WrongOutput("value", tolerance="rtol 1e-05, atol 1e-05")
    assert excuses(floats) and not excuses(floats, why=None)
    assert not excuses(floats, WrongOutput("value", tolerance="exact"))
    assert not excuses(WrongOutput("dtype")) and not excuses(WrongOutput("shape"))
