"""Runs IREE modules. The compiler is an executable, which the supervisor starts itself.

Only the native half of the bindings is imported, which spares the second that the other half spends
on ml_dtypes.
"""

import ctypes
import os
import shlex
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from iree._runtime.libs import _runtime as rt

from farm_runners import tensors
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
    """A first use compiles patterns and imports modules, which is a third of a small job's time."""
    types = mlir_text.declared_types(
        "func.func @main(%x: tensor<1xf32>) -> tensor<1xf32> {", "main"
    )
    mlir_text.dtype_of(types[0][0] if types else "")


def list_devices(device: str) -> list[dict[str, Any]]:
    return list(rt.get_cached_hal_driver(device).query_available_devices())


def load_library(name: str) -> None:
    ctypes.CDLL(name)


def check_software_device(cache: str) -> None:
    if why := library.obstacle(Path(cache)):
        raise Skipped(why)


def connect(device: str) -> None:
    _open(device)


@cache
def _open(device: str) -> Any:
    # Workgroups still run side by side, but each job does not claim every core.
    rt.parse_flags("--task_topology_group_count=2")
    rt.parse_flags(*shlex.split(os.environ.get("IREE_PY_RUNTIME_FLAGS", "")))
    if device == "cpu":
        return rt.get_cached_hal_driver("local-task").create_default_device()
    if device == "cuda-sim":
        _software_driver()  # once it is loaded, IREE finds it in place of the real one
    driver = device.removesuffix("-sim")
    try:
        found = list_devices(driver)
        if driver != "cuda" and (wanted := os.environ.get("FARM_DEVICE")):  # CUDA has its own mask
            found = [entry for entry in found if _digits(entry["path"]) == _digits(wanted)]
        return rt.get_cached_hal_driver(driver).create_device(found[0]["device_id"])
    except (RuntimeError, ValueError, IndexError) as error:
        raise Broken(f"IREE cannot open the {device} device; try `farm doctor`\n{error}") from error


def _digits(uuid: str) -> str:
    return uuid.removeprefix("GPU-").replace("-", "")


@cache
def _software_driver() -> library.SoftwareDriver:
    cache = Path(os.environ["FARM_SOFTWARE_CUDA"])
    # A reproducer may be on another machine, and then builds the device in its own folder.
    return library.SoftwareDriver(
        library.build(cache if cache.is_dir() else Path.cwd() / cache.name)
    )


def execute(
    built: str,
    declared: str,
    device: str,
    parameters: dict[str, str],
    calls: InvocationData,
    output: str,
) -> None:
    hal = _open(device)
    try:
        module = _Loaded(hal, device, built, parameters, poisons=True)
        program = Path(declared).read_text(errors="replace")
        for call in Invocation.all_from(calls):
            module.invoke(call, mlir_text.declared_types(program, call.entry), call.folder(output))
    except Stop:
        raise
    except Exception as error:
        if device != "cpu" and (fault := _lasting_fault(hal)):
            raise RuntimeError(f"{fault}\n{error}") from error
        raise
    finally:
        if device == "cuda-sim":
            _raise_what_it_saw(_software_driver())


def time_runs(
    built: str, declared: str, device: str, parameters: dict[str, str], calls: InvocationData
) -> float:
    module = _Loaded(_open(device), device, built, parameters, poisons=False)
    if module.has_checks:
        raise Skipped("its checks would be timed with it")
    program = Path(declared).read_text(errors="replace")
    prepared = [
        module.prepare(call, mlir_text.declared_types(program, call.entry))
        for call in Invocation.all_from(calls)
    ]
    return timing.seconds_of(lambda: [module.run(*each[:2]) for each in prepared])


def _lasting_fault(hal: Any) -> str | None:
    """IREE tells a kernel's fault only as ABORTED. The driver names it to the next call."""
    try:
        host_buffer(hal, 4)
    except (RuntimeError, ValueError) as error:
        return str(error)
    return None


def _raise_what_it_saw(driver: library.SoftwareDriver) -> None:
    """The software device knows more than IREE passes on, and is believed first."""
    if driver.unsupported:
        raise Broken(driver.unsupported)
    if driver.fault:
        raise RuntimeError(driver.fault)


class _Loaded:
    """A module on a device. Its state lasts from one call to the next."""

    def __init__(
        self, hal: Any, device: str, built: str, parameters: dict[str, str], poisons: bool
    ) -> None:
        self._hal, self._device = hal, device
        instance, compiled = rt.VmInstance(), bytearray(Path(built, "module.vmfb").read_bytes())
        imports = [rt.create_hal_module(instance, hal)]
        if poisons:
            imports.append(Poisoner(instance, imports[0], hal).redirect(compiled))
        self._module = rt.VmModule.copy_buffer(instance, compiled)
        self._recorder = CheckRecorder(lambda view: read(hal, device, view, None))
        self.has_checks = b"check.expect_" in compiled
        imports += [self._recorder.module(compiled)] if self.has_checks else []
        imports += [_parameter_module(instance, parameters)] if parameters else []
        del compiled
        with under_test():
            self._context = rt.VmContext(instance, [*imports, self._module])

    def invoke(self, call: Invocation, types: mlir_text.Types | None, output: str) -> None:
        function, arguments, gives = self.prepare(call, types)
        try:
            results = self.run(function, arguments)
        finally:
            made = self._recorder.take()  # which says so, if too many checks stopped the call
        del arguments
        hal, dtypes = self._hal, dict(enumerate(map(mlir_text.dtype_of, gives)))
        tensors.save_all(
            output,
            (_result(hal, self._device, results, at, dtypes.get(at)) for at in range(len(results))),
        )
        if made:
            checks.save(output, made)

    def run(self, function: Any, arguments: Any) -> Any:
        """Returns once the device is done."""
        with under_test():
            self._context.invoke(function, arguments, results := rt.VmVariantList(1))
        return results

    def prepare(
        self, call: Invocation, types: mlir_text.Types | None
    ) -> tuple[Any, Any, list[str]]:
        """The function, its arguments on the device, and the types that it gives."""
        hal, entry = self._hal, call.entry
        if not (function := self._module.lookup_function(entry)):
            if types:
                raise RuntimeError(f"the compiled module does not export `{entry}`")
            raise Broken(f"the program defines no function `{entry}`")
        if not types:  # as of bytecode, for which the module's own account of the function must do
            stated = function.reflection.get("iree.abi.declaration", "")
            types = mlir_text.declared_types(stated.replace("func @", "func.func @"), entry)
        takes, gives = types or ([], [])
        if types:  # IREE checks only the inputs that it computes with
            fit.check(takes, folder=call.folder())

        arguments = rt.VmVariantList(1)
        for index, array in enumerate(tensors.load_inputs(True, call.folder())):
            if index < len(takes) and "<" not in takes[index]:
                is_whole = tensors.kind(array.dtype) in "biu"
                (arguments.push_int if is_whole else arguments.push_float)(array.item())
            else:
                arguments.push_ref(upload(hal, array))
            del array  # unmapped before the outputs are made
        return function, arguments, gives


def _parameter_module(instance: Any, files: dict[str, str]) -> Any:
    providers = []
    for scope, file in files.items():
        index = rt.ParameterIndex()
        try:
            index.load(file)
        except (RuntimeError, ValueError) as error:
            raise Broken(f"IREE cannot read the parameters in {file}\n{error}") from error
        providers.append(index.create_provider(scope=scope))
    return rt.create_io_parameters_module(instance, *providers)


def _result(hal: Any, device: str, results: Any, index: int, declared: str | None) -> Array:
    scalar = results.get_variant(index)
    if isinstance(scalar, int | float) and declared:
        return np.array(scalar).astype(tensors.numpy_dtype(declared))
    return read(hal, device, results.get_as_object(index, rt.HalBufferView), declared)
