"""What a template does once, so that its children need not.

A warm-up must start no thread pool and no JAX back end: a fork of such a process hangs.
"""

import importlib
import traceback
from functools import cache

_EVERYWHERE = (".tensors", ".calls.programs")
_PLAIN = (
    ".calls.inputs",
    ".comparison.compare",
    ".references.function",
    ".passes.patterns",
    ".protocol.metrics",
)


def warm(*modules: str) -> None:
    """Load a template's modules. The plain template has none, and loads the farm's own steps."""
    load(*_EVERYWHERE, *(modules or _PLAIN))


def load(*modules: str) -> None:
    """Import each, and call its `warm` if it has one."""
    for name in modules:
        _load(name)


@cache
def _load(name: str) -> None:
    try:
        getattr(importlib.import_module(name, "farm_runners"), "warm", lambda: None)()
    except Exception:  # a step that needs the module meets the same trouble, and reports it
        traceback.print_exc()
