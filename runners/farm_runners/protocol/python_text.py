"""What a Python file imports, as Python's own parser reads it."""

import ast
import warnings
from dataclasses import dataclass
from functools import lru_cache

_IMPORTING_FUNCTIONS = ("import_module", "__import__")


@dataclass(frozen=True)
class Imports:
    """The modules that some code imports."""

    # `from a import b` gives both `a` and `a.b`. A relative name keeps its leading dots.
    names: frozenset[str]
    is_complete: bool  # false if the code works out what to import as it runs

    @property
    def top_level(self) -> set[str]:
        return {name.partition(".")[0] for name in self.names} - {""}


def parse(code: str | bytes) -> ast.Module | None:
    """Parse code without warnings. Return None if this Python cannot read it."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return ast.parse(code)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None


def called_name(call: ast.Call) -> str:
    """Return the last name of what is called: `seed` for `np.random.seed()`."""
    if isinstance(call.func, ast.Attribute):
        return call.func.attr
    return call.func.id if isinstance(call.func, ast.Name) else ""


@lru_cache(maxsize=256)
def imports_of(code: str | bytes) -> Imports:
    tree = parse(code)
    return imports_in(tree) if tree else Imports(frozenset(), is_complete=False)


def imports_in(tree: ast.Module) -> Imports:
    names: set[str] = set()
    is_complete = True
    for node in ast.walk(tree):
        match node:
            case ast.Import():
                names.update(alias.name for alias in node.names)
            case ast.ImportFrom():
                module = "." * node.level + (node.module or "")
                prefix = f"{module}." if node.module else module
                names.update([module, *(prefix + alias.name for alias in node.names)])
            case ast.Call(args=[ast.Constant(value=str(name))]) if _is_import(node):
                names.add(name)
            case ast.Call() if _is_import(node) or called_name(node) == "exec":
                is_complete = False
    return Imports(frozenset(names), is_complete)


def _is_import(call: ast.Call) -> bool:
    return called_name(call) in _IMPORTING_FUNCTIONS
