"""The modules that a process has loaded.

Looking at thousands of modules in a forked child copies a page of memory for nearly each one. So a
template lists its own once, and a child looks only at those that are new.
"""

import json
import os
import sys
import sysconfig
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

STANDARD_LIBRARY = tuple({sysconfig.get_path(name) + "/" for name in ("stdlib", "platstdlib")})


@dataclass
class _Listing:
    modules: dict[int, Any] = field(default_factory=dict)  # by id, which keeping them makes unique
    files: dict[str, str] = field(default_factory=dict)
    top_names: set[str] = field(default_factory=set)


_listed = _Listing()


def list_for_children() -> None:
    """In a template: note the modules that were loaded since the last time."""
    if new := _unlisted():
        # The round trip puts the strings side by side in memory, on a few pages.
        _listed.files, names = json.loads(json.dumps([files(), list(top_names())]))
        _listed.top_names = set(names)
        _listed.modules |= {id(module): module for _, module in new}


def files() -> dict[str, str]:
    """Return the file of each module outside the standard library, with its top-level name."""
    found = dict(_listed.files)
    for name, module in _unlisted():
        file = _attributes(module).get("__file__")
        if isinstance(file, str) and os.path.isabs(file) and not is_standard(file):
            found.setdefault(file, name.partition(".")[0])
    return found


def top_names() -> set[str]:
    return _listed.top_names | {name.partition(".")[0] for name, _ in _unlisted()}


def paths_of(packages: Iterable[str]) -> set[str]:
    """Return the folders and files that these lie in, if they have been imported."""
    paths: set[str] = set()
    for name in packages:
        attributes = _attributes(sys.modules.get(name))
        paths.update(f"{folder}/" for folder in attributes.get("__path__") or ())
        paths.update(filter(None, [attributes.get("__file__")]))
    return paths


def is_standard(path: str) -> bool:
    return path.startswith(STANDARD_LIBRARY) and "-packages/" not in path


def _unlisted() -> list[tuple[str, Any]]:
    if all(id(module) in _listed.modules for module in list(sys.modules.values())):
        return []
    return [item for item in list(sys.modules.items()) if id(item[1]) not in _listed.modules]


def _attributes(module: Any) -> Any:
    return getattr(module, "__dict__", {})  # to ask for one attribute would wake a lazy module
