"""Whose fault a failure is, by the words of drivers, libraries and compilers.

The names and sentences of CUDA's errors are those that driver 595 and runtime 13.0 return.
"""

# ruff: noqa: E501 (a message is kept on one line, as its tool prints it)

import signal

import pytest

from farm_runners.protocol.actions import Call, Command, Refusal, Step
from farm_runners.protocol.blame import judge_step
from farm_runners.protocol.messages import Ending, Raised, Reply
from harness import DOUBLE

CALL = Step("run", "execute", Call("runtime", "runtime:execute"))
COMMAND = Step("run", "execute", Command("runtime", ()))

# A CUresult if the driver has the error, a cudaError_t if the runtime has it, and the sentence.
HOSTS_CODES = """\
NOT_INITIALIZED|InitializationError|initialization error
STUB_LIBRARY|StubLibrary|CUDA driver is a stub library
|InsufficientDriver|CUDA driver version is insufficient for CUDA runtime version
CALL_REQUIRES_NEWER_DRIVER|CallRequiresNewerDriver|API call is not supported in the installed CUDA driver
DEVICE_UNAVAILABLE|DevicesUnavailable|CUDA-capable device(s) is/are busy or unavailable
NO_DEVICE|NoDevice|no CUDA-capable device is detected
INVALID_DEVICE|InvalidDevice|invalid device ordinal
DEVICE_NOT_LICENSED|DeviceNotLicensed|device doesn't have valid Grid license
|SoftwareValidityNotEstablished|integrity checks failed
|StartupFailure|startup failure in cuda runtime
NO_BINARY_FOR_GPU|NoKernelImageForDevice|no kernel image is available for execution on the device
ECC_UNCORRECTABLE|ECCUncorrectable|uncorrectable ECC error encountered
CONTEXT_ALREADY_IN_USE|DeviceAlreadyInUse|exclusive-thread device already in use by a different thread
PEER_ACCESS_UNSUPPORTED|PeerAccessUnsupported|peer access is not supported between these two devices
NVLINK_UNCORRECTABLE|NvlinkUncorrectable|uncorrectable NVLink error detected during the execution
JIT_COMPILER_NOT_FOUND|JitCompilerNotFound|PTX JIT compiler library not found
UNSUPPORTED_PTX_VERSION|UnsupportedPtxVersion|the provided PTX was compiled with an unsupported toolchain.
JIT_COMPILATION_DISABLED|JitCompilationDisabled|PTX JIT compilation was disabled
CONTAINED|Contained|Invalid access of peer GPU memory over nvlink or a hardware error
SHARED_OBJECT_INIT_FAILED|SharedObjectInitFailed|shared object initialization failed
OPERATING_SYSTEM|OperatingSystem|OS call failed or operation not supported on this OS
TOO_MANY_PEERS|TooManyPeers|peer mapping resources exhausted
SYSTEM_NOT_READY|SystemNotReady|system not yet initialized
SYSTEM_DRIVER_MISMATCH|SystemDriverMismatch|system has unsupported display driver / cuda driver combination
COMPAT_NOT_SUPPORTED_ON_DEVICE|CompatNotSupportedOnDevice|forward compatibility was attempted on non supported HW
MPS_CONNECTION_FAILED|MpsConnectionFailed|MPS client failed to connect to the MPS control daemon or the MPS server
MPS_RPC_FAILURE|MpsRpcFailure|the remote procedural call between the MPS server and the MPS client failed
MPS_SERVER_NOT_READY|MpsServerNotReady|MPS server is not ready to accept new MPS client requests
MPS_MAX_CLIENTS_REACHED|MpsMaxClientsReached|the hardware resources required to create MPS client have been exhausted
MPS_MAX_CONNECTIONS_REACHED|MpsMaxConnectionsReached|the hardware resources required to support device connections have been exhausted
MPS_CLIENT_TERMINATED|MpsClientTerminated|the MPS client has been terminated by the server
EXTERNAL_DEVICE|ExternalDevice|an async error has occured in external entity outside of CUDA
KEY_ROTATION||an error happened during the key rotation sequence
UNKNOWN|Unknown|unknown error
"""
FAULTS_CODES = """\
ILLEGAL_ADDRESS|IllegalAddress|an illegal memory access was encountered
LAUNCH_TIMEOUT|LaunchTimeout|the launch timed out and was terminated
ASSERT|Assert|device-side assert triggered
HARDWARE_STACK_ERROR|HardwareStackError|hardware stack error
ILLEGAL_INSTRUCTION|IllegalInstruction|an illegal instruction was encountered
MISALIGNED_ADDRESS|MisalignedAddress|misaligned address
INVALID_ADDRESS_SPACE|InvalidAddressSpace|operation not supported on global/shared address space
INVALID_PC|InvalidPc|invalid program counter
LAUNCH_FAILED|LaunchFailure|unspecified launch failure
"""
ERRORS_CODES = """\
INVALID_VALUE|InvalidValue|invalid argument
|InvalidConfiguration|invalid configuration argument
|InvalidDevicePointer|invalid device pointer
|InvalidDeviceFunction|invalid device function
INVALID_IMAGE|InvalidKernelImage|device kernel image is invalid
INVALID_CONTEXT|DeviceUninitialized|invalid device context
INVALID_PTX|InvalidPtx|a PTX JIT compilation failed
INVALID_HANDLE|InvalidResourceHandle|invalid resource handle
NOT_FOUND|SymbolNotFound|named symbol not found
LAUNCH_OUT_OF_RESOURCES|LaunchOutOfResources|too many resources requested for launch
COOPERATIVE_LAUNCH_TOO_LARGE|CooperativeLaunchTooLarge|too many blocks in cooperative launch
NOT_SUPPORTED|NotSupported|operation not supported
"""
CODES = {
    "broken": HOSTS_CODES,
    "crash": FAULTS_CODES,
    "error": ERRORS_CODES,
    "oom": "OUT_OF_MEMORY|MemoryAllocation|out of memory",
}

HOSTS_MESSAGES = """\
CUDA error: all CUDA-capable devices are busy or unavailable
FAILED_PRECONDITION: DNN library initialization failed. Look at the errors above for more details.
INTERNAL: libdevice not found at ./libdevice.10.bc
UNAVAILABLE: No PTX compilation provider is available. Neither ptxas/nvlink nor nvjtlink is available.
NOT_FOUND: Couldn't find a suitable version of ptxas. The following locations were considered: /a/ptxas
INTERNAL: Failed to launch ptxas
UNIMPLEMENTED: /usr/bin/ptxas ptxas too old. Falling back to the driver to compile.
ptxas fatal   : Value 'sm_120a' is not defined for option 'gpu-name'
ptxas a.ptx, line 5; fatal   : Unsupported .version 8.7; current version is '8.2'
INTERNAL: Failed to initialize BLAS support
INTERNAL: No BLAS support in stream.
INTERNAL: No DNN for stream.
INTERNAL: Loaded runtime CuDNN library: 9.1.0 but source was compiled with: 9.8.0.
Unable to initialize backend 'cuda': FAILED_PRECONDITION: No visible GPU devices.
INTERNAL: no supported devices found for platform CUDA
Unknown backend cuda. Available backends are ['cpu']
Unable to load cuSPARSE. Is it installed?
Outdated cuDNN installation found.
jaxlib/gpu/solver_handle_pool.cc:37: operation gpusolverDnCreate(&handle) failed: cuSolver internal error
operation gpublasSgetrfBatched(handle) failed: cuBlas has not been initialized
INTERNAL: NCCL operation ncclGroupEnd() failed: unhandled system error (run with NCCL_DEBUG=INFO for details)
Unable to load NCCL library. Multi-GPU collectives will not work.
cuda_dynamic_symbols.c:70: UNAVAILABLE; CUDA driver library 'libcuda.so'/'nvcuda.dll' not available; please ensure installed
UNAVAILABLE; HIP runtime library 'amdhip64.dll'/'libamdhip64.so' not available: please ensure installed
UNAVAILABLE; NCCL runtime library version 2.18 and greater not available; ensure installed
UNAVAILABLE; no compatible CUDA devices were found
HIP driver error 'hipErrorNoDevice' (100): no ROCm-capable device is detected
HIP driver error 'hipErrorECCNotCorrectable' (214)
HIP driver error 'hipErrorNoBinaryForGpu' (209)
HIP error: driver version is insufficient for runtime version
Vulkan loader library not found; ensure it is installed and on a valid search path
VK_ERROR_INCOMPATIBLE_DRIVER; vkCreateInstance
VK_ERROR_INITIALIZATION_FAILED; vkCreateDevice
Found no NVIDIA driver on your system. Please check that you have an NVIDIA GPU
The NVIDIA driver on your system is too old (found version 12060).
No CUDA GPUs are available
CUDA driver initialization failed, you might not have a CUDA gpu.
CUDA unknown error - this may be due to an incorrectly set up environment
Unexpected error from cudaGetDeviceCount(). Did you run some cuda functions
CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`
cusolver error: CUSOLVER_STATUS_INTERNAL_ERROR, when calling `cusolverDnCreate(handle)`
cuDNN error: CUDNN_STATUS_NOT_INITIALIZED
cuDNN error: CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH
cuFFT error: CUFFT_SETUP_FAILED
NVML_SUCCESS == DriverAPI::get()->nvmlInit_v2_() INTERNAL ASSERT FAILED
Failed to initialize NVML: Driver/library version mismatch
NVMLError_GpuIsLost: GPU is lost
libcudnn.so.9: cannot open shared object file: No such file or directory
Unable to load any of {libcudnn_ops.so.9.1.0, libcudnn_ops.so.9.1, libcudnn_ops.so.9, libcudnn_ops.so}
Cannot find a working triton installation. Either the package is not installed or it is too old.
Found Tesla P100 which is too old to be supported by the triton GPU compiler, which is used as the backend.
Failed to find C compiler. Please specify via CC environment variable or set triton.knobs.build.impl.
main.cpp:5:10: fatal error: Python.h: No such file or directory
AssertionError: libcuda.so cannot found!
0 active drivers ([]). There should only be one.
Command '['/usr/bin/gcc', '/tmp/a/cuda_utils.c', '-shared', '-l:libcuda.so.1']' returned non-zero exit status 1.
"""
COMPILERS_MESSAGES = {
    "INTERNAL: ptxas exited with non-zero error code 65280, output: syntax error": "error",
    "INTERNAL: Autotuning failed for HLO: %dot = f32[2,2] dot(%a, %b)": "error",
    "cuDNN error: CUDNN_STATUS_BAD_PARAM": "error",
    "CUDA error: CUBLAS_STATUS_NOT_SUPPORTED when calling `cublasGemmEx(handle)`": "error",
    "cudnnCreateTensorDescriptor(&result) == CUDNN_STATUS_SUCCESS": "error",
    "INTERNAL: NCCL operation ncclAllReduce(send) failed: invalid argument": "error",
    "failed to legalize operation 'tt.extern_elementwise' of libdevice": "error",
    "out of resource: shared memory, Required: 262144, Hardware limit: 232448": "error",
    "the pass failed: unknown error": "error",
    "variable initialization error": "error",
    "libkernel.so: cannot open shared object file: No such file or directory": "error",
    "VK_ERROR_INITIALIZATION_FAILED; vkCreateComputePipelines": "error",
    "VK_ERROR_DEVICE_LOST; vkQueueSubmit": "crash",
    "HIP driver error 'hipErrorIllegalAddress' (700)": "crash",
    "Could not create cudnn handle: an illegal memory access was encountered": "crash",
    "RESOURCE_EXHAUSTED: Failed to allocate request for 96.00GiB on device ordinal 0": "oom",
    "CUDA out of memory. Tried to allocate 96.00 GiB.": "oom",
    "HIP driver error 'hipErrorOutOfMemory' (2): out of memory": "oom",
}
NO_CARD = "E1230 05:40:01.1 77 cuda_platform.cc:52] Failed call to cuInit: CUDA_ERROR_NO_DEVICE\n"
ABORTED = Ending(returncode=-signal.SIGABRT)


def raising(message, step=CALL):
    raised = Raised(f"RuntimeError: {message}", ["RuntimeError"], "elsewhere")
    return judge_step(step, Ending(Reply(raised=raised)), "", True)


def spellings(row):
    driver, runtime, sentence = row.split("|")
    messages = [f"CUDA error: {sentence}", f"Triton Error [CUDA]: {sentence}"]
    if driver:
        messages.append(f"INTERNAL: the launch failed: CUDA_ERROR_{driver}")
    if runtime:
        messages.append(f"the launch returned cudaError{runtime}")
    return messages


@pytest.mark.quick
@pytest.mark.parametrize("status", CODES)
def test_each_of_cudas_errors_has_one_status_however_it_is_spelt(status):
    messages = [message for row in CODES[status].splitlines() for message in spellings(row)]
    assert {text: raising(text).status for text in messages} == dict.fromkeys(messages, status)


@pytest.mark.quick
@pytest.mark.parametrize("message", HOSTS_MESSAGES.splitlines())
def test_the_hosts_trouble_is_broken_however_the_step_ends(message):
    fatal = f"F1230 05:40:01.1 77 stream.cc:52] {message}\n*** Check failure stack trace: ***\n"
    outcomes = [
        raising(message),
        judge_step(COMMAND, Ending(returncode=1), f"runtime 1.0\n{message}\n", False),
        judge_step(COMMAND, ABORTED, f"runtime 1.0\n{message}\n", False),
        judge_step(COMMAND, ABORTED, f"{fatal}one more line\nand another\n", False),
    ]
    assert [outcome.status for outcome in outcomes] == ["broken"] * 4


@pytest.mark.quick
@pytest.mark.parametrize(("message", "status"), COMPILERS_MESSAGES.items())
def test_the_programs_trouble_stays_the_compilers(message, status):
    assert raising(message).status == status


@pytest.mark.quick
def test_a_damaged_card_excuses_a_kernels_fault():
    outcome = raising("CUDA_ERROR_LAUNCH_FAILED\nCUDA_ERROR_ECC_UNCORRECTABLE")
    assert (outcome.status, outcome.signature) == ("broken", "CUDA_ERROR_ECC_UNCORRECTABLE")


@pytest.mark.quick
def test_the_hosts_trouble_is_not_the_error_that_a_case_expects():
    step = Step("run", "compile", CALL.action, refusal=Refusal("not found"))
    assert raising("libdevice not found at ./libdevice.10.bc", step).status == "broken"


@pytest.mark.quick
@pytest.mark.parametrize(
    ("log", "ending", "status"),
    [
        (NO_CARD, Ending(returncode=-signal.SIGSEGV), "crash"),
        (NO_CARD + "F1230 05:40:02.1 77 shape.cc:9] Check failed: rank > 0\n", ABORTED, "crash"),
        ("No visible GPU devices.\nLLVM ERROR: Cannot select: fsin\n", ABORTED, "crash"),
        (NO_CARD + "cannot tile this loop\n", Ending(returncode=1), "error"),
        ("a.py:1: UserWarning: No CUDA GPUs are available\nno\n", Ending(returncode=1), "error"),
        (NO_CARD, Ending(returncode=1), "broken"),
    ],
)
def test_a_shortage_that_the_tool_outlived_excuses_nothing(log, ending, status):
    assert judge_step(COMMAND, ending, log, False).status == status


@pytest.mark.quick
@pytest.mark.parametrize("ending", [Ending(returncode=1), Ending(returncode=-signal.SIGSEGV)])
def test_a_shortage_that_is_logged_as_an_error_excuses_a_step_that_needs_the_device(ending):
    on_a_card = Step("run", "execute", COMMAND.action, device="cuda")
    assert judge_step(on_a_card, ending, NO_CARD + "one\ntwo\nthree\n", False).status == "broken"


def test_words_that_the_compiler_quotes_from_the_program_are_not_the_hosts(project):
    words = "no CUDA-capable device is detected"
    quoting = DOUBLE["source"].replace(
        "  return", f'  %z = func.call @"{words}"() : () -> i1\n  return'
    )
    project.tool("my-opt", f"echo 'CUDA error: {words}' >&2; exit 1")
    project.suite(
        DOUBLE | {"name": "quoted", "source": quoting},
        DOUBLE | {"name": "said", "passes": [{"tool": "my-opt", "args": ["-x"]}]},
    )
    run = project.run()
    assert words in run["quoted"]["message"]
    assert (run["quoted"]["status"], run["said"]["status"]) == ("error", "broken")
    assert project.call(run.folder / run["quoted"]["dir"] / "repro.sh").code == 1
