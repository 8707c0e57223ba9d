"""Installed packages that add targets, front ends and importers, and the examples."""

import os
import sys

import pytest

from bare_install import uv
from harness import DOUBLE, ROOT
from onnx_models import write_model

EXAMPLES = ROOT / "examples"
NEGATE = {"frontend": "onnx", "file": "neg.onnx", "inputs": ["3xf32=1 2 3"], "targets": ["tvm-cpu"]}


@pytest.fixture(scope="module")
def tvm_site(tmp_path_factory):
    """The example, installed from its own wheel."""
    folder = tmp_path_factory.mktemp("farm-tvm")
    uv("build", "--wheel", EXAMPLES / "farm-tvm", "--out-dir", folder)
    site = ["--python", sys.executable, "--target", folder / "site"]
    uv("pip", "install", "--no-deps", *site, *folder.glob("*.whl"))
    return folder / "site"


@pytest.fixture
def tvm(project, tvm_site):
    project.env["PYTHONPATH"] = str(tvm_site)
    write_model(project, "neg.onnx", "Neg")
    project.suite(
        NEGATE | {"name": "right", "reference": {"outputs": ["3xf32=-1 -2 -3"]}},
        NEGATE | {"name": "wrong", "reference": {"outputs": ["3xf32=1 2 3"]}},
    )


def statuses(run):
    return {result["case"]: result["status"] for result in run.results.values()}


@pytest.mark.quick
def test_the_example_is_short():
    files = (EXAMPLES / "farm-tvm").rglob("*.*")
    assert sum(len(f.read_text().splitlines()) for f in files if f.suffix != ".pyc") <= 60


@pytest.mark.slow
def test_the_example_is_cached_packed_reproduced_and_examined(project, tvm):
    first = project.run("-j", "1")
    assert statuses(first) == {"right": "pass", "wrong": "mismatch"}
    assert "tvm-cpu/compile" in first["wrong"]["cached"]  # the two cases have one model
    assert first["right"]["versions"].keys() >= {"apache-tvm", "farm-tvm"}
    assert project.call("sh", first.folder / first["wrong"]["dir"] / "repro.sh").code == 1
    assert project.farm("pack", "-o", "tvm.farm").code == 0
    assert statuses(project.run("tvm.farm")) == statuses(first)
    assert ["tvm-cpu", "runs"] in map(str.split, project.farm("doctor").out.splitlines())


@pytest.mark.slow
def test_the_example_runs_on_a_cluster(project, tvm, cluster):
    cluster.add_workers({})
    run = project.run("--scheduler", cluster.address)
    assert statuses(run) == {"right": "pass", "wrong": "mismatch"}
    assert (run.folder / run["wrong"]["dir"] / "repro.sh").exists()


def test_the_example_of_commands(project):
    wrong = {"name": "wrong", "reference": {"outputs": ["3xi32=1"]}}
    project.suite(DOUBLE | {"name": "right"}, DOUBLE | wrong)
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    only = ["--also", "by-commands", "--target", "by-commands"]
    run = project.run("--config", EXAMPLES / "commands/farm.yaml", *only, env={"PATH": path})
    assert statuses(run) == {"right": "pass", "wrong": "mismatch"}


def test_a_misspelt_form_is_named(project):
    project.suite(DOUBLE | {"name": "a"})
    project.write(
        "farm.yaml", "targets: {mine: {accepts: stabelhlo, run: [cp, '{program}', '{outputs}']}}"
    )
    listed = project.farm("list", "--config", "farm.yaml", "--also", "mine", "--target", "mine")
    assert listed.code == 2 and "it accepts stabelhlo, and they give stablehlo" in listed.text


def install(project, name, module, **entry_points):
    project.write(f"site/{name}.py", module)
    info = f"site/{name}-1.0.dist-info"
    project.write(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    groups = (f"[compiler_farm.{group}]\n{line}\n" for group, line in entry_points.items())
    project.write(f"{info}/entry_points.txt", "".join(groups))
    project.env["PYTHONPATH"] = str(project.path / "site")


@pytest.mark.parametrize(
    ("module", "words"),
    [
        ("import no_such_compiler", "No module named 'no_such_compiler'"),
        ("raise SystemExit(7)", "SystemExit"),
        ("Npu = 3", "is no Target"),
        (
            "from farm.targets import Target\nclass Npu(Target):\n    accepts = ('stablehlo',)\n"
            "    def run(self, job): return 1 / 0",
            "ZeroDivisionError",
        ),
    ],
    ids=["import", "exit", "type", "planning"],
)
def test_a_broken_plug_in_is_named_and_costs_only_its_own_jobs(project, module, words):
    install(project, "vendor", module, targets="npu = vendor:Npu")
    project.suite(DOUBLE | {"name": "c", "targets": ["iree-cpu", "npu"]})
    run = project.run()
    assert (run.code, run["iree-cpu"]["status"], run["npu"]["status"]) == (3, "pass", "broken")
    assert "vendor" in run["npu"]["message"] and words in run["npu"]["message"]


def test_a_plug_in_is_loaded_only_when_it_is_used(project):
    install(project, "vendor", "open('loaded', 'w')", targets="npu = vendor:Npu")
    project.suite(DOUBLE | {"name": "c"})
    assert project.run().code == 0 and not (project.path / "loaded").exists()


FRONT_END_AND_IMPORTER = f"""
from pathlib import Path
from farm.targets import Corpus, Frontend, Importer, Piece, Runner, Step

RUNNER = Runner("vendor", "vendor", template=())
WORDS = Frontend(".txt", ("stablehlo",), ("iree-cpu",), RUNNER)
CORPUS = Importer(lambda request: Corpus("words", "Words", [
    Piece(word, "words", Step("import", "import", RUNNER.call("convert", word=word)))
    for word in ("add", "multiply")
]))

def lower(program, output, **_):
    Path(output).write_text({DOUBLE["source"]!r}.replace("add", Path(program).read_text()))

def convert(word):
    case = dict(inputs={DOUBLE["inputs"]}, reference={DOUBLE["reference"]})
    return [dict(case, name=word, source=word)]
"""


def test_a_plug_in_adds_a_front_end_and_an_importer(project):
    points = {"frontends": "words = vendor:WORDS", "importers": "words = vendor:CORPUS"}
    install(project, "vendor", FRONT_END_AND_IMPORTER, **points)
    imported = project.farm("import", "words", "--out", "suites")
    assert imported.code == 0, imported.text
    assert statuses(project.run()) == {"add": "pass", "multiply": "mismatch"}


REFERENCE = """
from farm.targets import Reference, Runner

class Scaled(Reference):
    takes_setting = True

    def objection(self, frontend, keeps_state):
        return None if self.setting else "cannot be scaled by nothing"

    def steps(self, job):
        folders = {"inputs": job.inputs, "outputs": job.outputs}
        return [job.step(Runner("vendor", "vendor").call("scale", by=self.setting, **folders))]

class Faulty(Reference):
    def steps(self, job):
        return 1 / 0

def scale(by, inputs, outputs):
    from farm_runners.tensors import load_inputs, save_all
    save_all(outputs, [x * by for x in load_inputs(folder=inputs)])
"""


def test_a_plug_in_adds_a_reference(project):
    install(project, "vendor", REFERENCE, references="scaled = vendor:Scaled\nbad = vendor:Faulty")
    calls = [{"inputs": DOUBLE["inputs"]}, {"inputs": ["3xi32=7"]}]
    project.suite(
        DOUBLE | {"name": "right", "reference": {"scaled": 2}},
        DOUBLE | {"name": "calls", "reference": {"scaled": 2}, "inputs": [], "calls": calls},
        DOUBLE | {"name": "wrong", "reference": {"scaled": 3}},
        DOUBLE | {"name": "faulty", "reference": "bad"},
    )
    run = project.run()
    expected = {"right": "pass", "calls": "pass", "wrong": "mismatch", "faulty": "broken"}
    assert statuses(run) == expected and run["right"]["versions"]["vendor"] == "1.0"
    assert "the plug-in `bad` of vendor failed: ZeroDivisionError" in run["faulty"]["message"]
    project.farm("pack", "-k", "not faulty", "-o", "s.farm")
    elsewhere = project.run("s.farm", env={"PYTHONPATH": ""})
    assert statuses(elsewhere).items() <= expected.items() and len(elsewhere.results) == 3

    written = [{"scaled": 0}, {"scale": 2}, "scaled"]
    project.suite(*(DOUBLE | {"name": f"c{at}", "reference": x} for at, x in enumerate(written)))
    mistakes = project.farm("check").err
    assert "cannot be scaled by nothing" in mistakes and "did you mean `scaled`?" in mistakes
    assert "`scaled` is not allowed here" in mistakes


def test_listing_imports_no_compiler(project):
    done = project.call(
        sys.executable, "-X", "importtime", "-m", "farm", "list", "--also", "ort-cpu"
    )
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.err.splitlines()}
    assert "pydantic" in imported
    assert not imported & {"iree", "jax", "numpy", "onnx", "onnxruntime", "torch", "torch_mlir"}
