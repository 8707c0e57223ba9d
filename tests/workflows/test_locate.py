"""`farm locate`, on faults that a pass plants and on live ones."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from harness import DOUBLE
from shipped_cases import shipped

DEEP = """import torch
class Block(torch.nn.Linear):
    def forward(self, x, is_odd):
        y = x + torch.tanh(super().forward(x))
        return swing(y) if is_odd else y
def swing(x):
    return torch.sin(x)
class main(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleList(Block(8, 8) for _ in range(30))
    def forward(self, x):
        for at, layer in enumerate(self.layers):
            x = layer(torch.nn.functional.layer_norm(x, [8]), at == 21)
        return x.max(1)
"""
JAX = """import jax, jax.numpy as jnp
def main(x):
    y = jax.nn.softmax(x @ x.T)
    y, _ = jax.lax.scan(lambda c, row: (c + row, None), y, y)
    with jax.named_scope("head"):
        z = jnp.where(y > 0.1, jnp.sin(y), 0)
    return z.sum(0)
"""
STABLEHLO = """func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
  %y = stablehlo.add %x, %x : tensor<3xf32>
  %z = stablehlo.sine %y : tensor<3xf32>
  %w = stablehlo.multiply %z, %x : tensor<3xf32>
  return %w : tensor<3xf32>
}"""


def planted(project, old, new):
    project.tool("plant", f'sed "s/{old}/{new}/" "$1" > "$3"')
    return {"name": "c", "passes": [{"tool": "plant"}]}


def locate(project, case):
    project.suite(case)
    run = project.run()
    assert run.only["status"] == "mismatch", run.out
    folder = f"{run.folder.name}/{run.only['dir']}"
    assert f"locate: farm locate {folder} --out" in run.out
    located = project.farm("locate", folder, "--out", "small")
    assert located.code == 0, located.text
    assert project.run("small").only["status"] == "mismatch"
    return located.out, (project.path / "small/suite.yaml").read_text()


@pytest.mark.slow
def test_a_torch_operation_is_named_with_its_line_and_module(project):
    project.write("suites/deep.py", DEEP)
    case = {"frontend": "torch", "file": "deep.py", "targets": ["iree-cpu"]}
    case |= {"inputs": [{"shape": [4, 8], "dtype": "f32", "dynamic": [0]}]}
    said, small = locate(project, case | planted(project, "aten.sin ", "aten.cos "))
    assert "The first wrong operation is aten.sin.default, in layers.21" in said
    assert "suites/deep.py:7: return torch.sin(x)" in said
    assert "How the error grows" in said and "3 compiles" in said
    assert small.count("torch.ops.") == 1


@pytest.mark.parametrize(
    ("frontend", "source", "shape", "words"),
    [
        ("jax", JAX, "4x4", ["stablehlo.sine, in head", "program.py:6: z = jnp.where("]),
        ("stablehlo", STABLEHLO, "3", ["is stablehlo.sine", "program.mlir:3: %z ="]),
    ],
    ids=["jax", "stablehlo"],
)
@pytest.mark.slow
def test_a_stablehlo_operation_is_named(project, frontend, source, shape, words):
    case = {"frontend": frontend, "source": source, "targets": ["xla-cpu"]}
    case |= {"inputs": [f"{shape}xf32=random"]}
    said, small = locate(project, case | planted(project, "hlo.sine", "hlo.cosine"))
    assert all(word in said for word in words), said
    assert small.count("= stablehlo.") == 1


@pytest.mark.slow
def test_an_onnx_node_is_named(project):
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [3]) for name in "xy")
    nodes = [
        helper.make_node("Mul", ["x", "w"], ["a"]),
        helper.make_node("Add", ["a", "w"], ["b"], name="/block/Add"),
        helper.make_node("Neg", ["b"], ["y"]),
    ]
    weight = numpy_helper.from_array(np.array([1, 2, 3], "float32"), "w")
    graph = helper.make_graph(nodes, "g", [x], [y], [weight])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    project.write("suites/m.onnx", "").write_bytes(model.SerializeToString())
    case = {"frontend": "onnx", "file": "m.onnx", "targets": ["iree-cpu"]}
    case |= {"inputs": ["3xf32=random"]}
    said, _ = locate(project, case | planted(project, "onnx.Add", "onnx.Sub"))
    assert "is Add, in /block/Add" in said and "suites/m.onnx, node 1" in said


@pytest.mark.slow
def test_rounding_that_builds_up_is_not_laid_on_an_operation(project):
    source = """import jax.numpy as jnp
def main(x):
    for _ in range(9):
        x = jnp.sin(x * 3)
    return x"""
    case = {"frontend": "jax", "source": source, "targets": ["xla-cpu"]}
    case |= {"inputs": ["64xf32=random"], "tolerance": {"rtol": 1e-5, "atol": 1e-5}}
    said, _ = locate(project, case | planted(project, "3.000000e+00", "3.000002e+00"))
    assert "the error builds up" in said and "first wrong" not in said
    rows = said.partition("How the error grows")[2].splitlines()[1:-2]
    assert float(rows[-1].split()[1]) > 20 * float(rows[2].split()[1])


@pytest.mark.slow
def test_a_fault_of_fusion_has_its_span(project):
    # It strikes only while no value between the sum and the sine is an output.
    project.tool(
        "fuse",
        """
        grep -q 'return [^ ]*,' "$1" || ! grep -q 'hlo.add' "$1" && exec cp "$1" "$3"
        sed s/hlo.sine/hlo.cosine/ "$1" > "$3"
        """,
    )
    case = {"name": "c", "frontend": "stablehlo", "source": STABLEHLO, "targets": ["xla-cpu"]}
    said, small = locate(project, case | {"inputs": ["3xf32=random"], "passes": [{"tool": "fuse"}]})
    assert "the fault goes when values are looked at" in said and "has 2 operations" in said
    assert "multiply" not in small


def test_mlir_of_any_dialect_is_cut_by_its_outputs(project):
    said, _ = locate(project, shipped("live_faults", "bias_returned_unchanged"))
    assert "linalg.matvec" in said and "program.mlir:2" in said


def test_what_cannot_be_located_is_refused(project):
    project.suite(
        DOUBLE | {"name": "error", "source": "func.func @main( {"},
        DOUBLE | {"name": "mistaken", "reference": {"outputs": ["3xi32=0"]}},
    )
    run = project.run()
    error, mistaken = (run.folder / run[name]["dir"] for name in ("error", "mistaken"))
    refused = project.farm("locate", error, "--out", "a")
    assert refused.code == 2 and "farm reduce" in refused.err
    unseen = project.farm("locate", mistaken, "--out", "b")
    assert unseen.code == 3 and "the case's reference is wrong" in unseen.err
    late = project.farm("locate", mistaken, "--out", "c", "--budget", "0")
    assert late.code == 3 and "budget" in late.err


@pytest.mark.slow
def test_a_fault_in_a_backward_pass_is_located(project):
    source = "import torch\ndef main(x): return (x * 3).sin().tanh()"
    case = planted(project, "aten.cos", "aten.sin") | {"frontend": "torch", "source": source}
    case |= {"targets": ["iree-cpu"], "inputs": ["4xf32=random"], "options": {"backward": True}}
    said, _ = locate(project, case)
    assert "cos" in said


@pytest.mark.parametrize("frontend", ["jax", pytest.param("torch", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_the_first_wrong_call_is_located(project, frontend):
    library = {"jax": "jax.numpy", "torch": "torch"}[frontend]
    source = (
        f"import {library} as m\ndef main(x): return x + 1\ndef other(x): return m.sin(x * 2) + x"
    )
    calls = [{"inputs": ["3xf32=random"]}, {"entry": "other", "inputs": ["5xf32=random"]}]
    old, new = {"jax": ("hlo.sine", "hlo.cosine"), "torch": ("aten.sin", "aten.cos")}[frontend]
    case = planted(project, old, new) | {"frontend": frontend, "source": source, "calls": calls}
    said, _ = locate(project, case | {"targets": ["iree-cpu"]})
    assert "The first wrong call is call 1" in said and "sin" in said
