"""Runs IREE modules. The compiler is an executable, which the supervisor starts itself.

Only the native part of the bindings is imported. The Python part would spend a second importing
ml_dtypes.
"""

import ctypes
import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from iree._runtime.libs import _runtime as rt

from farm_runners import tensors
from farm_runners.backends import iree_parameters
from farm_runners.backends.iree_checks import CheckRecorder
from farm_runners.backends.iree_poison import Poisoner
from farm_runners.backends.iree_tensors import host_buffer, read, upload
from farm_runners.calls import fit, timing
from farm_runners.comparison import checks
from farm_runners.protocol import mlir_text
from farm_runners.protocol.invocations import Invocation, InvocationData
from farm_runners.protocol.outcomes import Broken, Skipped, Stop, under_test
from farm_runners.software_cuda import library
from farm_runners.tensors import Array

# malloc's poison would fill every slab of the pool, which IREE then zeroes.
POISONS_ITS_OWN_MEMORY = True


def warm() -> None:
    """Compile patterns and import modules now, which would take a third of a small job's time."""
    types = mlir_text.declared_types(
        "func.func @main(%x: tensor<1xf32>) -> tensor<1xf32> {", "main"
    )
    mlir_text.dtype_of(types[0][0] if types else "")


def list_devices(device: str) -> list[dict[str, Any]]:
    return list(rt.get_cached_hal_driver(device).query_available_devices())


def load_library(name: str) -> None:
    ctypes.CDLL(name)


def connect(device: str) -> None:
    _open(device, None)


@cache
def _open(device: str, threads: int | None) -> Any:
    # With two, workgroups still run side by side, but each job does not claim every core.
    rt.parse_flags(f"--task_topology_group_count={threads or 2}")
    rt.parse_flags(*shlex.split(os.environ.get("IREE_PY_RUNTIME_FLAGS", "")))
    if device == "cpu":
        return rt.get_cached_hal_driver("local-task").create_default_device()
    if device == "cuda-sim":
        library.opened()  # once it is loaded, IREE finds it in place of the real one
    driver = device.removesuffix("-sim")
    try:
        found = list_devices(driver)
        wanted = os.environ.get("FARM_DEVICE")
        if wanted and driver != "cuda":  # CUDA has its own device mask
            found = [entry for entry in found if _bare_uuid(entry["path"]) == _bare_uuid(wanted)]
        return rt.get_cached_hal_driver(driver).create_device(found[0]["device_id"])
    except (RuntimeError, ValueError, IndexError) as error:
        raise Broken(f"IREE cannot open the {device} device; try `farm doctor`\n{error}") from error


def _bare_uuid(uuid: str) -> str:
    return uuid.removeprefix("GPU-").replace("-", "")


def execute(
    built: str,
    declared: str,
    device: str,
    parameters: dict[str, str],
    calls: InvocationData,
    threads: int | None,
    output: str,
) -> None:
    hal = _open(device, threads)
    is_software = device == "cuda-sim"
    with library.opened().reporting() if is_software else _naming_faults(hal, device):
        # The software device poisons its own memory, and would take a fill for a write.
        program = Path(declared).read_text(errors="replace")
        with iree_parameters.blaming_the_case(parameters):
            module = _Loaded(hal, device, built, parameters, poisons=not is_software)
            for call in Invocation.all_from(calls):
                types = mlir_text.declared_types(program, call.entry)
                module.invoke(call, types, call.folder(output))


def time_runs(
    built: str,
    declared: str,
    device: str,
    parameters: dict[str, str],
    calls: InvocationData,
    threads: int | None,
) -> float:
    module = _Loaded(_open(device, threads), device, built, parameters, poisons=False)
    if module.has_checks:
        raise Skipped("its checks would be timed with it")
    program = Path(declared).read_text(errors="replace")
    prepared = [
        module.prepare(call, mlir_text.declared_types(program, call.entry))
        for call in Invocation.all_from(calls)
    ]
    return timing.seconds_of(
        lambda: [module.run(function, arguments) for function, arguments, _ in prepared]
    )


@contextmanager
def _naming_faults(hal: Any, device: str) -> Iterator[None]:
    """Head an error from the block with the one that a faulting kernel left on the device.

    IREE reports a kernel's fault only as ABORTED, but the driver names it to the next call.
    """
    try:
        yield
    except Stop:
        raise
    except Exception as error:
        if device != "cpu":
            try:
                host_buffer(hal, 4)
            except (RuntimeError, ValueError) as fault:
                raise RuntimeError(f"{fault}\n{error}") from error
        raise


class _Loaded:
    """A module on a device. Its state lasts from one call to the next."""

    def __init__(
        self, hal: Any, device: str, built: str, parameters: dict[str, str], poisons: bool
    ) -> None:
        self._hal = hal
        self._device = device
        instance = rt.VmInstance()
        compiled = bytearray(Path(built, "module.vmfb").read_bytes())
        imports = [rt.create_hal_module(instance, hal)]
        if poisons:
            imports.append(Poisoner(instance, imports[0], hal).redirect(compiled))
        self._module = rt.VmModule.copy_buffer(instance, compiled)
        self._recorder = CheckRecorder(lambda view: read(hal, device, view, None))
        self.has_checks = b"check.expect_" in compiled
        if self.has_checks:
            imports.append(self._recorder.module(compiled))
        imports += iree_parameters.modules(instance, compiled, parameters)
        del compiled
        with under_test():
            self._context = rt.VmContext(instance, [*imports, self._module])

    def invoke(self, call: Invocation, types: mlir_text.Types | None, output: str) -> None:
        function, arguments, result_types = self.prepare(call, types)
        try:
            results = self.run(function, arguments)
        finally:
            recorded = self._recorder.take()  # raises if too many checks stopped the call
        del arguments
        dtypes = dict(enumerate(map(mlir_text.dtype_of, result_types)))
        arrays = (
            _result(self._hal, self._device, results, index, dtypes.get(index))
            for index in range(len(results))
        )
        tensors.save_all(output, arrays)
        if recorded:
            checks.save(output, recorded)

    def run(self, function: Any, arguments: Any) -> Any:
        """Call a function, and return its results once the device is done."""
        with under_test():
            results = rt.VmVariantList(1)
            self._context.invoke(function, arguments, results)
        return results

    def prepare(
        self, call: Invocation, types: mlir_text.Types | None
    ) -> tuple[Any, Any, list[str]]:
        """Return a call's function, its arguments on the device, and its result types."""
        entry = call.entry
        function = self._module.lookup_function(entry)
        if not function:
            if types:
                raise RuntimeError(f"the compiled module does not export `{entry}`")
            raise Broken(f"the program defines no function `{entry}`")
        if not types:  # as with bytecode: fall back on the module's reflection data
            stated = function.reflection.get("iree.abi.declaration", "")
            types = mlir_text.declared_types(stated.replace("func @", "func.func @"), entry)
        takes, gives = types or ([], [])
        if types:  # IREE checks only the inputs that it computes with
            fit.check(takes, folder=call.folder())

        arguments = rt.VmVariantList(1)
        for index, array in enumerate(tensors.load_inputs(True, call.folder())):
            if index < len(takes) and "<" not in takes[index]:
                if tensors.kind(array.dtype) in "biu":
                    arguments.push_int(array.item())
                else:
                    arguments.push_float(array.item())
            else:
                arguments.push_ref(upload(self._hal, array))
            del array  # unmapped before the outputs are made
        return function, arguments, gives


def _result(hal: Any, device: str, results: Any, index: int, declared: str | None) -> Array:
    scalar = results.get_variant(index)
    if isinstance(scalar, int | float) and declared:
        return np.array(scalar).astype(tensors.numpy_dtype(declared))
    return read(hal, device, results.get_as_object(index, rt.HalBufferView), declared)
