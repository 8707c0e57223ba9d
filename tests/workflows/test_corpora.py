"""`farm import`, and the front ends and references that imported cases lean on."""

import sys

import numpy as np
import onnx
import pytest
from ruamel.yaml import YAML

NEXT = [repr(float(np.float32(2) + np.float32(n * 2**-22))) for n in range(6)]  # n ULP above 2


def sample(kind, given, expected, check="expect_close", attributes=""):
    """A file of StableHLO's test data, whose program doubles its input."""
    tensor = f"tensor<{kind}>"
    return f"""
    // RUN: stablehlo-translate --interpret ${{file}}
    module @jit_main {{
      func.func public @main() -> ({tensor} {{jax.result_info = "${{x}}"}}) {{
        %x = call @inputs() : () -> {tensor}
        %e = call @expected() : () -> {tensor}
        %y = stablehlo.add %x, %x {{note = "${{x}}"}} : {tensor}
        stablehlo.custom_call @check.{check}(%y, %e) {{{attributes}}} : ({tensor}, {tensor}) -> ()
        return %y : {tensor}
      }}
      func.func private @inputs() -> {tensor} {{
        %c = stablehlo.constant dense<{given}> : {tensor}
        return %c : {tensor}
      }}
      func.func private @expected() -> {tensor} {{
        %c = stablehlo.constant dense<{expected}> : {tensor}
        return %c : {tensor}
      }}
    }}
    """


# Two checks of different kinds, in the other order than the results; CHLO; and no inputs.
SEVERAL = """
func.func public @main() -> tensor<2xf32> {
  %e:2 = call @expected() : () -> (tensor<2xf32>, tensor<2xi32>)
  %x = stablehlo.iota dim = 0 : tensor<4xf32>
  %v, %i = chlo.top_k(%x, k = 2) : tensor<4xf32> -> (tensor<2xf32>, tensor<2xi32>)
  stablehlo.custom_call @check.expect_eq(%i, %e#1) : (tensor<2xi32>, tensor<2xi32>) -> ()
  stablehlo.custom_call @check.expect_almost_eq(%v, %e#0) : (tensor<2xf32>, tensor<2xf32>) -> ()
  return %v : tensor<2xf32>
}
func.func private @expected() -> (tensor<2xf32>, tensor<2xi32>) {
  %v = stablehlo.constant dense<[3.0005, 2.0]> : tensor<2xf32>
  %i = stablehlo.constant dense<[3, 2]> : tensor<2xi32>
  return %v, %i : tensor<2xf32>, tensor<2xi32>
}
"""
# The older check, which gives a verdict, with the expected value first.
OLDER = """
func.func @main() -> tensor<i1> {
  %e = stablehlo.constant dense<[0.0, 1.00005]> : tensor<2xf32>
  %x = stablehlo.iota dim = 0 : tensor<2xf32>
  %ok = stablehlo.custom_call @check.eq(%e, %x) : (tensor<2xf32>, tensor<2xf32>) -> tensor<i1>
  return %ok : tensor<i1>
}
"""
JUDGED = {
    "eq": (sample("f32", "1.0", NEXT[0], "expect_eq"), "pass"),
    "eq_off": (sample("f32", "1.0", NEXT[1], "expect_eq"), "mismatch"),
    "close": (sample("f32", "1.0", NEXT[3]), "pass"),
    "close_off": (sample("f32", "1.0", NEXT[4]), "mismatch"),
    "close_stated": (sample("f32", "1.0", NEXT[5], attributes="max_ulp_difference = 5"), "pass"),
    "almost": (sample("f32", "50.0", "100.0009", "expect_almost_eq"), "pass"),
    "almost_off": (sample("f32", "50.0", "100.0011", "expect_almost_eq"), "mismatch"),
    "bf16": (sample("2xbf16", "[1.5, 0x7F80]", '"0x4040807F"', "expect_eq"), "pass"),
    "complex": (sample("2xcomplex<f64>", "(1.0,-2.5)", "[(2.0,-5.0), (2.0,-5.0)]"), "pass"),
    "empty": (sample("2x0xui8", "", "", "expect_eq"), "pass"),
    "several": (SEVERAL, "pass"),
    "older": (OLDER, "pass"),
}
REFUSED = {
    "garbled": ("func.func @main( {", "expected non-function type"),
    "crashing": ("module attributes {a.b = " + "[" * 400_000, "SIGSEGV"),
    "int2": (sample("i2", "0", "0", "expect_eq"), "no tensors of i2"),
    "least": (sample("f32", "1.0", "2.0", attributes="min_ulp_difference = 1"), "least difference"),
    "no_main": ("", "no function @main"),
    "unchecked": ("func.func @main() { return }", "checks nothing"),
    "unknown": (sample("f32", "1.0", "2.0", "expect_luck"), "@check.expect_luck"),
}


def cases_of(suite):
    return {case["name"]: case for case in YAML(typ="safe").load(suite)["cases"]}


def refusals(folder):
    return dict(line.split("\t") for line in (folder / "refused.tsv").read_text().splitlines())


def contents(folder):
    return {f.relative_to(folder): f.read_bytes() for f in folder.rglob("*") if f.is_file()}


@pytest.fixture(scope="module")
def stablehlo_import(module_project):
    for name, (text, _) in (JUDGED | REFUSED).items():
        module_project.write(f"data/{name}.mlir", text)
    linked = module_project.write("elsewhere/eq[1]@é.mlir", JUDGED["eq"][0]).parent
    (module_project.path / "data/deep er").symlink_to(linked)
    done = module_project.farm("import", "stablehlo", "data", "--out", "stablehlo")
    assert done.code == 0, done.text
    done.folder = module_project.path / "stablehlo"
    return done


@pytest.fixture(scope="module")
def stablehlo_run(module_project, stablehlo_import):
    return module_project.run(stablehlo_import.folder, "--target", "xla-cpu")


@pytest.mark.parametrize("name", JUDGED)
def test_each_check_keeps_its_meaning(stablehlo_run, name):
    result = stablehlo_run[f"stablehlo::{name}@"]
    assert result["status"] == JUDGED[name][1], result["message"]


def test_a_folder_is_a_suite_and_any_file_name_will_do(stablehlo_run):
    assert stablehlo_run["stablehlo-deep%20er::eq%5B1%5D%40%C3%A9@"]["status"] == "pass"


def test_inputs_become_arguments_and_no_data_stays_in_the_program(stablehlo_import):
    case = cases_of(stablehlo_import.folder / "stablehlo.yaml")["complex"]
    program = (stablehlo_import.folder / case["file"]).read_text()
    assert "@main(%arg0: tensor<2xcomplex<f64>>)" in program
    assert "dense<" not in program and "check." not in program
    given = np.load(stablehlo_import.folder / case["inputs"][0].partition("@")[2])
    assert given.tolist() == [1 - 2.5j] * 2


@pytest.mark.parametrize("name", REFUSED)
def test_a_refused_file_is_listed_with_its_reason(stablehlo_import, name):
    reason = refusals(stablehlo_import.folder)[f"stablehlo::{name}"]
    assert REFUSED[name][1] in reason
    assert reason in stablehlo_import.out


OPERATORS = "bernoulli or dropout or identity or reciprocal or (cast and not like) or grouped"


@pytest.fixture(scope="module")
def onnx_import(module_project):
    done = module_project.farm("import", "onnx", "--out", "onnx", "-k", OPERATORS)
    assert done.code == 0, done.text
    return module_project.path / "onnx"


def test_onnx_tests_that_cannot_be_cases_are_listed(onnx_import):
    refused = {name.partition("::")[2]: why for name, why in refusals(onnx_import).items()}
    assert "sequence" in refused["test_identity_sequence"]
    assert "optional" in refused["test_identity_opt"]
    assert "int2" in refused["test_cast_FLOAT_to_INT2"]
    assert "random" in refused["test_bernoulli"]
    assert "random" in refused["test_training_dropout"]
    assert "test_training_dropout_zero_ratio" in cases_of(onnx_import / "onnx-dropout.yaml")


def test_onnx_cases_have_the_tolerances_of_onnx(onnx_import):
    cases = cases_of(onnx_import / "onnx-cast.yaml")
    assert cases["test_cast_FLOAT_to_DOUBLE"]["tolerance"] == {"rtol": 1e-3, "atol": 1e-7}
    assert cases["test_cast_FLOAT_to_BFLOAT16"]["tolerance"] == {"rtol": 2**-6, "atol": 1e-7}


def test_onnx_cases_run(module_project, onnx_import):
    wanted = "test_reciprocal@ or FLOAT_to_BFLOAT16@ or dropout_default_ratio@"
    run = module_project.run(onnx_import, "--target", "iree-cpu", "-k", wanted)
    assert [result["status"] for result in run.results.values()] == ["pass"] * 3, run.text


def test_an_import_is_the_same_whatever_else_is_imported(project, onnx_import):
    project.farm("import", "onnx", "--out", "again", "-k", "reciprocal or grouped", "-j", "1")
    again = contents(project.path / "again")
    del again[next(name for name in again if name.name == "refused.tsv")]
    assert len(again) > 5 and again.items() <= contents(onnx_import).items()
    unset = onnx_import / "onnx-groupedmatmul/test_groupedmatmul_transB_empty_2_0/inputs/0.npy"
    assert np.load(unset).tolist() == [[0, 0, 0]] * 2


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["absent", "--out", "new"], "no such folder"),
        (["notes", "--out", "new"], "holds no .mlir file"),
        (["data", "--out", "notes"], "not a new or empty folder"),
        (["data", "--out", "new", "-k", "zebra"], "selects nothing"),
    ],
)
def test_a_mistake_in_the_command_writes_nothing(project, words, said):
    project.write("data/a.mlir", OLDER)
    project.write("notes/a.txt", "mine")
    before = contents(project.path)
    done = project.farm("import", "stablehlo", *words)
    assert (done.code, contents(project.path)) == (2, before)
    assert said in done.err


@pytest.mark.parametrize(("words", "package"), [(["onnx"], "onnx"), (["stablehlo", "."], "jax")])
def test_a_missing_package_is_named_with_its_command(project, words, package):
    project.write("a.mlir", OLDER)
    project.call(sys.executable, "-m", "venv", "--without-pip", "bare")
    project.write("bare.yaml", "{toolchain: bare, toolchains: {bare: {python: bare/bin/python}}}")
    done = project.farm("import", *words, "--out", "new", "--config", "bare.yaml")
    assert done.code == 3
    assert f"pip install {package}" in done.err
    assert not (project.path / "new").exists()


def test_the_interpreter_takes_and_gives_complex_tensors(project):
    source = """
    func.func @main(%z: tensor<2xcomplex<f32>>, %x: tensor<2xbf16>)
        -> (tensor<2xbf16>, tensor<2xcomplex<f32>>) {
      %y = stablehlo.add %x, %x : tensor<2xbf16>
      %w = stablehlo.negate %z : tensor<2xcomplex<f32>>
      return %y, %w : tensor<2xbf16>, tensor<2xcomplex<f32>>
    }"""
    case = {"frontend": "stablehlo", "source": source, "targets": ["xla-cpu"]}
    project.suite(
        case | {"name": "right", "inputs": ["2xcomplex64=1+2j 3-infj", "2xbf16=1 2"]},
        case | {"name": "wrong", "inputs": ["2xf32=1 2", "2xbf16=1 2"]},
    )
    run = project.run()
    assert run["right"]["status"] == "pass", run.text
    assert run["wrong"]["status"] == "broken"
    assert "a 2xf32, does not fit tensor<2xcomplex<f32>>" in run["wrong"]["message"]


def test_an_onnx_model_runs_against_its_evaluator_on_inputs_that_fit(project):
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        scaled (float[N, 2] x) => (float[N, 2] y) <float[2] w = {2, 3}> { y = Mul(x, w) }
    """)
    inputs = {"fits": "3x2xf32", "dtype": "3x2xf64", "size": "3x1xf32", "rank": "2xf32"}
    project.suite(
        *({"name": name, "inputs": [f"{kind}=random"]} for name, kind in inputs.items()),
        defaults={"frontend": "onnx", "file": "model.onnx", "targets": ["iree-cpu"]},
    )
    onnx.save(model, project.path / "suites/model.onnx")
    run = project.run()
    assert run["fits"]["status"] == "pass", run.text
    for name in ("dtype", "size", "rank"):
        assert run[name]["status"] == "broken"
        assert f"[FLOAT, Nx2], not {inputs[name]}" in run[name]["message"]


def test_a_folder_that_a_link_leads_to_as_well_is_taken_once(project):
    project.write("data/real/one.mlir", sample("2xf32", "[1.0, 2.0]", "[2.0, 4.0]"))
    (project.path / "data/alias").symlink_to("real")
    project.farm("import", "stablehlo", "data", "--out", "out")
    assert [path.name for path in (project.path / "out").glob("*.yaml")] == ["stablehlo-real.yaml"]
