"""The variables that the built-in compilers and frameworks read."""

# In force for every step. CUDA is hidden because a process that has touched it cannot be forked.
BASE_ENV = {
    "CUDA_VISIBLE_DEVICES": "",
    "JAX_PLATFORMS": "cpu",
    "JAX_ENABLE_X64": "1",
    "JAX_DEFAULT_MATMUL_PRECISION": "highest",
    "JAX_ENABLE_COMPILATION_CACHE": "false",
    "JAX_DISABLE_JIT": "0",  # left on in a shell, it unrolls the loops under test
    "JAX_DISABLE_MOST_OPTIMIZATIONS": "0",
    "JAX_EMBEDDED_CONSTANTS_MAX_BYTES": "-1",  # JAX 0.12 would turn large ones into arguments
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
