"""Runs the XLA back end's steps on the software CUDA device, whose stand-ins are in `src/xla`.

JAX is imported late. Its own kernels register with CUDA's runtime as it is imported, so the
stand-in for that must be loaded first.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from types import ModuleType

import numpy as np

from farm_runners.protocol.outcomes import Broken, Skipped
from farm_runners.software_cuda import library

_OLDEST_JAX = (0, 8)
# XLA's words when a library has no call of the name that it looked up.
_MISSING_CALL = re.compile(r"UNKNOWN ERROR \(30[23]\)|SHARED_OBJECT_|SharedObject")
# How a compiled module calls each library that is machine code, and so cannot run here.
_LIBRARIES = {
    "cuFFT": r" fft\(",
    "cuSOLVER": r'custom_call_target="(?:__)?cusolver',
    "cuSPARSE": r'custom_call_target="cusparse',
    "cuBLAS": r'custom_call_target="(?:__)?cublas',
    "cuDNN": r'custom_call_target="(?:__)?cudnn|"kind":"__cudnn',
}
_NEEDS = "libraries.txt"


def connect(device: str) -> None:
    _backend()


def build(ir: str, entry: str, device: str, output: str) -> None:
    xla = _backend()
    with _reporting():
        hlo = xla.without_autotuning(partial(xla.compile_into, output, ir, entry, "cuda"))
    needed = [name for name, call in _LIBRARIES.items() if re.search(call, hlo)]
    Path(output, _NEEDS).write_text(" and ".join(needed))


def execute(built: str, declared: str, entry: str, device: str, output: str) -> None:
    if needed := Path(built, _NEEDS).read_text():
        raise _lacks(needed)
    xla = _backend()
    with _reporting():
        xla.execute(built, declared, entry, "cuda", output)


@cache
def _backend() -> ModuleType:
    """Start XLA's plugin on the software device, and return the back end."""
    release = tuple(map(int, re.findall(r"\d+", version("jax"))))
    if release < _OLDEST_JAX:
        raise Broken(f"{_misfit()}: it needs {'.'.join(map(str, _OLDEST_JAX))} or later")
    for plugin in ("jax-cuda12-pjrt", "jax-cuda13-pjrt"):
        with suppress(PackageNotFoundError):
            if version(plugin) != version("jaxlib"):
                raise Broken(f"{_misfit()}: {plugin} is {version(plugin)}, and must be the same")
    driver = library.opened()
    architecture = int(os.environ["FARM_SOFTWARE_CUDA_ARCH"].removeprefix("sm_"))
    driver.stand_in_for_xla(f"jax {version('jax')}", architecture)

    import jax
    from jax._src import hardware_utils

    from farm_runners.backends import xla

    hardware_utils.has_visible_nvidia_gpu = lambda: True  # It looks for the driver's device nodes.
    try:
        xla.connect("cuda")
    except Broken as error:
        raise Broken(f"{_misfit()}\n{driver.unsupported or error}") from error
    # Within a pool, a read past a buffer's end or of unwritten memory would go unseen.
    buffers = [jax.device_put(np.int8(0)) for _ in range(2)]
    if not all(driver.begins_a_buffer(buffer.unsafe_buffer_pointer()) for buffer in buffers):
        raise Broken(f"{_misfit()}: XLA does not give each buffer an allocation of its own")
    return xla


@contextmanager
def _reporting() -> Iterator[None]:
    """Raise what the device has to report after the block, or what XLA found it to lack."""
    with library.opened().reporting():
        try:
            yield
        except RuntimeError as error:
            if _MISSING_CALL.search(str(error)):
                raise Broken(f"{_misfit()}: XLA makes a call that it lacks\n{error}") from error
            if "device has no cuBLAS" in str(error):
                raise _lacks("cuBLAS") from error
            raise


def _lacks(libraries: str) -> Skipped:
    return Skipped(f"the program needs {libraries}, which the software device lacks")


def _misfit() -> str:
    return f"the software CUDA device does not fit jax {version('jax')}"
