"""Loads a suite's ONNX model, and checks it against the case's inputs."""

import math
import os
from collections.abc import Sequence
from typing import Any

import onnx
from onnx import external_data_helper

from farm_runners import tensors
from farm_runners.protocol.actions import INPUTS
from farm_runners.protocol.invocations import Invocation
from farm_runners.protocol.outcomes import Broken
from farm_runners.tensors import Array

# Tensors up to this size may be shapes or axes, whose values ONNX's passes read.
_SMALL_ELEMENTS = 1024
_MOST_BYTES_IN_ONE_FILE = (2 << 30) - (64 << 20)  # protobuf's limit, less room for the graph


def load(program: str, opset: int | None = None) -> Any:
    """Load a model as `outline` does, with all its weights."""
    return with_weights(outline(program, opset=opset), program)


def outline(program: str, calls: Sequence[Invocation] = (), opset: int | None = None) -> Any:
    """Load a model but for its large external weights, converted to `opset` if one is given.

    It is to serve `calls`, whose dynamic dimensions become unknown. ONNX's passes serialise a
    model, which fails past 2 GB, so they are given this.
    """
    try:
        model = onnx.load(program, load_external_data=False)
    except Exception as error:
        raise Broken(f"the program is no ONNX model: {error}") from error
    for tensor in external_tensors(model):
        if math.prod(tensor.dims) <= _SMALL_ELEMENTS:
            _read(tensor, program)
    if opset:
        try:
            model = onnx.version_converter.convert_version(model, opset)
        except Exception as error:
            raise Broken(f"ONNX cannot convert the model to opset {opset}: {error}") from error
    # Each is checked before any dimension is freed, since the model may rely on its own sizes.
    for call, taken in [(call, arguments(model, call.folder())) for call in calls]:
        for value, dims in zip(taken, call.dynamic, strict=False):
            for dim in dims:
                value.type.tensor_type.shape.dim[dim].dim_param = f"{value.name}_{dim}"
    return model


def with_weights(model: Any, program: str) -> Any:
    """Read a model's external weights into it, from beside `program`, and return it."""
    for tensor in external_tensors(model):
        _read(tensor, program)
    return model


def external_tensors(model: Any) -> list[Any]:
    every = external_data_helper._get_all_tensors(model)
    return list(filter(external_data_helper.uses_external_data, every))


def _read(tensor: Any, program: str) -> None:
    try:
        external_data_helper.load_external_data_for_tensor(tensor, os.path.dirname(program))
    except (onnx.checker.ValidationError, OSError, ValueError) as error:
        raise Broken(f"the model's external data cannot be read: {error}") from error
    tensor.data_location = onnx.TensorProto.DEFAULT
    del tensor.external_data[:]


def fits_in_one_file(model: Any) -> bool:
    every = external_data_helper._get_all_tensors(model)
    return sum(len(tensor.raw_data) for tensor in every) <= _MOST_BYTES_IN_ONE_FILE


def feeds(model: Any, folder: str = INPUTS) -> dict[str, Array]:
    names = (value.name for value in arguments(model, folder))
    return dict(zip(names, tensors.load_inputs(folder=folder), strict=True))


def arguments(model: Any, folder: str = INPUTS) -> list[Any]:
    constants = {initializer.name for initializer in model.graph.initializer}
    taken = [value for value in model.graph.input if value.name not in constants]
    inputs = list(tensors.load_inputs(True, folder))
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
