"""Finds the modules beside a Python program that it may import."""

from collections.abc import Iterator
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

from farm.support.files import files_under
from farm_runners.protocol.python_text import imports_of

_MODULE_SUFFIXES = (".py", ".so")


def helpers_of(code: str, folder: Path, own_file: Path | None) -> list[Path]:
    """List the files under `folder` that the code imports, directly or through one another."""
    found: dict[Path, None] = {}
    # A program is never its own helper: `jax.py` that imports `jax` means the library.
    waiting = [path for path in _imported_by(code, folder, folder) if path != own_file]
    while waiting:
        path = waiting.pop(0)
        if path not in found:
            found[path] = None
            if path.suffix == ".py":
                waiting += _imported_by(path.read_bytes(), folder, path.parent)
    return list(found)


def _imported_by(code: str | bytes, folder: Path, package: Path) -> Iterator[Path]:
    """Yield the files under `folder` that the code imports directly.

    `package` is the folder of the code's own file, where its relative imports start.
    """
    imports = imports_of(code)
    for name in sorted(imports.names):
        start = folder
        dots = len(name) - len(name.lstrip("."))
        if dots:
            start = [package, *package.parents][min(dots - 1, len(package.parents))]
        if start.is_relative_to(folder):
            yield from _files_of(start, list(filter(None, name.split("."))))
    if not imports.is_complete:
        for path in sorted(folder.iterdir()):
            if path.stem.isidentifier() and path.stem not in ("program", "reference"):
                yield from _files_of(folder, [path.stem])


def _files_of(folder: Path, parts: list[str]) -> Iterator[Path]:
    """Yield the files that importing the dotted name with these parts may load.

    A regular package is taken whole. From a folder with no `__init__.py`, only what is named is
    taken.
    """
    for part in filter(str.isidentifier, parts):
        candidates = (folder / f"{part}{suffix}" for suffix in (".py", *EXTENSION_SUFFIXES))
        yield from (path for path in candidates if path.is_file())
        folder = folder / part
        if (folder / "__init__.py").is_file():
            files = files_under(folder)
            yield from (
                path for path in files if path.suffix in _MODULE_SUFFIXES and path.is_file()
            )
            return
        if not folder.is_dir():
            return
