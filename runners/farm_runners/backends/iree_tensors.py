"""Copies tensors to and from IREE's devices.

They cross as raw bytes, since the bindings' NumPy conversions differ between releases, lack bf16 in
some, and fail on Vulkan.
"""

import math
from typing import Any

import numpy as np
from iree._runtime.libs import _runtime as rt

from farm_runners import tensors
from farm_runners.protocol.dtypes import EXTENDED, FOUR_BIT
from farm_runners.protocol.outcomes import Broken
from farm_runners.tensors import Array

# iree_hal_element_type_t: the kind in the top byte, and the number of bits in the lowest.
_SIGNLESS = 0x10
_ELEMENT_TYPES = {
    "i1": (0x13, 8),
    "bf16": (0x22, 16),
    **{f"i{bits}": (0x11, bits) for bits in (4, 8, 16, 32, 64)},
    **{f"ui{bits}": (0x12, bits) for bits in (4, 8, 16, 32, 64)},
    **{f"f{bits}": (0x21, bits) for bits in (16, 32, 64)},
    **{f"complex{bits}": (0x23, bits) for bits in (64, 128)},
    "f8E5M2": (0x24, 8),
    "f8E4M3FN": (0x25, 8),
    "f8E5M2FNUZ": (0x26, 8),
    "f8E4M3FNUZ": (0x27, 8),
}
_NAMES = {
    **{element: name for name, element in _ELEMENT_TYPES.items()},
    **{(_SIGNLESS, bits): f"i{bits}" for bits in (1, 4, 8, 16, 32, 64)},
}


def upload(hal: Any, array: Array) -> Any:
    name = tensors.dtype_name(array)
    if name not in _ELEMENT_TYPES:
        raise Broken(f"IREE's runtime has no element type for {name}")
    kind, bits = _ELEMENT_TYPES[name]
    element_type = kind << 24 | bits
    if name in FOUR_BIT:
        raw = tensors.packed(array)
    elif name in EXTENDED:
        raw = tensors.bits(array)
    else:
        raw = array
    view = hal.allocator.allocate_buffer_copy(
        memory_type=rt.MemoryType.DEVICE_LOCAL,
        allowed_usage=rt.BufferUsage.DEFAULT,
        device=hal,
        buffer=raw,
        element_type=element_type,
    )
    if name in FOUR_BIT:
        return rt.HalBufferView(view.get_buffer(), array.shape, element_type)
    return view


def read(hal: Any, device: str, view: Any, declared: str | None) -> Array:
    """Read a buffer view as an array.

    `declared` is the front end's dtype. It is used only to tell that a signless type is unsigned.
    """
    element_type = int(view.element_type)
    kind, bits = element_type >> 24, element_type & 0xFF
    name = "i1" if bits == 1 else _NAMES.get((kind, bits))
    if not name:
        raise Broken(f"the farm does not handle IREE's element type {element_type:#x}")
    if kind == _SIGNLESS and declared == f"u{name}":
        name = declared
    dtype = tensors.numpy_dtype(name)
    count = math.prod(view.shape)
    if not count:
        return np.empty(view.shape, dtype)
    size = (count + 1) // 2 if name in FOUR_BIT else count * dtype.itemsize
    buffer = view.get_buffer()
    if device != "cpu":
        buffer = _download(hal, buffer)
    mapping = buffer.map()
    raw: Array = mapping.asarray([size], np.dtype("uint8"))
    if name in FOUR_BIT:
        return tensors.unpacked(raw, dtype, view.shape)
    return raw.view(dtype).reshape(view.shape)


def host_buffer(hal: Any, size: int) -> Any:
    return hal.allocator.allocate_buffer(
        memory_type=int(rt.MemoryType.HOST_LOCAL | rt.MemoryType.DEVICE_VISIBLE),
        allowed_usage=int(rt.BufferUsage.TRANSFER_TARGET | rt.BufferUsage.MAPPING),
        allocation_size=size,
    )


def _download(hal: Any, buffer: Any) -> Any:
    host = host_buffer(hal, buffer.byte_length())
    copied = hal.create_semaphore(0)
    hal.queue_copy(buffer, host, wait_semaphores=[(copied, 0)], signal_semaphores=[(copied, 1)])
    rt.HalFence.create_at(copied, 1).wait()
    return host
