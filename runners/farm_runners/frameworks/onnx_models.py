"""Loads a suite's ONNX model, and checks it against the case's inputs."""

from typing import Any

import onnx

from farm_runners import tensors
from farm_runners.protocol.outcomes import Broken
from farm_runners.tensors import Array


def load(program: str, dynamic: list[list[int]] | None = None, opset: int | None = None) -> Any:
    """Load a model, converted to `opset` if one is given.

    `dynamic` has, for each input, the dimensions that are to be unknown.
    """
    try:
        model = onnx.load(program)
    except Exception as error:
        raise Broken(f"the program is no ONNX model: {error}") from error
    if opset:
        try:
            model = onnx.version_converter.convert_version(model, opset)
        except Exception as error:
            raise Broken(f"ONNX cannot convert the model to opset {opset}: {error}") from error
    for value, dims in zip(arguments(model), dynamic or [], strict=False):
        for dim in dims:
            value.type.tensor_type.shape.dim[dim].dim_param = f"{value.name}_{dim}"
    return model


def feeds(model: Any) -> dict[str, Array]:
    names = (value.name for value in arguments(model))
    return dict(zip(names, tensors.load_inputs(), strict=True))


def arguments(model: Any) -> list[Any]:
    constants = {initializer.name for initializer in model.graph.initializer}
    taken = [value for value in model.graph.input if value.name not in constants]
    inputs = list(tensors.load_inputs(mapped=True))
    if len(taken) != len(inputs):
        raise Broken(f"the model takes {len(taken)} inputs, and the case has {len(inputs)}")
    for value, array in zip(taken, inputs, strict=True):
        # The evaluator takes anything, so the runtime's refusal would be blamed on the compiler.
        if not _fits(value.type.tensor_type, array):
            wanted = onnx.helper.printable_value_info(value)
            raise Broken(f"the model takes {wanted}, not {tensors.describe(array)}")
    return taken


def _fits(kind: Any, array: Array) -> bool:
    if kind.elem_type != onnx.helper.np_dtype_to_tensor_dtype(array.dtype):
        return False
    if not kind.HasField("shape"):
        return True
    if len(kind.shape.dim) != array.ndim:
        return False
    for dim, size in zip(kind.shape.dim, array.shape, strict=True):
        is_static = dim.HasField("dim_value") and dim.dim_value >= 0
        if is_static and dim.dim_value != size:
            return False
    return True
