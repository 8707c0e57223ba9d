"""Names a fault that the software CUDA device reports, by its kind and the kind of its kernel."""

import re

_SUMMARY = re.compile(r"^in short: (.+)$", re.MULTILINE)
_STATUS = re.compile(r"CUDA_ERROR_[A-Z_]+(?=: )")
# IREE's names are FUNCTION_dispatch_N_OPERATION_SHAPE_TYPES.
_DISPATCH = re.compile(
    r"_dispatch_\d+(?:_([a-z]\w*?))?(?:_(?:[\dD]+x?)+(?:[a-z]+\d\w*|_\w*)?|_[a-z]+\d+)?$"
)
# A mangled C++ name gives each of its parts after its length.
_PART = re.compile(r"L?(\d+)")


def report(fault: str, kind: str | None, kernel: str | None) -> str:
    """Return the device's words for a fault, with a last line for its signature, if any."""
    if not kind:
        return fault
    summary = kind
    if kernel:
        summary += f" in kernel {_kind_of_kernel(kernel)}"
    if status := _STATUS.match(fault):
        summary = f"{status[0]}: {summary}"
    return f"{fault}\nin short: {summary}"


def signature_in(text: str) -> str | None:
    found = _SUMMARY.search(text)
    return found[1] if found else None


def as_a_card_gives(signature: str) -> str:
    """Return the driver's status alone, which is all that a card says of a kernel's fault."""
    status = _STATUS.match(signature)
    return status[0] if status else signature


def _kind_of_kernel(name: str) -> str:
    """Strip a kernel's name of what varies with sizes, types and its place in the program."""
    if name.startswith("_Z"):
        return _function_in(name)
    if dispatch := _DISPATCH.search(name):
        return dispatch[1] or "dispatch"
    return re.sub(r"(?:_+\d+)+$", "", name)


def _function_in(mangled: str) -> str:
    """Return a mangled function's own name, which is the last part before any arguments."""
    rest = mangled.removeprefix("_Z")
    is_nested = rest.startswith("N")
    rest = rest.removeprefix("N")
    function = mangled
    while length := _PART.match(rest):
        end = length.end() + int(length[1])
        function, rest = rest[length.end() : end], rest[end:]
        if not is_nested:
            break
    return function
