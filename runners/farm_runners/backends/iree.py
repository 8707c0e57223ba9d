"""Runs IREE modules. The compiler is an executable, which the supervisor starts itself.

Tensors cross as raw bytes, since the bindings' NumPy conversions differ between releases, lack
bf16 in some, and fail on Vulkan. So only the native half of the bindings is imported, which also
spares the second that the other half spends on ml_dtypes.
"""

import ctypes
import os
import shlex
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from iree._runtime.libs import _runtime as rt

from farm_runners import checks, fit, tensors
from farm_runners.backends.iree_checks import Recorder
from farm_runners.protocol import mlir_text, poison
from farm_runners.protocol.outcomes import Broken, Skipped, Stop, under_test
from farm_runners.software_cuda import library
from farm_runners.tensors import Array

# iree_hal_element_type_t: the kind in the top byte, and the number of bits in the lowest.
_KINDS = {0x10: "i", 0x11: "i", 0x12: "ui", 0x21: "f", 0x22: "bf", 0x23: "complex"}
_BOOLEAN = 0x13
_ELEMENT_TYPES = {
    "i1": "BOOL_8",
    "bf16": "BFLOAT_16",
    **{f"i{bits}": f"SINT_{bits}" for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": f"UINT_{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"FLOAT_{bits}" for bits in (16, 32, 64)},
    **{f"complex{bits}": f"COMPLEX_{bits}" for bits in (64, 128)},
}
# malloc's poison would fill every slab of the pool, which IREE then zeroes.
POISONS_ITS_OWN_MEMORY = True
_LEAST_POISON = 1 << 20
_POOL_SLAB = 60 << 20  # a larger buffer gets memory of its own, which is fresh each time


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
def _software_driver() -> library.Driver:
    cache = Path(os.environ["FARM_SOFTWARE_CUDA"])
    # A reproducer may be on another machine, and then builds the device in its own folder.
    return library.Driver(library.build(cache if cache.is_dir() else Path.cwd() / cache.name))


def execute(
    built: str,
    declared: str,
    entry: str,
    device: str,
    output: str,
    parameters: dict[str, str] | None = None,
) -> None:
    hal = _open(device)
    try:
        _execute(hal, built, declared, entry, device, output, parameters or {})
    except Stop:
        raise
    except Exception as error:
        if device != "cpu" and (fault := _lasting_fault(hal)):
            raise RuntimeError(f"{fault}\n{error}") from error
        raise
    finally:
        if device == "cuda-sim":
            _raise_what_it_saw(_software_driver())


def _lasting_fault(hal: Any) -> str | None:
    """IREE tells a kernel's fault only as ABORTED. The driver names it to the next call."""
    try:
        _host_buffer(hal, 4)
    except (RuntimeError, ValueError) as error:
        return str(error)
    return None


def _raise_what_it_saw(driver: library.Driver) -> None:
    """The software device knows more than IREE passes on, and is believed first."""
    if driver.unsupported:
        raise Broken(driver.unsupported)
    if driver.fault:
        raise RuntimeError(driver.fault)


def _execute(
    hal: Any,
    built: str,
    declared: str,
    entry: str,
    device: str,
    output: str,
    parameters: dict[str, str],
) -> None:
    instance, compiled = rt.VmInstance(), Path(built, "module.vmfb").read_bytes()
    module = rt.VmModule.copy_buffer(instance, compiled)
    recorder = Recorder(lambda view: _read(hal, device, view, None))
    imports = [rt.create_hal_module(instance, hal)]
    imports += [recorder.module(compiled)] if b"check.expect_" in compiled else []
    imports += [_parameter_module(instance, parameters)] if parameters else []
    del compiled
    with under_test():
        context = rt.VmContext(instance, [*imports, module])
    types = mlir_text.declared_types(Path(declared).read_text(errors="replace"), entry)
    if not (function := module.lookup_function(entry)):
        if types:
            raise RuntimeError(f"the compiled module does not export `{entry}`")
        raise Broken(f"the program defines no function `{entry}`")
    if not types:  # as of bytecode, for which the module's own account of the function must do
        stated = function.reflection.get("iree.abi.declaration", "")
        types = mlir_text.declared_types(stated.replace("func @", "func.func @"), entry)
    takes, gives = types or ([], [])
    if types:  # IREE checks only the inputs that it computes with
        fit.check(takes)

    arguments, results = rt.VmVariantList(1), rt.VmVariantList(1)
    for index, array in enumerate(tensors.load_inputs(mapped=True)):
        if index < len(takes) and "<" not in takes[index]:
            push = arguments.push_int if array.dtype.kind in "biu" else arguments.push_float
            push(array.item())
        else:
            arguments.push_ref(_upload(hal, array))
        del array  # unmapped before the outputs are made
    _poison_pool(hal, gives)
    with under_test():
        context.invoke(function, arguments, results)
    del arguments
    dtypes = dict(enumerate(map(mlir_text.dtype_of, gives)))
    tensors.save_all(
        output,
        (_result(hal, device, results, at, dtypes.get(at)) for at in range(len(results))),
    )
    if recorder.checks:
        checks.save(output, recorder.checks)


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


def _poison_pool(hal: Any, gives: list[str]) -> None:
    """Outputs and temporaries come from a pool, which has zeros or the last job's values."""
    inputs = list(tensors.load_inputs(mapped=True))
    longest = max((size for array in inputs for size in array.shape), default=1)
    needed = sum(array.nbytes for array in inputs) + sum(fit.size(kind, longest) for kind in gives)
    size = min(_LEAST_POISON + 2 * needed, _POOL_SLAB) // 4 * 4
    source = _upload(hal, np.full(size, poison.BYTE, np.uint8)).get_buffer()
    done = hal.create_semaphore(0)
    pooled = hal.queue_alloca(size, [(done, 0)], [(done, 1)])
    rt.HalFence.create_at(done, 1).wait()
    hal.queue_copy(source, pooled, [(done, 1)], [(done, 2)])
    hal.queue_dealloca(pooled, [(done, 2)], [(done, 3)])
    rt.HalFence.create_at(done, 3).wait()


def _upload(hal: Any, array: Array) -> Any:
    name = tensors.dtype_name(array)
    return hal.allocator.allocate_buffer_copy(
        memory_type=rt.MemoryType.DEVICE_LOCAL,
        allowed_usage=rt.BufferUsage.DEFAULT,
        device=hal,
        buffer=array.view("uint16") if name == "bf16" else array,
        element_type=getattr(rt.HalElementType, _ELEMENT_TYPES[name]),
    )


def _result(hal: Any, device: str, results: Any, index: int, declared: str | None) -> Array:
    """`declared` is the front end's dtype. It only tells what the runtime does not know."""
    scalar = results.get_variant(index)
    if isinstance(scalar, int | float) and declared:
        return np.array(scalar).astype(tensors.numpy_dtype(declared))
    return _read(hal, device, results.get_as_object(index, rt.HalBufferView), declared)


def _read(hal: Any, device: str, view: Any, declared: str | None) -> Array:
    kind, bits = int(view.element_type) >> 24, int(view.element_type) & 0xFF
    name = "i1" if kind == _BOOLEAN or bits == 1 else f"{_KINDS.get(kind, 'opaque')}{bits}"
    if kind == 0x10 and declared == f"u{name}":  # signless
        name = declared
    if name not in _ELEMENT_TYPES:
        raise Broken(f"the farm does not handle tensors of {name}")
    dtype = tensors.numpy_dtype(name)
    if not (size := int(np.prod(view.shape)) * dtype.itemsize):
        return np.empty(view.shape, dtype)
    mapping = (view if device == "cpu" else _download(hal, view.get_buffer())).map()
    raw: Array = mapping.asarray([size], np.dtype("uint8"))
    return raw.view(dtype).reshape(view.shape)


def _host_buffer(hal: Any, size: int) -> Any:
    return hal.allocator.allocate_buffer(
        memory_type=int(rt.MemoryType.HOST_LOCAL | rt.MemoryType.DEVICE_VISIBLE),
        allowed_usage=int(rt.BufferUsage.TRANSFER_TARGET | rt.BufferUsage.MAPPING),
        allocation_size=size,
    )


def _download(hal: Any, buffer: Any) -> Any:
    host = _host_buffer(hal, buffer.byte_length())
    copied = hal.create_semaphore(0)
    hal.queue_copy(buffer, host, wait_semaphores=[(copied, 0)], signal_semaphores=[(copied, 1)])
    rt.HalFence.create_at(copied, 1).wait()
    return host
