"""The variables and modules that a recorded step used, and what a step would find for them now.

Each is stored by its name, and looked up again by that name. So another checkout on the path, or a
link that leads elsewhere, is a miss even if the files that were read last time are unchanged.
"""

import os
from contextlib import suppress
from functools import cache, cached_property

from farm.execution.identity import Identities
from farm.execution.isolation.template import RUNNERS
from farm.support.files import digest
from farm_runners.protocol.messages import Reads


class Unknowable(Exception):
    """A step cannot be cached. The message says why."""


class Dependencies:
    """Looks up things named `variable NAME`, `package NAME` or `module NAME` in one toolchain."""

    def __init__(self, identities: Identities, salt: str) -> None:
        self._identities, self._salt = identities, salt
        # Each is looked at once in a run. The run's own check catches an edit made during it.
        self._state = cache(self._look_up)

    def of(self, reads: Reads | None) -> dict[str, str]:
        """The state of each thing that a step was seen to use."""
        if not reads:
            raise Unknowable("what it read was not recorded")
        if reads.unknown:
            raise Unknowable(reads.unknown)
        things = {f"variable {name}" for name in reads.variables}
        things |= {f"module {name}" for name in reads.absent_modules}
        for file, module in reads.modules.items():
            if not file.startswith(f"{RUNNERS}/"):
                things.add(self._provider(file, module))
        for thing in things:
            if thing.startswith("module ") and self._identities.has_changed(thing.split()[1]):
                raise Unknowable(f"the {thing} changed during the run")
        return {thing: self._state(thing) for thing in sorted(things)}

    def still_hold(self, stored: dict[str, str]) -> bool:
        return all(state and self._state(thing) == state for thing, state in stored.items())

    def _provider(self, file: str, module: str) -> str:
        """The installed package that has a loaded file, or else the module that leads to it."""
        package = self._packages_by_file.get(file)
        if package and self._state(f"package {package}"):
            return f"package {package}"
        for location in self._identities.toolchain.locations(module):
            if file == location or file.startswith(f"{location}/"):
                return f"module {module}"
        raise Unknowable(f"it loads {file}, which is not on Python's path")

    def _look_up(self, thing: str) -> str:
        """Return a digest of the thing's present state, or nothing if that cannot be told."""
        kind, _, name = thing.partition(" ")
        with suppress(OSError):
            if kind == "variable":
                return digest([self._salt, os.environ.get(name)])
            if kind == "package":
                return self._identities.of_package(name) or ""
            if kind == "module":
                return self._identities.of_module(name)
        return ""

    @cached_property
    def _packages_by_file(self) -> dict[str, str]:
        return {
            file: package
            for package in self._identities.toolchain.distributions
            for file in self._identities.files_of(package)
        }
