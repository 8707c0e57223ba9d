"""The byte that fills new memory, so that a value which nobody wrote cannot pass for a result."""

import ctypes

BYTE = 0xCD  # as an f32 about -4.3e8, and as an f16 about -23
# glibc fills what it allocates with the complement of this.
ENV = {"MALLOC_PERTURB_": str(BYTE ^ 0xFF)}

_M_PERTURB = -6
_CACHED_SIZES, _CACHED_OF_EACH = range(24, 1033, 16), 7


def poison_malloc() -> None:
    """Have malloc poison new memory in a forked process, where setting ENV is too late."""
    libc = ctypes.CDLL(None)
    if hasattr(libc, "mallopt"):
        libc.mallopt(_M_PERTURB, BYTE ^ 0xFF)
    # Small blocks that were freed before are handed out as they are, so they are filled here.
    libc.malloc.restype = ctypes.c_void_p
    for size in _CACHED_SIZES:
        for block in [libc.malloc(size) for _ in range(_CACHED_OF_EACH)]:
            ctypes.memset(block, BYTE, size)
            libc.free(ctypes.c_void_p(block))
