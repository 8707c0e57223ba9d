"""Recognises what a program's own code does wrong on a device, and its running out of memory."""

import re

KERNEL_FAULT = re.compile(
    r"CUDA_ERROR_(?:ILLEGAL_\w+|MISALIGNED_ADDRESS|INVALID_(?:ADDRESS_SPACE|PC)|LAUNCH_(?:FAILED"
    r"|TIMEOUT)|HARDWARE_STACK_ERROR|ASSERT)"
    r"|(?:cuda|hip)Error(?:Illegal(?:Address|Instruction)|MisalignedAddress|InvalidAddressSpace"
    r"|InvalidPc|Launch(?:Failure|Time[oO]ut)|HardwareStackError|Assert)"
    r"|an illegal (?:memory access|instruction)|unspecified launch failure"
    r"|device-side assert triggered|the launch timed out and was terminated"
    r"|operation not supported on global/shared address space"
    r"|CUDA\b[\w \]]{0,30}: (?:misaligned address|hardware stack error|invalid program counter)"
    r"|VK_ERROR_DEVICE_LOST"
    r"|^RuntimeError: sanitizer: "  # the software device's
)

# A driver refuses the compiler's code. Vulkan's may do so with the error of a failed start-up.
REFUSED_CODE = re.compile(
    r"CUDA_ERROR_INVALID_PTX|cudaErrorInvalidPtx|a PTX JIT compilation failed"
    r"|vkCreate(?:ComputePipelines|ShaderModule)"
)

OUT_OF_MEMORY = re.compile(
    r"^\w*MemoryError\b|can't allocate memory|std::bad_alloc|LLVM ERROR: out of memory"
    r"|RESOURCE_EXHAUSTED: (?:Out of memory|Failed to allocate request)"
    r"|RESOURCE_EXHAUSTED; .*alloc\w* .*failed"
    r"|_ERROR_OUT_OF_(?:DEVICE_|HOST_)?MEMORY|cudaErrorMemoryAllocation|hipErrorOutOfMemory"
    r"|(?:CUDA|HIP)(?: error:|\]:)? out of memory",
    re.MULTILINE,
)
