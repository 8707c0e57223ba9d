"""The variables that the built-in compilers and frameworks read."""

import os
from collections.abc import Iterable

from farm_runners.protocol.actions import UNSET

# In force for every step. CUDA is hidden because a process that has touched it cannot be forked.
BASE_ENV = {
    "CUDA_VISIBLE_DEVICES": "",
    "JAX_PLATFORMS": "cpu",
    "JAX_ENABLE_X64": "1",
    "JAX_DEFAULT_MATMUL_PRECISION": "highest",
    "JAX_ENABLE_COMPILATION_CACHE": "false",
    "JAX_DISABLE_JIT": "0",  # left on in a shell, it unrolls the loops under test
    "JAX_DISABLE_MOST_OPTIMIZATIONS": "0",
    "JAX_EMBEDDED_CONSTANTS_MAX_BYTES": str(1 << 62),  # JAX 0.12 makes arguments of larger ones
    "JAX_SKIP_CUDA_CONSTRAINTS_CHECK": "1",  # older CUDA plugins fail it aloud, even for the CPU
    "ORT_DISABLE_TELEMETRY": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "PYTHONHASHSEED": "0",
    "PYTHONUNBUFFERED": "1",
    "PYTHONUTF8": "1",
}

# These hold a compiler's flags. They are read on first use, so they need no template of their own.
FLAG_VARIABLES = ("XLA_FLAGS",)

# Matches the names of the variables that choose a device.
CHOOSES_DEVICE = (
    r"\w*_VISIBLE_DEVICES|CUDA_DEVICE_ORDER|JAX_PLATFORMS|JAX_PLATFORM_NAME|JAX_DEFAULT_DEVICE"
    r"|IREE_DEFAULT_DRIVER|VK_ICD_FILENAMES|VK_(?:ADD_)?DRIVER_FILES|MESA_VK_DEVICE_SELECT|FARM_DEVICE"
)

# Besides those that end in _FLAGS, these change how a compiler or a library computes. The ones that
# change what a program means, such as JAX_DEFAULT_PRNG_IMPL, must be the same for its reference.
_TUNING_VARIABLES = (
    *("JAX_OPTIMIZATION_LEVEL", "JAX_EXEC_TIME_OPTIMIZATION_EFFORT"),
    *("JAX_MEMORY_FITTING_LEVEL", "JAX_MEMORY_FITTING_EFFORT", "JAX_COMPILER_ENABLE_REMAT_PASS"),
    *("ONEDNN_DEFAULT_FPMATH_MODE", "DNNL_DEFAULT_FPMATH_MODE"),
)
_DEVICE_COUNT_FLAG = "--xla_force_host_platform_device_count="


def reference_env(compiler_variables: Iterable[str]) -> dict[str, str]:
    """Return the `env` that hides the shell's flags from a reference, lest it share their fault.

    `compiler_variables` names those of the shell's variables that some compiler reads.
    """
    hidden = [name for name in compiler_variables if name.endswith("_FLAGS")]
    hidden += [name for name in _TUNING_VARIABLES if name in os.environ]
    # XLA_FLAGS is hidden even if it is not set now, since it may be when a failure is replayed.
    env = dict.fromkeys(sorted({*FLAG_VARIABLES, *hidden}), UNSET)
    # A sharded program cannot be traced without its devices.
    flags = os.environ.get("XLA_FLAGS", "").split()
    counts = [flag for flag in flags if flag.startswith(_DEVICE_COUNT_FLAG)]
    if counts:
        env["XLA_FLAGS"] = counts[-1]
    return env
