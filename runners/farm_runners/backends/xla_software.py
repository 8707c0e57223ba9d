"""Starts XLA's CUDA plugin on the software device, whose stand-ins for it are in `src/xla`."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
from jax._src import hardware_utils

from farm_runners.frameworks import jax_plugins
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


def open_device() -> Any:
    if jax.__version_info__ < _OLDEST_JAX:
        raise Broken(f"{_misfit()}: it needs {'.'.join(map(str, _OLDEST_JAX))} or later")
    driver = library.opened()
    driver.stand_in_for_xla(int(os.environ["FARM_SOFTWARE_CUDA_ARCH"].removeprefix("sm_")))
    hardware_utils.has_visible_nvidia_gpu = lambda: True  # It looks for the driver's device nodes.
    with jax_plugins.needed(_misfit()):
        try:
            return jax.devices("cuda")[0]
        finally:
            if driver.unsupported:
                raise RuntimeError(driver.unsupported)


@contextmanager
def reporting() -> Iterator[None]:
    """Raise what the device has to report after the block, or what XLA found it to lack."""
    with library.opened().reporting():
        try:
            yield
        except RuntimeError as error:
            if _MISSING_CALL.search(str(error)):
                raise Broken(f"{_misfit()}: XLA makes a call that it lacks\n{error}") from error
            raise


def skip_if_it_needs_a_library(executable: Any) -> None:
    text = "\n".join(module.to_string() for module in executable.hlo_modules())
    needed = [name for name, call in _LIBRARIES.items() if re.search(call, text)]
    if needed:
        raise Skipped(f"the program needs {' and '.join(needed)}, which the software device lacks")


def _misfit() -> str:
    return f"the software CUDA device does not fit jax {jax.__version__}"
