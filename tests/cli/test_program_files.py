"""`farm run FILE` and `farm init`: from a program with no suite to a verdict."""

import re
import shlex
import struct
import subprocess
import sys

import pytest

from farm.config import load_config
from farm.execution.toolchains.toolchain import open_toolchain
from farm_runners.protocol import mlir_text
from harness import DOUBLE

ADD_ONE = """func.func @add_one(%x: tensor<4xf32>) -> tensor<4xf32> {
  %one = arith.constant dense<1.0> : tensor<4xf32>
  %y = arith.addf %x, %one : tensor<4xf32>
  return %y : tensor<4xf32>
}
"""
HLO = """HloModule squares
ENTRY main {
  x = f32[2,3] parameter(0)
  ROOT y = f32[2,3] multiply(x, x)
}
"""


def reproducer(pipeline, program=ADD_ONE):
    settings = f'pipeline: "{pipeline}", disable_threading: true, verify_each: true'
    resources = f"  external_resources: {{\n    mlir_reproducer: {{{settings}}}\n  }}"
    return f"{program}{{-#\n{resources}\n#-}}\n"


def as_bytecode(text_file):
    opt = open_toolchain(load_config()).find("iree-opt")
    output = text_file.with_suffix(".mlirbc")
    subprocess.run([opt, text_file, "--emit-bytecode", "-o", output], check=True)
    return output


def test_stablehlo_as_an_editor_saved_it_gets_inputs_and_a_reference(project):
    text = "\ufeff// ${not_a_placeholder}\n" + DOUBLE["source"].replace("3xi32", "?xi32")
    (project.path / "my bug.mlir").write_bytes(text.replace("\n", "\r\n").encode())
    run = project.run("my bug.mlir", "--target", "iree-cpu")
    assert (run.code, run.only["id"], run.only["status"]) == (0, "my bug::main@iree-cpu", "pass")
    assert run.only["reference"] == "evaluator" and "main(4xi32=random)" in run.err


@pytest.mark.slow
def test_without_a_reference_a_file_is_only_compiled_and_then_a_given_one_judges_it(project):
    project.write("bug.mlir", ADD_ONE)
    run = project.run("bug.mlir", "--target", "iree-cpu")
    assert run.only["status"] == "compiled" and "no reference for arith" in run.err

    (project.path / "x.bin").write_bytes(struct.pack("4f", 1, 2, 3, 4))
    call = ("bug.mlir", "--target", "iree-cpu", "--input", "4xf32=@x.bin", "--expected")
    assert project.run(*call, "4xf32=2 3 4 5").only["status"] == "pass"


@pytest.mark.slow
def test_a_files_failure_is_run_again_with_the_same_call(project):
    project.write("bug.mlir", ADD_ONE)
    (project.path / "x.bin").write_bytes(struct.pack("4f", 1, 2, 3, 4))
    call = ("--input", "4xf32=@x.bin", "--expected", "4xf32=2 3 4 6")
    wrong = project.run("bug.mlir", "--target", "iree-vmvx", *call)
    assert (wrong.code, wrong.only["status"]) == (1, "mismatch")
    for words in (shlex.split(wrong.only["rerun"])[2:], ["--failed", wrong.folder]):
        again = project.run(*words).only
        assert (again["id"], again["message"]) == (wrong.only["id"], wrong.only["message"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["--entry", "add_on"], "did you mean `add_one`?"),
        (["--input", "4xf32=1"], "--input needs --expected"),
        (["--expected", "4xf32=1"], "takes 1 input, and --input gives 0"),
        (["--input", "4xf32=@none.bin", "--expected", "4xf32=1"], "--input: there is no file"),
        (["other.mlir", "--entry", "main"], "for one program's file"),
    ],
)
def test_a_call_that_cannot_be_made_is_refused(project, args, words):
    project.write("bug.mlir", ADD_ONE)
    project.write("other.mlir", ADD_ONE)
    run = project.run("bug.mlir", *args)
    assert (run.code, run.folder.exists()) == (2, False) and words in run.err


def test_a_reproducers_pipeline_runs_and_is_reduced_to_a_report(project):
    tool = project.tool(
        "my-opt", 'case $2 in *explode*) kill -SEGV $$;; esac; for out; do :; done; cp "$1" "$out"'
    )
    project.write("crash.mlir", reproducer("builtin.module(cse,explode,inline)"))
    run = project.run("crash.mlir", "--tool", f"my-opt={tool}")
    assert (run.only["status"], run.only["stage"]) == ("crash", "passes")
    reduce = re.search(r"reduce: farm (.*)", run.out)[1]
    assert "Bug report: reduced/failure/report.md" in project.farm(*shlex.split(reduce)).out
    report = (project.path / "reduced/failure/report.md").read_text()
    assert "builtin.module(explode)" in report and "inline" not in report
    assert project.run("reduced/suite.yaml").only["signature"] == run.only["signature"]


@pytest.mark.slow
def test_a_reproducer_gets_a_tool_that_knows_its_passes_or_is_refused(project):
    project.write("good.mlir", reproducer("builtin.module(torch-erase-module-initializer,cse)"))
    run = project.run("good.mlir", as_bytecode(project.write("bytes.mlir", reproducer("any(cse)"))))
    assert [line["stage"] for line in run.results.values()] == ["passes", "passes"]
    assert "good::add_one@passes" in run.results and run.code == 0
    refused = project.run(project.write("bad.mlir", reproducer("builtin.module(no-such-pass)")))
    assert refused.code == 2 and "'no-such-pass' does not refer" in refused.err


@pytest.mark.slow
def test_a_reproducer_of_the_whole_compiler_is_given_to_that(project):
    pipeline = "builtin.module(iree-auto-input-conversion, iree-op-pipeline-adaptor)"
    listed = project.farm("list", project.write("whole.mlir", reproducer(pipeline)))
    assert listed.out.split() == ["whole::add_one@iree-cpu", "whole::add_one@iree-cuda"]
    assert "the compiler's own" in listed.err


def test_a_suite_may_not_ignore_a_reproducers_pipeline(project):
    text = project.write("suites/r.mlir", reproducer("builtin.module(cse)"))
    case = {"name": "c", "frontend": "mlir", "expect": "compile-only"}
    for file in (text, as_bytecode(text)):
        project.suite(case | {"file": file.name})
        done = project.farm("list")
        assert done.code == 2 and "nothing would run this crash reproducer's" in done.err
    running = [{"tool": "iree-opt", "args": ["--run-reproducer"]}]
    project.suite(case | {"file": text.name, "passes": running})
    assert project.farm("list").code == 0


@pytest.mark.quick
def test_a_reproducer_is_parted_into_arguments_and_a_program():
    text = reproducer(r"builtin.module(a{x=\22}\22})")
    arguments = ['--pass-pipeline=builtin.module(a{x="}"})', "--mlir-disable-threading"]
    assert mlir_text.reproducer_arguments(text) == arguments
    assert mlir_text.without_reproducer(text) == ADD_ONE
    weights = 'dialect_resources: {builtin: {w: "0x04000000"}},\n  external_resources'
    with_weights = mlir_text.without_reproducer(text.replace("external_resources", weights))
    assert "0x04000000" in with_weights and not mlir_text.reproducer_arguments(with_weights)
    old = f"// configuration: -pass-pipeline='func.func(cse)' -verify-each\n{ADD_ONE}"
    assert mlir_text.reproducer_arguments(old)[0].endswith("=builtin.module(func.func(cse))")
    commented = "".join(f"// {line}\n" for line in text.splitlines())
    assert not mlir_text.reproducer_arguments(commented)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("dies.py", "import os\nos.abort()", "died of SIGABRT"),
        pytest.param("none.py", "x = 1", "defines no function", marks=pytest.mark.slow),
        ("two.py", "def f(x): ...\ndef g(x): ...", "give --entry, one of f, g"),
        ("empty.mlir", "\n", "this file is empty"),
        pytest.param("junk.onnx", "junk junk", "cannot be read", marks=pytest.mark.slow),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_by_name(project, name, content, words):
    run = project.run(project.write(name, content))
    assert run.code == 2 and run.err.startswith(f"{name}: ") and words in run.err


def test_init_overwrites_nothing_and_writes_a_suite_for_a_file(project):
    project.write("reports/bug.mlir", ADD_ONE)
    config = project.write("farm.yaml", "seed: 3\n")
    (project.path / "x.bin").write_bytes(struct.pack("4f", 1, 2, 3, 4))
    call = ("--target", "iree-cpu", "--input", "4xf32=@x.bin", "--expected", "4xf32=2 3 4 5")
    assert project.farm("init", "reports/bug.mlir", *call).code == 0
    suite = project.path / "suites/bug.yaml"
    assert "file: ../reports/bug.mlir" in suite.read_text()
    assert project.run().only["status"] == "pass"
    suite.write_text("# mine\n")
    assert project.farm("init", "reports/bug.mlir").out.count("Left ") == 2
    assert (suite.read_text(), config.read_text()) == ("# mine\n", "seed: 3\n")


@pytest.mark.slow
def test_accept_leaves_a_programs_file_alone(project):
    program = project.write("bug.mlir", ADD_ONE)
    run = project.run(program, "--target", "iree-cpu", "--flag", "iree=--no-such-flag")
    done = project.farm("accept", run.folder)
    assert done.code == 2 and "`farm init bug.mlir`" in done.err
    assert program.read_text() == ADD_ONE


@pytest.mark.slow
def test_mlir_that_no_parser_takes_or_that_no_reference_runs_still_reaches_the_compiler(project):
    project.write("typo.mlir", ADD_ONE.replace("%x, %one", "%x %one"))
    project.write("call.mlir", DOUBLE["source"].replace(
        "stablehlo.add %x, %x : tensor<3xi32>",
        "stablehlo.custom_call @absent(%x) : (tensor<3xi32>) -> tensor<3xi32>",
    ))  # fmt: skip
    run = project.run("typo.mlir", "call.mlir", "--target", "iree-cpu")
    assert [(x["status"], x["stage"]) for x in run.results.values()] == [("error", "compile")] * 2
    assert "no parser here reads it" in run.err and "its reference cannot run" in run.err


@pytest.mark.slow
def test_every_kind_of_file_runs(project):
    project.write("bytes.mlir", DOUBLE["source"])
    project.write("text.hlo", HLO)
    project.write("helper.py", "SCALE = 2")
    project.write(
        "traced.py", "import jax, helper\nmain = jax.jit(lambda x, y: x @ y * helper.SCALE)"
    )
    project.write(
        "module.py",
        """
        import torch
        class Model(torch.nn.Module):
            def forward(self, x): return x.relu() + 1
        def get_inputs(): return [torch.randn(2, 3)]
        """,
    )
    project.write(
        "export.py",
        """
        import onnx.parser, torch
        from farm_runners.frameworks import stablehlo
        with open("bytes.mlirbc", "wb") as file:  # by the MLIR that the reference reads it with
            stablehlo.parse("bytes.mlir").operation.write_bytecode(file)
        class Lookup(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.table = torch.nn.Embedding(10, 3)
            def forward(self, rows, scale, *, bias): return self.table(rows) * scale + bias
        example = (torch.tensor([1, 9, 3]), 2.0), {"bias": torch.ones(3)}
        torch.export.save(torch.export.export(Lookup(), *example), "archive.pt2")
        onnx.save(onnx.parser.parse_model('''<ir_version: 8, opset_import: ["" : 17]>
            g (float[N, 3] x, int64[2] rows) => (float[2, 3] y) { y = Gather(x, rows) }
        '''), "g.onnx")
        """,
    )
    assert project.call(sys.executable, "export.py").code == 0
    files = ["bytes.mlirbc", "text.hlo", "traced.py", "module.py", "archive.pt2", "g.onnx"]
    run = project.run(*files, "--target", "iree-cpu")
    assert [line["status"] for line in run.results.values()] == ["pass"] * 6, run.text
    assert not (project.path / "__pycache__").exists()
    assert project.farm("init", "archive.pt2", "--target", "iree-cpu").code == 0
    assert project.run().only["status"] == "pass"
