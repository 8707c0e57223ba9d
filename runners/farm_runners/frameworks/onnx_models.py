"""A suite's ONNX model, held to the case's inputs."""

from typing import Any

import onnx

from farm_runners import tensors
from farm_runners.protocol.outcomes import Broken
from farm_runners.tensors import Array


def load(program: str, dynamic: list[list[int]] | None = None, opset: int | None = None) -> Any:
    """`dynamic` has, for each input, the dimensions that are to be unknown."""
    try:
        model = onnx.load(program)
    except Exception as error:
        raise Broken(f"the program is no ONNX model: {error}") from error
    try:
        model = onnx.version_converter.convert_version(model, opset) if opset else model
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
    sizes = [dim.dim_value if dim.HasField("dim_value") else -1 for dim in kind.shape.dim]
    if not kind.HasField("shape"):
        sizes = [-1] * array.ndim
    return (
        kind.elem_type == onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        and len(sizes) == array.ndim
        and all(size < 0 or size == given for size, given in zip(sizes, array.shape, strict=True))
    )
