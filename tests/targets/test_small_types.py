"""Types of eight and four bits."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

FLOATS = ["f8E4M3FN", "f8E5M2", "f8E4M3FNUZ", "f8E5M2FNUZ", "f4E2M1FN"]
VALUES = dict.fromkeys(FLOATS, "0.5 -1.5 3 1") | {"i4": "-8 7 -1 2", "ui4": "15 0 9 3"}
CONVERT = """func.func @main(%x: tensor<4xFROM>) -> tensor<4xTO> {
  %y = stablehlo.convert %x : (tensor<4xFROM>) -> tensor<4xTO>
  return %y : tensor<4xTO>
}"""


def conversion(name, source, target, values, **keys):
    text = CONVERT.replace("FROM", source).replace("TO", target)
    case = {"name": name, "frontend": "stablehlo", "source": text, "targets": ["xla-cpu"]}
    reference = {"outputs": [f"4x{target}={values}"]}
    return case | {"inputs": [f"4x{source}={values}"], "reference": reference} | keys


@pytest.mark.slow
def test_each_crosses_to_and_from_the_compilers_and_the_interpreter(project):
    cases = []
    for dtype, values in VALUES.items():
        wide = "f32" if dtype in FLOATS else "i32"
        both = {"targets": ["xla-cpu", "iree-cpu"]} if dtype != "f4E2M1FN" else {}  # IREE has none
        cases += [
            conversion(f"from_{dtype}", dtype, wide, values, **both),
            conversion(f"to_{dtype}", wide, dtype, values, **both),
            conversion(f"interpreted_{dtype}", dtype, dtype, values, reference="interpreter"),
            conversion(f"random_{dtype}", dtype, wide, "random", reference="interpreter"),
        ]
    project.suite(*cases)
    run = project.run()
    assert {r["status"] for r in run.results.values()} == {"pass"}, run.out


@pytest.mark.parametrize(("dtype", "near"), [("f8E5M2", "0.5 -1.5 3.5 1"), ("i4", "-8 7 -2 2")])
def test_the_next_value_is_a_mismatch(project, dtype, near):
    reference = {"outputs": [f"4x{dtype}={near}"]}
    project.suite(conversion("c", dtype, dtype, VALUES[dtype], reference=reference))
    result = project.run().only
    assert (result["status"], result["difference"]["elements"]) == ("mismatch", 1)


@pytest.mark.slow
def test_torch_and_onnx_take_them(project):
    takes, gives = (
        helper.make_tensor_value_info(name, kind, [3])
        for name, kind in (("x", TensorProto.INT4), ("y", TensorProto.FLOAT))
    )
    cast = helper.make_node("Cast", ["x"], ["y"], to=TensorProto.FLOAT)
    graph, opsets = helper.make_graph([cast], "g", [takes], [gives]), [helper.make_opsetid("", 21)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    project.write("suites/m.onnx", "").write_bytes(model.SerializeToString())
    np.save(project.path / "suites/x.npy", np.array([0.5, 2, 3], ml_dtypes.float8_e4m3fn))
    torch = {"frontend": "torch"}
    torch |= {"source": "def main(x): return x.float(), x[1:]", "targets": ["iree-cpu"]}
    onnx = {"frontend": "onnx", "file": "m.onnx", "targets": ["ort-cpu"]}
    project.suite(
        onnx | {"name": "onnx", "inputs": ["3xi4=-8 7 -1"]},
        torch | {"name": "torch", "inputs": ["3xfloat8_e4m3fn=@x.npy"]},
        torch | {"name": "unsaid", "inputs": ["@x.npy"]},
    )
    run = project.run()
    assert (run["onnx"]["status"], run["torch"]["status"]) == ("pass", "pass"), run.out
    assert "does not say its dtype" in run["unsaid"]["message"]
