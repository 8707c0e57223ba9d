"""How drivers, libraries and compilers word a sick GPU, or a host that lacks something.

Each pattern is matched against one line of a diagnostic, in which paths have become `<path>`.
"""

import re
from dataclasses import dataclass

# Comes before an error's sentence: `CUDA error: `, `Triton Error [CUDA]: `, `CUDA failure 3: `.
_RUNTIME_SAYS = r"(?i:\b(?:cuda|hip)\b[\w \]]{0,30}: +)"


@dataclass(frozen=True)
class DriverError:
    """One error of a GPU's driver. A tool may print any of its names, or only its sentence."""

    driver: str  # its CUresult, after `CUDA_ERROR_`
    runtime: str  # its cudaError_t, after `cudaError`. HIP's is mostly the same, after `hipError`
    sentence: str  # from cuGetErrorString and cudaGetErrorString, which agree
    is_everyday: bool = False  # any tool might say the sentence, so it counts only as CUDA's

    @property
    def pattern(self) -> str:
        sentence = re.escape(self.sentence)
        if self.is_everyday:
            sentence = _RUNTIME_SAYS + sentence
        names = rf"CUDA_ERROR_{self.driver}|(?:cuda|hip)Error{self.runtime}"
        return rf"\b(?:{names})\b|{sentence}"


def _any_of(*wordings: DriverError | str) -> str:
    # Not compiled here, since every process imports this and few have a failure to judge.
    return "|".join(each if isinstance(each, str) else each.pattern for each in wordings)


# No program causes these, and no tool gets over them.
DAMAGE = _any_of(
    r"the software CUDA device does not fit .*",
    DriverError("ECC_UNCORRECTABLE", "ECCUncorrectable", "uncorrectable ECC error encountered"),
    DriverError("NVLINK_UNCORRECTABLE", "NvlinkUncorrectable", "uncorrectable NVLink error"),
    DriverError("CONTAINED", "Contained", "peer GPU memory over nvlink or a hardware error"),
    DriverError("EXTERNAL_DEVICE", "ExternalDevice", "in external entity outside of CUDA"),
    r"hipErrorECCNotCorrectable",
    r"NVML_ERROR_(?:GPU_IS_LOST|RESET_REQUIRED)|NVMLError_(?:GpuIsLost|ResetRequired)",
    r"GPU is lost|GPU requires (?:reset|restart)|GPU has fallen off the bus",
    r"No space left on device|Disk quota exceeded",
)

_NO_DEVICE = (
    DriverError("NO_DEVICE", "NoDevice", "no CUDA-capable device is detected"),
    DriverError("INVALID_DEVICE", "InvalidDevice", "invalid device ordinal"),
    DriverError("NOT_INITIALIZED", "InitializationError", "initialization error", is_everyday=True),
    DriverError("UNKNOWN", "Unknown", "unknown error", is_everyday=True),
    DriverError("OPERATING_SYSTEM", "OperatingSystem", "OS call failed or operation not supported"),
    DriverError("SYSTEM_NOT_READY", "SystemNotReady", "system not yet initialized"),
    DriverError("DEVICE_NOT_LICENSED", "DeviceNotLicensed", "doesn't have valid Grid license"),
    DriverError("PEER_ACCESS_UNSUPPORTED", "PeerAccessUnsupported", "peer access is not supported"),
    DriverError("TOO_MANY_PEERS", "TooManyPeers", "peer mapping resources exhausted"),
    r"CUDA_ERROR_KEY_ROTATION|an error happened during the key rotation sequence",
    r"CUDA_ERROR_SHARED_OBJECT_INIT_FAILED|cudaErrorSharedObjectInitFailed",
    r"(?i:cuda\b[\w \]]{0,30}: )shared object initialization failed",
    r"cudaErrorStartupFailure|startup failure in cuda runtime",
    rf"cudaErrorSoftwareValidityNotEstablished|{_RUNTIME_SAYS}integrity checks failed",
    r"hipErrorNotInitialized|HIP_ERROR_UNKNOWN|no ROCm-capable device is detected",
    r"VK_ERROR_(?:INCOMPATIBLE_DRIVER|INITIALIZATION_FAILED|(?:LAYER|EXTENSION|FEATURE)_NOT_PRESENT)",
)

_BUSY_DEVICE = (
    DriverError(
        "DEVICE_UNAVAILABLE",
        "DevicesUnavailable",
        "CUDA-capable device(s) is/are busy or unavailable",
    ),
    r"all CUDA-capable devices are busy or unavailable",  # older runtimes
    DriverError(
        "CONTEXT_ALREADY_IN_USE", "DeviceAlreadyInUse", "exclusive-thread device already in use"
    ),
    r"hipErrorContextAlreadyInUse",
    r"CUDA_ERROR_MPS_\w+|cudaErrorMps\w+",
    r"MPS client (?:failed to connect|has been terminated)|MPS server is not ready",
    r"call between the MPS server and the MPS client failed",
    r"resources required to (?:create MPS client|support device connections) have been exhausted",
)

_UNFIT_DRIVER = (
    DriverError("STUB_LIBRARY", "StubLibrary", "CUDA driver is a stub library"),
    DriverError(
        "CALL_REQUIRES_NEWER_DRIVER",
        "CallRequiresNewerDriver",
        "API call is not supported in the installed CUDA driver",
    ),
    DriverError(
        "SYSTEM_DRIVER_MISMATCH",
        "SystemDriverMismatch",
        "system has unsupported display driver / cuda driver combination",
    ),
    DriverError(
        "COMPAT_NOT_SUPPORTED_ON_DEVICE",
        "CompatNotSupportedOnDevice",
        "forward compatibility was attempted on non supported HW",
    ),
    DriverError(
        "UNSUPPORTED_PTX_VERSION",
        "UnsupportedPtxVersion",
        "the provided PTX was compiled with an unsupported toolchain",
    ),
    DriverError(
        "NO_BINARY_FOR_GPU",
        "NoKernelImageForDevice",
        "no kernel image is available for execution on the device",
    ),
    DriverError(
        "JIT_COMPILER_NOT_FOUND", "JitCompilerNotFound", "PTX JIT compiler library not found"
    ),
    DriverError(
        "JIT_COMPILATION_DISABLED", "JitCompilationDisabled", "PTX JIT compilation was disabled"
    ),
    r"(?:cuda|hip)ErrorInsufficientDriver|hipErrorNoBinaryForGpu",
    r"(?:CUDA )?driver version is insufficient for (?:CUDA )?runtime version",
    r"Unsupported \.version \S+ current version is \S+",
)

_LIBRARIES = (
    r"error while loading shared libraries.*",
    r"lib(?:cu(?:da|dnn|blas|solver|sparse|fft|pti|rand)|nccl|nv|amdhip|rccl|vulkan)\w*\.so[.\d]*:"
    r" cannot open shared object file",
    r"(?:Unable to load any of \{|Could not load (?:dynamic )?library '?)lib(?:cu|nv|nccl)\w+",
    # A handle is made before the library has seen anything of the program.
    r"\b(?:cu|gpu|hip)(?:blas(?:Lt)?|dnn|solver(?:Dn|Sp)|sparse)Create\(",
    r"(?:CUDNN|CUBLAS|CUSOLVER|CUSPARSE)_STATUS_(?:NOT_INITIALIZED|LICENSE_ERROR|INVALID_LICENSE)",
    r"CUDNN_STATUS_(?:(?:SUBLIBRARY_)?VERSION_MISMATCH|SUBLIBRARY_LOADING_FAILED)",
    r"CUDNN_STATUS_RUNTIME_PREREQUISITE_MISSING",
    r"cu(?:Blas|Solver) (?:has not been initialized|(?:invalid )?license error)",
    r"CUFFT_SETUP_FAILED|cuFFT setup failed",
    r"ncclSystemError|unhandled system error|NCCL operation ncclCommInit\w*",
    r"Failed to initialize NVML|NVML init failed|nvmlInit\w*\(\) INTERNAL ASSERT FAILED",
    r"NVML_ERROR_(?:DRIVER_NOT_LOADED|LIBRARY_NOT_FOUND|LIB_RM_VERSION_MISMATCH)",
    r"NVMLError_(?:DriverNotLoaded|LibraryNotFound|LibRmVersionMismatch)",
    r"Driver/library version mismatch",
)

_XLA_AND_JAX = (
    r"[Ff]ailed call to cuInit|No visible GPU devices|no supported devices found for platform \w+",
    r"Unable to initialize backend '(?:cuda|rocm|gpu)'",
    r"Backend '(?:cuda|rocm|gpu)' (?:failed to initialize|provides no devices)",
    r"Backend '(?:cuda|rocm)' is not in the list of known backends",
    r"Unknown backend:? '?(?:cuda|rocm|gpu)\b",
    r"Unable to load (?:cu[A-Z]\w+|CUDA|NCCL)|Outdated \w+ installation found",
    r"The cu[A-Z]\w+ library was not found|cuDNN not found",
    r"DNN library initialization failed|Failed to initialize (?:BLAS|BLASLT|DNN) support",
    r"No (?:BLAS|Blas|DNN) (?:support )?(?:in|for) stream",
    r"Could not create cudnn handle|cudnn library could not create a handle",
    r"failed to create cublas handle|Loaded runtime CuDNN library|Cudnn version is too old",
    r"libdevice not found|libdevice is required by this HLO module|Can't find libdevice directory",
    r"No PTX compilation provider is available|Failed to launch ptxas",
    r"Couldn't find a suitable version of (?:ptxas|nvlink)|Couldn't get ptxas/nvlink version",
    r"ptxas too old|ptxas does not support CC|is not defined for option 'gpu-name'",
)

_IREE = (
    r"(?:CUDA driver|HIP runtime|[NR]CCL runtime|MPI runtime) library .{0,60}not available",
    r"no compatible (?:CUDA|HIP) devices were found|default device \d+ not found",
    r"NCCL version is [\d.]+, but",
    r"Vulkan loader (?:library not found|API version [\d.]+ is below requested)",
    r"Vulkan driver has no physical devices|Vulkan physical device has no compute queue",
)

_TORCH_AND_TRITON = (
    r"Found no NVIDIA driver on your system|The NVIDIA driver on your system is too old",
    r"No (?:CUDA|HIP) GPUs are available|CUDA driver initialization failed|CUDA unknown error",
    r"Unexpected error from (?:cuda|hip)GetDeviceCount",
    r"Torch not compiled with CUDA enabled|libcudart functions unavailable",
    r"Cannot find a working triton installation|too old to be supported by the triton GPU compiler",
    r"No working C\+\+ compiler found|Failed to find C(?:\+\+)? compiler",
    r"Python\.h: No such file or directory",
    r"libcuda\.so cannot found|cannot locate libamdhip64\.so|Cannot find ptxas|\b0 active drivers",
    # Triton links a module of its own against the driver, and reports only the command that failed.
    r"'-l(?:cuda|:libcuda\.so\.1)'(?=.*returned non-zero exit status)",
)

# A tool may log one of these and carry on, or meet one because a kernel has ruined the context.
SHORTAGE = _any_of(
    *_NO_DEVICE,
    *_BUSY_DEVICE,
    *_UNFIT_DRIVER,
    *_LIBRARIES,
    *_XLA_AND_JAX,
    *_IREE,
    *_TORCH_AND_TRITON,
)
