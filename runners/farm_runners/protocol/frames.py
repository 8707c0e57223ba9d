"""Finds the frames that matter in a stack trace from LLVM, gdb, Julia or faulthandler."""

import ctypes
import re
from contextlib import suppress
from functools import cache

_ADDRESS = r"0x[0-9a-fA-F]+"
_NUMBERED = re.compile(
    rf"\s*(?:#\d+\s+(?:{_ADDRESS}\s*)?|\d+\s+(?:\S+\s+)?{_ADDRESS}\s*)(?:in )?(.*)"
)
_JULIA = re.compile(
    r"(\S+) at \S+(?::\d+| \(unknown line\))(?: \[inlined\])?|unknown function \(ip.*"
)
_PYTHON = re.compile(r'\s+File "(.*)", line \d+,? in (.*)')
_TRAILER = re.compile(r"\s+(?:at|from)\s+\S+$|\s+\S+:\d+:\d+$|\s*\(\S+\+0x\w+\)$|\s+\+ \d+$")
_IN_LIBC = re.compile(r"\blibc\.so|\./(?:csu|nptl|signal|stdlib|string|malloc)/|/sysdeps/")
_BRACKETED = re.compile(r"<[^<>]*>|\([^()]*\)|\[[^\[\]]*\]|\{[^{}]*\}")

# Signal delivery, abort and unwinding, containers, casts, accessors and op builders: where many
# unrelated faults end up.
_PLUMBING = re.compile(
    r"_|\?|XXH|(?:std|cxxabiv1|gnu_cxx|absl)::|(?:llvm::)?sys::|(?:Crash\w*)?SignalHandler"
    r"|(?:raise|abort|gsignal|pthread_kill|start_thread|clone3?|free|malloc|mem(?:cpy|move|set))$"
    r"|llvm::(?:report_|llvm_unreachable|detail::|function_ref|unique_function|Small|Dense|ArrayRef"
    r"|MutableArrayRef|\w*[cC]ast|isa|callable_detail|\w*iterator|Pointer|ilist|simple_ilist|Optional"
    r"|StringRef|Twine|all_of|any_of|to_vector|Crash)"
    r"|mlir::(?:detail::|OpTrait::|(?:Type|TypeStorage|TypeRange|Value|ValueRange|Attribute|Operation"
    r"|OpState|OpOperand|OpResult|OperandRange|ResultRange|Op|IR\w+|OpBuilder|Block|Region"
    r"|StorageUniquer)::)"
    r"|.*Op::(?:build|create)$"
)


def is_frame(line: str) -> bool:
    return any(form.fullmatch(line) for form in (_NUMBERED, _JULIA, _PYTHON))


def is_plumbing(function: str) -> bool:
    return not function or bool(_PLUMBING.match(function))


def function_name(text: str) -> str:
    """Return a frame's qualified name, without return type, templates, parameters or location."""
    text = _TRAILER.sub("", text.strip())
    text = re.sub(r"\b_Z\w+", lambda mangled: _demangle(mangled[0]), text)
    text = re.sub(r"\(anonymous namespace\)::|\{anonymous\}::|decltype\(auto\)", "", text)
    text = re.sub(r"operator(?:\(\)|\[\]|<<|>>|->|[<>]=?)", "operator", text)
    while (shorter := _BRACKETED.sub("", text)) != text:
        text = shorter
    text = re.sub(r"[(<].*|\s*\b(?:const|volatile)\b|&", "", text)  # a line may be cut short
    words = text.split()
    if not words:
        return ""
    name = words[-1].lstrip("*")
    return re.sub(r"::(?:\$_\d+|'lambda\d*'|::operator).*", "", name)


def native_frames(lines: list[str]) -> list[str]:
    """Return the functions of a native stack, innermost first, without generic helper frames."""
    names: list[str] = []
    for line in lines:
        if frame := _NUMBERED.fullmatch(line) or _JULIA.fullmatch(line):
            name = function_name(frame[1] or "")
            if not is_plumbing(name) and not _IN_LIBC.search(line) and name not in names:
                names.append(name)
    return names


def python_frames(lines: list[str]) -> list[str]:
    """Return the Python frames of the faulting thread, above the farm's own frames."""
    start = next((at for at, line in enumerate(lines) if line.startswith("Current thread")), None)
    if start is None:
        return []
    names = []
    for line in lines[start + 1 :]:
        frame = _PYTHON.fullmatch(line)
        if not frame or "farm_runners" in frame[1]:
            break
        names.append(f"{frame[1].rpartition('/')[2]}:{frame[2]}")
    return names


@cache
def _demangle(symbol: str) -> str:
    with suppress(OSError):
        demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
        demangle.restype = ctypes.c_char_p
        demangled: bytes | None = demangle(symbol.encode(), None, None, None)
        if demangled:
            return demangled.decode()
    return symbol
