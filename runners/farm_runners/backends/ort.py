"""ONNX Runtime, on its CPU provider."""

import ctypes
import os
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort

from farm_runners import tensors
from farm_runners.calls import timing
from farm_runners.frameworks import onnx_models
from farm_runners.protocol.dtypes import DTYPE_NAMES, EXTENDED, FOUR_BIT
from farm_runners.protocol.invocations import Invocation, InvocationData
from farm_runners.protocol.outcomes import Broken
from farm_runners.tensors import Array

_WEIGHTS_FOLDER = "session.model_external_initializers_file_folder_path"
_SAVED_WEIGHTS_FILE = "session.optimized_model_external_initializers_file_name"


def build(program: str, calls: InvocationData, threads: int, output: str) -> None:
    """Optimise the graph and choose its kernels, and save the result for people to read."""
    model = onnx_models.outline(program, Invocation.all_from(calls))
    options = _options(program, threads)
    options.optimized_model_filepath = f"{output}/optimized.onnx"
    if onnx_models.external_tensors(model):  # they may not fit in one file
        options.add_session_config_entry(_SAVED_WEIGHTS_FILE, "optimized.data")
    _session(model, options)


def execute(program: str, calls: InvocationData, threads: int, output: str) -> None:
    # Load the original model, as a user would: a saved graph is not optimised in the same way.
    invocations = Invocation.all_from(calls)
    model = onnx_models.outline(program, invocations)
    session = _session(model, _options(program, threads))
    for call in invocations:
        arrays = onnx_models.feeds(model, call.folder())  # They own the memory of the values below.
        outputs = session.run_with_ort_values(None, _to_values(arrays))
        tensors.save_all(call.folder(output), map(_to_array, outputs))


def time_runs(program: str, calls: InvocationData, threads: int) -> float:
    invocations = Invocation.all_from(calls)
    model = onnx_models.outline(program, invocations)
    arrays = [onnx_models.feeds(model, call.folder()) for call in invocations]
    feeds = list(map(_to_values, arrays))
    options = _options(program, threads)
    options.enable_cpu_mem_arena = True  # the default, which is what users run with
    session = _session(model, options)
    return timing.seconds_of(lambda: [session.run_with_ort_values(None, each) for each in feeds])


def _options(program: str, threads: int) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.enable_cpu_mem_arena = False  # so that new buffers come from malloc, and are poisoned
    options.log_severity_level = 3
    options.add_session_config_entry(_WEIGHTS_FOLDER, os.path.dirname(os.path.abspath(program)))
    return options


def _to_values(arrays: dict[str, Array]) -> dict[str, Any]:
    return {name: _to_value(array) for name, array in arrays.items()}


def _session(model: Any, options: Any) -> Any:
    return ort.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=0
    )


def _to_value(array: Array) -> Any:
    if tensors.dtype_name(array) not in EXTENDED:
        return ort.OrtValue.ortvalue_from_numpy(array)
    raw = tensors.packed(array) if tensors.dtype_name(array) in FOUR_BIT else array
    kind = int(onnx.helper.np_dtype_to_tensor_dtype(array.dtype))
    value = ort.OrtValue.ortvalue_from_shape_and_type(array.shape, kind)
    ctypes.memmove(value.data_ptr(), raw.tobytes(), raw.nbytes)
    return value


def _to_array(value: Any) -> Array:
    if not value.is_tensor():
        raise Broken(f"the farm does not handle an output of {value.data_type()}")
    dtype = onnx.helper.tensor_dtype_to_np_dtype(value.element_type())
    if dtype.kind == "O":
        raise Broken("the farm does not handle tensors of strings")
    raw = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    if DTYPE_NAMES.get(dtype.name) in FOUR_BIT:
        return tensors.unpacked(np.frombuffer(raw, np.uint8), dtype, value.shape())
    return np.frombuffer(raw, dtype).reshape(value.shape())
