"""The targets that a case gets only on request, each with its real compiler."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from harness import DOUBLE
from onnx_models import write_model

LAYER = """
import torch

class main(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(4, 3)

    def forward(self, x, half):
        return self.linear(x).relu().cumsum(0), half * 2
"""
TORCH = {
    "frontend": "torch",
    "source": LAYER,
    "inputs": [{"shape": [5, 4], "dtype": "f32", "dynamic": [0]}, "3xbf16=1 2 3"],
}


def outcomes(run):
    return {(r["case"], r["target"]): (r["status"], r["stage"]) for r in run.results.values()}


def test_linalg_inserts_in_place_and_has_adaptive_pooling(project):
    draws = "torch.multinomial(x, 1 << 18, replacement=True).double().mean()"
    programs = {
        "draws": (draws, "100xf32=1"),  # a copy of all the draws for each would take 512 GB
        "pool": ("torch.nn.functional.adaptive_max_pool2d(x, (3, 5))", "1x2x7x8xf32=random"),
    }
    cases = (
        {"name": name, "source": f"import torch\ndef main(x): return {body}", "inputs": [x]}
        for name, (body, x) in programs.items()
    )
    usual = {"frontend": "torch", "targets": ["linalg-cpu"], "memory": "2GiB"}
    project.suite(*cases, defaults=usual | {"tolerance": {"rtol": 0.01}})
    run = project.run()
    assert run.code == 0, run.text


@pytest.mark.slow
def test_torch_runs_without_iree_and_a_failure_says_where_it_passed(project):
    spoilt = {"like": "linalg-cpu", "passes": [{"tool": str(project.path / "suites/spoil")}]}
    project.tool("spoil", 'sed s/arith.mulf/arith.divf/ "$1" > "$3"')
    project.write("farm.yaml", repr({"targets": {"spoilt": spoilt}}))
    untraceable = "import torch\ndef main(x):\n    torch._dynamo.graph_break()\n    return x + 1"
    project.suite(
        TORCH | {"name": "layer", "targets": ["linalg-cpu", "inductor-cpu", "inductor-cuda"]},
        TORCH
        | {"name": "eager", "source": untraceable, "inputs": ["2xf32=1"]}
        | {"targets": ["inductor-cpu"]},
    )
    run = project.run("--config", "farm.yaml", "--also", "spoilt")
    assert {job: status for job, (status, _) in outcomes(run).items()} == {
        ("layer", "linalg-cpu"): "pass",
        ("layer", "inductor-cpu"): "pass",
        ("layer", "inductor-cuda"): "skipped",
        ("layer", "spoilt"): "mismatch",
        ("eager", "inductor-cpu"): "error",
    }
    for report in (run.out, (run.folder / "junit.xml").read_text()):
        assert "the same case passed on linalg-cpu, inductor-cpu" in report
    assert "which passed on `linalg-cpu`" in (run.folder / "summary.md").read_text()


@pytest.mark.slow
def test_inductor_says_what_it_lacks(project, gpus):
    gpus("GPU-aaaaaaaa-0000-0000-0000-000000000000")
    project.suite(TORCH | {"name": "c", "targets": ["inductor-cpu", "inductor-cuda"]})
    run = project.run("--config", "config.yaml", env={"CXX": "/no/such/compiler"})
    assert run["-cpu"]["status"] == "skipped" and "C++ compiler" in run["-cpu"]["message"]
    assert run["-cuda"]["status"] in ("skipped", "broken") and not run["-cuda"]["device"]


def test_onnx_runs_on_its_own_runtime_and_through_linalg(project):
    write_model(project, "neg.onnx", "Neg")
    write_model(project, "half.onnx", "Identity", TensorProto.BFLOAT16)
    unknown = onnx.load(write_model(project, "unknown.onnx", "Neg"))
    unknown.graph.node[0].CopyFrom(helper.make_node("NoSuchOp", ["x"], ["y"]))
    onnx.save(unknown, project.path / "suites/unknown.onnx")
    np.save(project.path / "suites/x.npy", np.array([1, 2, 3], "float32"))
    case = {"frontend": "onnx", "file": "neg.onnx", "inputs": ["@x.npy"], "targets": ["ort-cpu"]}
    literal = {"reference": {"outputs": ["3xf32=1 2 3"]}}
    project.suite(
        case | {"name": "right", "targets": ["ort-cpu", "linalg-cpu"]},
        case | {"name": "half", "file": "half.onnx", "inputs": ["3xbf16=1 2 3"]},
        case | literal | {"name": "wrong"},
        case | literal | {"name": "unknown", "file": "unknown.onnx"},
        case | literal | {"name": "misfit", "inputs": ["3xi32=1"]},
    )
    assert outcomes(project.run()) == {
        ("right", "ort-cpu"): ("pass", "compare"),
        ("right", "linalg-cpu"): ("pass", "compare"),
        ("half", "ort-cpu"): ("pass", "compare"),
        ("wrong", "ort-cpu"): ("mismatch", "compare"),
        ("unknown", "ort-cpu"): ("error", "compile"),
        ("misfit", "ort-cpu"): ("broken", "compile"),
    }


def test_irees_other_back_ends(project):
    project.suite(DOUBLE | {"name": "c", "targets": ["iree-cpu", "iree-cuda"]})
    run = project.run("--also", "iree-vmvx", "--also", "iree-hip")
    assert run["vmvx"]["status"] == "pass"
    assert (run["hip"]["status"], run["hip"]["arch"]) == ("compiled", "gfx942")


@pytest.mark.parametrize("target", ["inductor-cpu", "ort-cpu", "linalg-cpu"])
def test_a_program_that_a_target_cannot_read_is_a_mistake(project, target):
    project.suite(DOUBLE | {"name": "c", "targets": [target]})
    done = project.farm("check")
    assert done.code == 2 and "the front end gives stablehlo" in done.err
