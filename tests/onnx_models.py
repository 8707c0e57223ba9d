"""Small ONNX models, for the tests of targets that read them."""

import onnx
from onnx import TensorProto, helper


def write_model(project, name, operator, dtype=TensorProto.FLOAT):
    """One operator on three elements, beside the suites."""
    x, y = (helper.make_tensor_value_info(value, dtype, [3]) for value in "xy")
    graph = helper.make_graph([helper.make_node(operator, ["x"], ["y"])], "g", [x], [y])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, path := project.write(f"suites/{name}", ""))
    return path
