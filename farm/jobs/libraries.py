"""The libraries that a run's programs import, and all that those need in turn."""

import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from farm.execution.identity import code_at
from farm.execution.toolchains.toolchain import Toolchain
from farm.suite.case import Case
from farm_runners.protocol.python_text import imports_of

_NO_LIBRARIES = {*sys.stdlib_module_names, "__main__", "farm", "farm_runners"}


@dataclass
class Libraries:
    # Each top-level module, with the installed packages that it comes from, if any.
    modules: dict[str, list[str]] = field(default_factory=dict)
    dependencies: set[str] = field(default_factory=set)  # those packages, and what they require


def named_by(case: Case) -> set[str]:
    """The names that a case requires, and those that its Python imports from elsewhere."""
    helpers = [path for name, path in case.attachments.items() if name.endswith(".py")]
    texts: list[str | bytes] = [text for name, text in case.texts.items() if name.endswith(".py")]
    for path in helpers:
        with suppress(OSError):  # the case's jobs report a file that has gone
            texts.append(path.read_bytes())
    names = {name for text in texts for name in imports_of(text).top_level}
    names -= {name.removesuffix(".py").removesuffix("/__init__") for name in case.attachments}
    return names | {Requirement(written).name for written in case.requires}


def find_libraries(names: Iterable[str], toolchain: Toolchain, first: list[str]) -> Libraries:
    """`first` are the folders that a case's own PYTHONPATH puts before the toolchain's."""
    libraries, waiting = Libraries(), set(names)
    while waiting := waiting - libraries.modules.keys() - _NO_LIBRARIES:
        name = waiting.pop()
        locations = toolchain.locations(name, first) if name.isidentifier() else []
        if not locations:
            if toolchain.has(name):
                waiting |= toolchain.modules_of(name) - {name}
            continue
        packages = [name] if toolchain.has(name) else toolchain.packages_with(name)
        libraries.modules[name] = packages
        if not packages:  # only its code says what it needs
            files = (file for place in locations for file in code_at(place) if file.endswith(".py"))
            waiting |= {top for file in files for top in _imported_by(file)}
    owners = [package for packages in libraries.modules.values() for package in packages]
    libraries.dependencies = _with_requirements(owners, toolchain)
    return libraries


def _imported_by(file: str) -> set[str]:
    with suppress(OSError):
        return imports_of(Path(file).read_bytes()).top_level
    return set()


def _with_requirements(packages: list[str], toolchain: Toolchain) -> set[str]:
    found: set[str] = set()
    while packages:
        name = canonicalize_name(packages.pop())
        if name not in found and toolchain.has(name):
            found.add(name)
            for written in toolchain.distributions[name].requires or ():
                with suppress(InvalidRequirement):
                    if "extra" not in written.partition(";")[2]:
                        packages.append(Requirement(written).name)
    return found
