"""The builds that a run's jobs use: its tools, packages, and what its flags take from the host."""

import os
import shutil
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import filterfalse
from pathlib import Path

from packaging.utils import canonicalize_name

from farm.config import Config
from farm.execution.cache.named_files import files_named_by
from farm.execution.identity import Identities, Software, is_in_its_wheel
from farm.jobs.libraries import find_libraries, named_by
from farm.runs.identity import INSTALLED
from farm.suite.case import Case
from farm.suite.catalog import Catalog
from farm.suite.schema import FrontendSpec
from farm.support.files import digest
from farm.targets import Command, Step
from farm.targets.frontends import PASS_TOOLS
from farm.targets.packages import NUMPY
from farm.targets.registry import compiler_variables, known_tools
from farm_runners.protocol.lit_files import SITE_CONFIG_NAMES, files_named
from farm_runners.protocol.redaction import hide

_NUMERICAL = {package.name for package in NUMPY}  # hosts may differ in these
_SCRIPTS = Path(sys.executable).parent
OWN_BUILD = "own-"  # begins the digest of a compiler's package that is no release from an index

# A tool, its toolchain, the suite that it may lie beside, and the files that it is made of.
ToolUse = tuple[str, str | None, Path, tuple[str, ...]]


@dataclass(frozen=True)
class Uses:
    """The tools, packages and files that a run's jobs use. A cluster's workers are sent it."""

    tools: frozenset[ToolUse] = frozenset()
    packages: frozenset[tuple[str, str | None]] = frozenset()
    files: frozenset[str] = frozenset()
    # A library's name, its toolchain, and the PYTHONPATH that its case or its target sets.
    libraries: frozenset[tuple[str, str | None, str]] = frozenset()

    @classmethod
    def of(cls, cases: Iterable[Case], config: Config, packages: Iterable[str]) -> "Uses":
        catalog, tools = config.catalog(), set[ToolUse]()
        words, targets = set[str](), set[str]()
        libraries = set[tuple[str, str | None, str]]()
        for case in cases:
            targets.update(case.targets)
            words.update(_words_of(case))
            tools.update(_tools_of(case, config, catalog))
            libraries.update(_libraries_of(case, catalog))
        passes = {name for name, *_ in tools} & PASS_TOOLS.keys()
        packages = {*packages, *(p.name for name in passes for p in PASS_TOOLS[name].packages)}
        for name in {name for target in targets for name in catalog[target].lineage}:
            words.update(config.flags.get(name, ()))
            if spec := config.targets.get(name):
                words.update(spec.compile[1:], spec.flags, spec.env.values())
                words.update(filterfalse(_may_be_a_log, files_named_by(spec.run[1:])))
                words.update(word for step in spec.passes for word in step.args)
        toolchains = {catalog[target].toolchain for target in targets}
        return cls(
            frozenset(tool for tool in tools if tool[0] not in PASS_TOOLS),
            frozenset((package, toolchain) for package in packages for toolchain in toolchains),
            frozenset(files_named_by(words)),
            frozenset(libraries),
        )


def _may_be_a_log(file: str) -> bool:
    """Whether a runtime that names this file may write to it, so that it is no part of a build."""
    return Path(file).suffix in ("", ".log") and not os.access(file, os.X_OK)


def _tools_of(case: Case, config: Config, catalog: Catalog) -> Iterator[ToolUse]:
    for target in map(catalog.__getitem__, case.targets):
        spec = config.targets.get(target.lineage[0])
        parts = spec.compiler_files if spec and spec.compiler_files else ()
        yield from ((t.name, target.toolchain, case.path, parts) for t in target.backend.tools)
        names = [step.tool for step in case.passes + target.passes]
        if isinstance(case.frontend, FrontendSpec):
            names += case.frontend.command[:1]
        if case.lit:
            names += _lit_tools(case.lit.tools, os.environ.get("PATH", ""))
        yield from ((name, target.toolchain, case.path, ()) for name in names)


@cache
def _lit_tools(tools: tuple[str, ...], path: str) -> list[str]:
    """List what may run as a lit suite's tools. PATH comes before the wheels, as it does in lit."""
    on_path = (shutil.which(tool, path=path) for tool in tools)
    # Python's own scripts are pip's wrappers, which differ from one host to the next.
    own_builds = [tool for tool in on_path if tool and Path(tool).parent != _SCRIPTS]
    return [*tools, *own_builds]


def _libraries_of(case: Case, catalog: Catalog) -> Iterator[tuple[str, str | None, str]]:
    places: set[tuple[str | None, str]] = {(None, "")}  # where the reference runs
    for target in (catalog[name] for name in case.targets):
        places.add((target.toolchain, (case.env | target.env).get("PYTHONPATH", "")))
    return ((name, *place) for name in named_by(case) for place in places)


def _words_of(case: Case) -> Iterator[str]:
    yield from case.env.values()
    yield from (flag for flags in case.flags.values() for flag in flags)
    yield from (word for step in case.passes for word in (*step.args, step.pipeline or ""))
    if isinstance(case.frontend, FrontendSpec):
        yield from case.frontend.command[1:]
    if case.lit:
        yield from map(str, files_named(Path(case.lit.suite), SITE_CONFIG_NAMES))


class Builds:
    """Takes the digests of what a run uses."""

    def __init__(self, software: Software) -> None:
        self._software = software

    def digests(self, uses: Uses) -> dict[str, str]:
        """Digest each build, under a name that suits a message and is the same on any host."""
        self._software.look_again()
        found = defaultdict(set)
        for name, executable, toolchain, command in self._executables(uses):
            with suppress(OSError):
                found[name].add(self._software[toolchain].of_command(command, executable))
        for package, toolchain in uses.packages:
            if identity := self._software[toolchain].of_package(package):
                found[f"{INSTALLED} `{package}`"].add(identity)
        for path in uses.files:
            with suppress(OSError):
                found[f"the file `{os.path.basename(path)}`"].add(
                    self._software[None].of_file(path)
                )
        for name, identity in self._libraries(uses):
            found[name].add(identity)
        digests = {name: digest(sorted(parts))[:16] for name, parts in found.items() if parts}
        named = {(package, None) for package in self._software[None].toolchain.named}
        for package, toolchain in uses.packages | named:
            if package not in _NUMERICAL and (build := self.of_package(package, toolchain)):
                digests[f"the package `{package}`{_of_toolchain(toolchain)}"] = build
        digests["the flags in the environment"] = digest(ambient_flags())[:16]
        return dict(sorted(digests.items()))

    def of_package(self, package: str, toolchain: str | None = None) -> str | None:
        """Identify a package so that hosts can be compared: a release by its version alone."""
        identities = self._software[toolchain]
        here = identities.toolchain
        if not here.has(package):
            return None
        content = identities.of_package(package)
        if content == identities.as_released(package) and not here.is_own_build(package):
            return here.distributions[canonicalize_name(package)].version
        if not content:
            content = digest(
                [identities.of_module(name) for name in sorted(here.modules_of(package))]
            )
        return OWN_BUILD + content[:16]

    def named_own_builds(self) -> dict[str, str]:
        """The packages that `--with` took from a URL or a path, with their digests."""
        builds = {
            name: self.of_package(name) or "" for name in self._software[None].toolchain.named
        }
        return {name: build for name, build in builds.items() if build.startswith(OWN_BUILD)}

    def of_step(self, step: Step, home: Path) -> str | None:
        """Identify the software that performs a step, if that can be done."""
        identities, executable = self._software[step.toolchain], None
        if isinstance(step.action, Command):
            if not step.action.hermetic:
                return None
            executable = identities.toolchain.find(step.action.tool, home)
        identity = identities.of(step, executable)
        if not identity:
            return None
        return digest([identity, os.path.realpath(identities.toolchain.python)])

    def _libraries(self, uses: Uses) -> Iterator[tuple[str, str]]:
        """The name and the digest of each library, and of each package that one depends on."""
        names_by_place = defaultdict(set)
        for name, toolchain, pythonpath in uses.libraries:
            names_by_place[toolchain, pythonpath].add(name)
        compilers = {package for package, _ in uses.packages}
        for (toolchain, pythonpath), names in names_by_place.items():
            identities = self._software[toolchain]
            first = list(filter(os.path.isabs, pythonpath.split(os.pathsep)))
            libraries = find_libraries(names, identities.toolchain, first)
            for module, packages in libraries.modules.items():
                if _is_on(first, identities, module) or not packages:
                    build = identities.of_module(module, first)
                elif set(packages) - compilers - _NUMERICAL:
                    build = repr([self.of_package(package, toolchain) for package in packages])
                else:
                    continue
                yield f"the library `{module}`{_of_toolchain(toolchain)}", build
            for package in libraries.dependencies - compilers:
                content = identities.of_package(package) or self.of_package(package, toolchain)
                yield f"{INSTALLED} library `{package}`", content or ""

    def _executables(self, uses: Uses) -> set[tuple[str, str, str | None, Command]]:
        found, shared = set(), {}
        for tool, toolchain, suite, parts in uses.tools:
            here = self._software[toolchain].toolchain
            if (tool, toolchain) not in shared:
                shared[tool, toolchain] = here.find(tool)
            name, executable = f"the tool `{os.path.basename(tool)}`", shared[tool, toolchain]
            known = known_tools().get(tool)
            if not executable:
                name, executable = f"{name} of {suite.stem}", here.find(tool, suite.parent)
            elif known and (not known.package or is_in_its_wheel(known, executable)):
                name = f"{INSTALLED} `{tool}`"
            if executable:
                found.add((name, executable, toolchain, Command(tool, (), parts)))
        return found


def _is_on(path: list[str], identities: Identities, module: str) -> bool:
    """Whether a case's own PYTHONPATH has a module."""
    locations = identities.toolchain.locations
    return bool(path) and locations(module, path) != locations(module)


def _of_toolchain(name: str | None) -> str:
    return f" of the toolchain {name}" if name else ""


def ambient_flags() -> dict[str, str]:
    found = compiler_variables()
    return {name: hide(flags) for name, flags in found.items() if name.endswith("_FLAGS") and flags}
