"""What runs in the isolated processes."""

import onnx
import tvm
from tvm.relax.frontend.onnx import from_onnx

from farm_runners import tensors


def build(model: str, built: str) -> None:
    tvm.compile(from_onnx(onnx.load(model)), target="llvm").export_library(f"{built}/model.so")


def execute(built: str, outputs: str) -> None:
    machine = tvm.relax.VirtualMachine(tvm.runtime.load_module(f"./{built}/model.so"), tvm.cpu())
    result = machine["main"](*map(tvm.runtime.tensor, tensors.load_inputs()))
    results = [result] if isinstance(result, tvm.runtime.Tensor) else result
    tensors.save_all(outputs, [tensor.numpy() for tensor in results])
