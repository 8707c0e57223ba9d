"""Outlines of Python programs. Their signatures have no types, so an argument is only a `name`."""

import inspect
import sys
from typing import Any

from farm_runners.calls import programs
from farm_runners.frontends.outlines import Argument, Outline


def outline(file: str) -> Outline:
    """Load a program, and outline the public functions and torch modules that it defines."""
    module = programs.load(file, seed=0)
    functions = {}
    for name, value in vars(module).items():
        is_own = getattr(value, "__module__", None) == module.__name__ or _is_torch_module(value)
        is_other_class = isinstance(value, type) and not hasattr(value, "forward")
        is_entry = name == "main" or (is_own and not is_other_class and not name.startswith("_"))
        if is_entry and callable(value):
            functions[name] = _required_arguments(value)
    return {"functions": functions}


def _is_torch_module(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].nn.Module)


def _required_arguments(value: Any) -> list[Argument]:
    parameters = list(inspect.signature(getattr(value, "forward", value)).parameters.values())
    if isinstance(value, type):
        parameters = parameters[1:]  # without `self`
    positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    return [
        {"name": each.name}
        for each in parameters
        if each.kind in positional and each.default is each.empty
    ]
