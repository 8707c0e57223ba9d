"""Fills each buffer that an IREE module allocates with poison, before the module can use it.

IREE's pools hand out zeros or an earlier job's values, and no option of its runtime changes that
on every device. So the module's imports of the HAL's allocating functions are renamed to the
functions here, which call the real ones and queue a fill. Its code is left as it was compiled.
"""

import re
from typing import Any

from iree._runtime.libs import _runtime as rt

from farm_runners.protocol import poison
from farm_runners.protocol.outcomes import Broken

_HAL = b"hal"
_OWN = b"pzn"  # as long as the name that it replaces, so nothing in the module moves

_ALLOCA = "device.queue.alloca"
_ALLOCATE = "allocator.allocate"
# The calling conventions, to which releases have added arguments.
_CONVENTIONS = {_ALLOCA: rb"0rIrr[iI]{4,}_r", _ALLOCATE: rb"0rIiiI_r"}
_USAGE = {_ALLOCA: 6, _ALLOCATE: 3}  # which argument says what the buffer may be used for

_ANY_QUEUE = -1
_WORD = int.from_bytes([poison.BYTE] * 4)


class Poisoner:
    """Intercepts one module's calls of the HAL's allocating functions."""

    def __init__(self, instance: Any, hal_module: Any, device: Any) -> None:
        self._hal_module = hal_module
        self._device = device
        self._context = rt.VmContext(instance, [hal_module])

    def redirect(self, compiled: bytearray) -> Any:
        """Rename the imports in `compiled`, and return the module that now provides them."""
        interface = rt.PyModuleInterface(_OWN.decode(), lambda _: self)
        for name, function in {_ALLOCA: Poisoner.alloca, _ALLOCATE: Poisoner.allocate}.items():
            # A FlatBuffer's string comes after its length.
            imported = b"%b.%b" % (_HAL, name.encode())
            at = compiled.find(len(imported).to_bytes(4, "little") + imported + b"\0")
            if at < 0:
                continue
            convention = re.search(rb"\0(%b)\0" % _CONVENTIONS[name], compiled)
            if not convention:
                raise Broken(f"the farm cannot poison what this IREE's `hal.{name}` allocates")
            interface.export(name, convention[1].decode(), function)
            compiled[at + 4 : at + 4 + len(_HAL)] = _OWN
        return interface.create()

    def alloca(self, device: Any, queue: int, wait: Any, signal: Any, *rest: int) -> Any:
        """Allocate in a queue's order, and signal only once the buffer is filled."""
        allocated = self._new_fence()
        buffer = self._allocate(_ALLOCA, device, queue, wait, allocated.ref, *rest)
        self._fill(buffer, queue, allocated, signal)
        return buffer

    def allocate(self, *arguments: Any) -> Any:
        """Allocate at once, and return only once the buffer is filled."""
        buffer = self._allocate(_ALLOCATE, *arguments)
        self._fill(buffer, _ANY_QUEUE, rt.HalFence(0), signal=None)
        return buffer

    def _allocate(self, name: str, *given: Any) -> Any:
        arguments = list(given)
        arguments[_USAGE[name]] |= int(rt.BufferUsage.TRANSFER_TARGET)
        return self._call(name, *arguments).get_as_ref(0)

    def _fill(self, buffer: Any, queue: int, wait: Any, signal: Any) -> None:
        size = buffer.deref(rt.HalBuffer).byte_length()
        if size % 4:
            pattern, width = poison.BYTE, 1
        else:
            pattern, width = _WORD, 4
        device = self._call("devices.get", 0).get_as_ref(0)
        filling = (buffer, 0, size, pattern, width, 0)
        if not _is_null(signal):
            self._call("device.queue.fill", device, queue, wait.ref, signal, *filling)
        else:  # the module gave no fence, so it will not wait for the fill itself
            filled = self._new_fence()
            self._call("device.queue.fill", device, queue, wait.ref, filled.ref, *filling)
            filled.wait()

    def _new_fence(self) -> Any:
        return rt.HalFence.create_at(self._device.create_semaphore(0), 1)

    def _call(self, name: str, *values: Any) -> Any:
        arguments = rt.VmVariantList(len(values))
        results = rt.VmVariantList(1)
        for value in values:
            if isinstance(value, int):
                arguments.push_int(value)
            else:
                arguments.push_ref(value)
        self._context.invoke(self._hal_module.lookup_function(name), arguments, results)
        return results


def _is_null(ref: Any) -> bool:
    # The bindings have no test for this, and in older releases `isinstance` crashes on a null.
    return ref is None or repr(ref) == "<VmRef NULL>"
