"""The leaves of what a program returns, in the farm's order, and the name of each."""

from collections.abc import Callable, Mapping
from typing import Any

Named = list[tuple[str, Any]]


def leaves(value: Any, name: str = "result", inside: Callable[[Any], Named] | None = None) -> Named:
    """Return each leaf of a nested value with its name: depth first, and dicts by sorted key.

    `inside` gives the leaves of a framework's own objects.
    """
    if isinstance(value, Mapping):
        parts = [(f"[{key!r}]", value[key]) for key in sorted(value)]
    elif isinstance(value, tuple) and hasattr(value, "_fields"):
        parts = [(f".{field}", item) for field, item in zip(value._fields, value, strict=True)]
    elif isinstance(value, list | tuple):
        parts = [(f"[{at}]", item) for at, item in enumerate(value)]
    elif value is None:
        return []
    elif inside:
        return [(name + path, leaf) for path, leaf in inside(value)]
    else:
        return [(name, value)]
    return [leaf for path, item in parts for leaf in leaves(item, name + path, inside)]
