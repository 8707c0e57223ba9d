"""The software that steps use: Python modules, the packages that they need, and executables."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from farm_runners.protocol.actions import Call


@dataclass(frozen=True)
class Package:
    """A distribution whose version runs record. Only `name` is needed."""

    name: str
    extra: str = ""  # the farm's extra that installs it
    requirement: str = ""  # what to give pip, if that is not its name
    variables: tuple[str, ...] = ()  # prefixes of the variables that it reads, for cache keys
    runs_modules_of: str = ""  # a compiler's package, with which its minor version must agree
    is_for_a_device: bool = False  # a host that only compiles can do without it
    former_name: str = ""
    # What else `--with` must move, from this one's specifier and a test of what is installed.
    companions: Callable[[str, Callable[[str], bool]], list[str]] = lambda specifier, has: []


@dataclass(frozen=True)
class Tool:
    """An executable. Only `name` is needed."""

    name: str
    package: str = ""  # the package that provides it
    folder: str = ""  # a glob of where wheels put it
    library: str = ""  # holds its code. A build that does not link it is a launcher, and not cached
    helpers: tuple[str, ...] = ()  # executables beside it, which it runs
    version_pattern: str = ""  # finds its package's version in what `--version` prints
    hint: str = "comes with its package"
    may_run: tuple[str, ...] = ()  # executables on PATH, which some of its flags make it run


@dataclass(frozen=True)
class Runner:
    """A Python module whose functions are steps. The supervisor never imports it."""

    name: str  # as signatures and messages name it
    module: str
    packages: tuple[Package, ...] = ()
    # What is imported once, in the process that its steps are forked from. By default, the module.
    template: tuple[str, ...] | None = None

    def call(self, function: str, /, **args: Any) -> Call:
        """Make a call of one of the module's functions, which is not cached."""
        template = (self.module,) if self.template is None else self.template
        return Call(
            self.name,
            f"{self.module}:{function}",
            args,
            template,
            packages=tuple(package.name for package in self.packages),
        )

    def cached(self, function: str, /, **args: Any) -> Call:
        """Make a cached call, whose output depends only on its packages and what its step reads."""
        return replace(self.call(function, **args), hermetic=True)

    def recorded(self, function: str, /, **args: Any) -> Call:
        """Make a call that runs a suite's code, and is cached by what it is seen to use."""
        return replace(self.call(function, **args), recorded=True)


def series(version: str) -> str:
    """Return the major and minor parts of a version."""
    return ".".join(version.split(".")[:2])
