"""Finds, in a program's source, the uses of the outside world that cannot be watched as it runs.

The clock and native readers of files are out of reach of Python's audit hooks.
"""

import ast
import os
from pathlib import Path

from farm_runners.protocol import python_text

_CLOCK = "may read the clock"
_RANDOMNESS = "may use unseeded randomness"
_HOST = "may ask about its process or its host"
_NATIVE = "may open files in native code"
_MODULES = {
    **dict.fromkeys(("time", "datetime", "calendar", "timeit", "uuid", "resource"), _CLOCK),
    **dict.fromkeys(("platform", "pwd", "grp", "getpass"), _HOST),
    **dict.fromkeys(("ctypes", "cffi", "posix"), _NATIVE),
    "secrets": _RANDOMNESS,
}
_NATIVE_READERS = ("from_file", "load_library")


def why_unknowable(file: str) -> str:
    """Why the output of a step that loaded this file cannot be cached, or nothing if it can."""
    name = os.path.basename(file)
    if not file.endswith(".py"):
        return f"it loads {name}, whose native code may open files"
    tree = python_text.parse(Path(file).read_bytes())
    if tree is None:
        return f"{name} cannot be parsed"
    imports = python_text.imports_in(tree)
    for module in sorted(imports.top_level & _MODULES.keys()):
        return f"{name} {_MODULES[module]}: it imports `{module}`"
    if not imports.is_complete:
        return f"{name} works out what to import as it runs"
    for node in ast.walk(tree):
        if why := _telltale(node):
            return f"{name} {why}: `{ast.unparse(node)[:60]}`"
    return ""


def _telltale(node: ast.AST) -> str:
    match node:
        case ast.Call(args=[] | [ast.Constant(value=None)], keywords=[]) if _reseeds(node):
            return _RANDOMNESS
        case ast.Call(func=ast.Name(id="id")):
            return _HOST
        case ast.Call(args=[ast.Constant(value="now" | "today"), *_]):  # NumPy's datetime64
            return _CLOCK
        case ast.Attribute(value=ast.Attribute(attr="time" | "datetime"), attr="time" | "now"):
            return _CLOCK
        case ast.Attribute(value=ast.Attribute(attr="jit") | ast.Name(id="jit"), attr="load"):
            return _NATIVE
        case ast.Attribute(attr=name) | ast.alias(name=name) if name in _NATIVE_READERS:
            return _NATIVE
    return ""


def _reseeds(call: ast.Call) -> bool:
    return python_text.called_name(call) in ("seed", "Random")
