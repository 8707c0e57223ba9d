"""The node tests of the onnx package, which ships them as modules that generate them on import."""

import importlib
import pkgutil
import warnings
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import onnx
from onnx.backend.test.case import node as generated

from farm_runners.importers import cases
from farm_runners.importers.cases import Entry, Refused, Tolerance
from farm_runners.protocol.dtypes import DTYPE_NAMES
from farm_runners.tensors import Array

_BF16_RTOL = 2**-6  # the least that ONNX's own test runner allows


def generators() -> list[str]:
    folder = Path(generated.__file__).parent
    packages = [path.parent for path in folder.rglob("__init__.py")]
    return sorted(
        ".".join([*package.relative_to(folder).parts, module.name])
        for package in packages
        for module in pkgutil.iter_modules([str(package)])
        if not module.ispkg
    )


def convert(generator: str, home: str, suite: str) -> list[Entry]:
    np.random.seed(0)
    with (
        warnings.catch_warnings(action="ignore"),  # they overflow and divide by zero on purpose
        patch("numpy.empty", np.zeros),  # some give uninitialised memory as an input
    ):
        importlib.import_module(f"{generated.__name__}.{generator}")
    # `collect_testcases` gives the same list, but only after running every generator.
    tests = generated._NodeTestCases
    return [cases.entry(test.name, partial(_convert, test, home, suite)) for test in tests]


def _convert(test: Any, home: str, suite: str) -> Entry:
    if len(test.data_sets) != 1:
        raise Refused("it has several sets of data")
    graph = test.model.graph
    given, expected = test.data_sets[0]
    inputs = [_tensor(*pair) for pair in zip(graph.input, given, strict=True)]
    outputs = [_tensor(*pair) for pair in zip(graph.output, expected, strict=True)]
    feeds = {value.name: x for value, x in zip(graph.input, inputs, strict=True)}
    if any(_is_random(node, feeds) for node in graph.node):
        raise Refused("its expected output is one draw of random numbers")
    file = Path(suite, test.name, "model.onnx")
    model = test.model.SerializeToString()
    return cases.write(home, file, model, inputs, outputs, [_tolerance(test, x) for x in outputs])


def _tensor(declared: Any, value: Any) -> Array:
    kind = declared.type.WhichOneof("value").removesuffix("_type")
    if kind != "tensor":
        raise Refused(f"the suite format has no {kind} values")
    element = declared.type.tensor_type.elem_type
    dtype = onnx.helper.tensor_dtype_to_np_dtype(element)
    if dtype.name not in DTYPE_NAMES:
        name = onnx.TensorProto.DataType.Name(element).lower()
        raise Refused(f"the suite format has no tensors of {name}")
    is_proto = isinstance(value, onnx.TensorProto)
    array: Array = onnx.numpy_helper.to_array(value) if is_proto else np.asarray(value)
    if array.dtype != dtype:
        raise Refused(f"its data is {array.dtype.name} where its model declares {dtype.name}")
    return array


def _is_random(node: Any, feeds: dict[str, Array]) -> bool:
    if node.op_type == "Dropout":
        ratio, training = (*node.input, "", "")[1:3]  # both inputs are optional
        return bool(feeds.get(training, False) and feeds.get(ratio, 0.5))
    return node.op_type in ("Bernoulli", "Multinomial") or node.op_type.startswith("Random")


def _tolerance(test: Any, output: Array) -> Tolerance:
    least = _BF16_RTOL if output.dtype.name == "bfloat16" else 0
    return {"rtol": max(test.rtol, least), "atol": test.atol}
