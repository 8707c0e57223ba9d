"""Finds the modules that a torch program holds, however it holds them."""

import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch


@contextmanager
def noting_modules(program: str) -> Iterator[Callable[[], list[Any]]]:
    """Give a function that lists the program's outermost modules, in the order of their making.

    They are those that the block makes, copies or unpickles, and those in its helpers' globals,
    which an earlier load may have made.
    """
    made: list[weakref.ref[Any]] = []
    originals = {name: getattr(torch.nn.Module, name) for name in ("__init__", "__setstate__")}

    def noting(original: Callable[..., None]) -> Callable[..., None]:
        def method(module: Any, *args: Any, **keywords: Any) -> None:
            original(module, *args, **keywords)
            made.append(weakref.ref(module))

        return method

    def outermost() -> list[Any]:
        found = [*_in_helpers(program), *(each() for each in made)]
        modules = {id(each): each for each in found if each is not None}
        inner = {id(child) for each in modules.values() for child in each.children()}
        return [each for key, each in modules.items() if key not in inner]

    for name, original in originals.items():
        setattr(torch.nn.Module, name, noting(original))
    try:
        yield outermost
    finally:
        for name, original in originals.items():
            setattr(torch.nn.Module, name, original)


def _in_helpers(program: str) -> Iterator[Any]:
    path = Path(program).absolute()
    for helper in list(sys.modules.values()):
        attributes = getattr(helper, "__dict__", {})
        file = str(attributes.get("__file__"))
        if file.startswith(f"{path.parent}/") and file != str(path):
            yield from (x for x in attributes.values() if issubclass(type(x), torch.nn.Module))
