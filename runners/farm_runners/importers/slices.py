"""Cuts from a Python module the statements that some of its code needs."""

import ast
from collections import defaultdict
from collections.abc import Collection


class Slicer:
    """A parsed module, from which the top-level statements that some code needs can be cut."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.statements = ast.parse(text).body
        self._lines = text.splitlines(keepends=True)
        self._binding = defaultdict[str, list[ast.stmt]](list)
        for statement in self.statements:
            for name in _bound_by(statement):
                self._binding[name].append(statement)

    def needed_by(self, root: ast.AST, without: Collection[str] = ()) -> str:
        """Return the source of the statements that `root` needs, directly or not.

        Imports come first, and the rest keep the module's order and their comments. Decorators
        named in `without` are left out.
        """
        found: set[ast.stmt] = set()
        waiting = [root]
        while waiting:
            for name in _used_by(waiting.pop(), without):
                new = set(self._binding[name]) - found
                waiting += new
                found |= new
        ordered = sorted(found, key=lambda statement: statement.lineno)
        imports = [s for s in ordered if isinstance(s, ast.Import | ast.ImportFrom)]
        rest = [self.written(s, without) for s in ordered if s not in imports]
        return "\n\n".join(filter(None, ["".join(map(self.written, imports)), *rest]))

    def written(self, statement: ast.stmt, without: Collection[str] = ()) -> str:
        """Return a statement's source, with its decorators except those named in `without`."""
        decorators = getattr(statement, "decorator_list", ())
        first = min(node.lineno for node in (statement, *decorators))
        dropped = {n for node in _decorators(statement, without) for n in _lines_of(node)}
        numbers = range(first, _lines_of(statement).stop)
        return "".join(self._lines[n - 1] for n in numbers if n not in dropped)


def _lines_of(node: ast.stmt | ast.expr) -> range:
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)


def _bound_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {alias.asname or alias.name.partition(".")[0] for alias in statement.names}
    names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


def _used_by(root: ast.AST, without: Collection[str]) -> set[str]:
    dropped = {node for decorator in _decorators(root, without) for node in ast.walk(decorator)}
    return {n.id for n in ast.walk(root) if isinstance(n, ast.Name) and n not in dropped}


def _decorators(root: ast.AST, names: Collection[str]) -> list[ast.expr]:
    every = (d for node in ast.walk(root) for d in getattr(node, "decorator_list", ()))
    return [decorator for decorator in every if name_of(decorator) in names]


def name_of(decorator: ast.expr) -> str:
    return ast.unparse(decorator.func if isinstance(decorator, ast.Call) else decorator)
