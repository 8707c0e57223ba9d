"""The builds that a run's jobs use: its tools, packages, and what its flags take from the host."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from farm.config import Config
from farm.execution.identity import Identities, is_in_its_wheel
from farm.execution.named_files import files_named_by
from farm.execution.toolchains.toolchain import Toolchains
from farm.runs.identity import INSTALLED
from farm.suite.case import Case
from farm.suite.catalog import Catalog
from farm.suite.schema import FrontendSpec
from farm.support.files import digest
from farm.targets import Command, Step
from farm.targets.frontends import PASS_TOOLS
from farm.targets.registry import compiler_variables, known_tools

# A tool, its toolchain, the suite that it may lie beside, and the files that it is made of.
ToolUse = tuple[str, str | None, Path, tuple[str, ...]]


@dataclass(frozen=True)
class Uses:
    """What is to be looked at. It is small, so a cluster's workers can be asked about it too."""

    tools: frozenset[ToolUse] = frozenset()
    packages: frozenset[tuple[str, str | None]] = frozenset()
    files: frozenset[str] = frozenset()

    @classmethod
    def of(cls, cases: Iterable[Case], config: Config, packages: Iterable[str]) -> "Uses":
        catalog, tools = config.catalog(), set[ToolUse]()
        words, targets = set[str](), set[str]()
        for case in cases:
            targets.update(case.targets)
            words.update(_words_of(case))
            tools.update(_tools_of(case, config, catalog))
        passes = {name for name, *_ in tools} & PASS_TOOLS.keys()
        packages = {*packages, *(p.name for name in passes for p in PASS_TOOLS[name].packages)}
        for name in {name for target in targets for name in catalog[target].lineage}:
            words.update(config.flags.get(name, ()))
            if spec := config.targets.get(name):
                words.update(spec.compile[1:], spec.run[1:], spec.flags, spec.env.values())
                words.update(word for step in spec.passes for word in step.args)
        toolchains = {catalog[target].toolchain for target in targets}
        return cls(
            frozenset(tool for tool in tools if tool[0] not in PASS_TOOLS),
            frozenset((package, toolchain) for package in packages for toolchain in toolchains),
            frozenset(files_named_by(words)),
        )


def _tools_of(case: Case, config: Config, catalog: Catalog) -> Iterator[ToolUse]:
    for target in map(catalog.__getitem__, case.targets):
        spec = config.targets.get(target.lineage[0])
        parts = (spec and spec.compiler_files) or ()
        yield from ((t.name, target.toolchain, case.path, parts) for t in target.backend.tools)
        names = [step.tool for step in case.passes + target.passes]
        names += case.frontend.command[:1] if isinstance(case.frontend, FrontendSpec) else ()
        yield from ((name, target.toolchain, case.path, ()) for name in names)


def _words_of(case: Case) -> Iterator[str]:
    yield from case.env.values()
    yield from (flag for flags in case.flags.by_key.values() for flag in flags)
    yield from (word for step in case.passes for word in (*step.args, step.pipeline or ""))
    yield from case.frontend.command[1:] if isinstance(case.frontend, FrontendSpec) else ()


class Builds:
    def __init__(self, config: Config, toolchains: Toolchains) -> None:
        self._toolchains = toolchains
        self._folder = config.cache.root / "digests" if config.cache.enabled else None
        self._identities: dict[str | None, Identities] = {}

    def digests(self, uses: Uses) -> dict[str, str]:
        """By names that a message can use, and that are the same in another checkout."""
        found = defaultdict(set)
        for name, executable, toolchain, command in self._executables(uses):
            with suppress(OSError):
                found[name].add(self._of(toolchain).of_command(command, executable))
        for package, toolchain in uses.packages:
            if identity := self._of(toolchain).of_package(package):
                found[f"{INSTALLED} `{package}`"].add(identity)
        for path in uses.files:
            with suppress(OSError):
                found[f"the file `{os.path.basename(path)}`"].add(self._of(None).of_file(path))
        digests = {
            name: digest(sorted(parts))[:16] for name, parts in sorted(found.items()) if parts
        }
        return digests | {"the flags in the environment": digest(ambient_flags())[:16]}

    def of_step(self, step: Step, home: Path) -> str | None:
        """Of the software that performs it, if that can be told."""
        toolchain = self._toolchains[step.toolchain]
        if isinstance(step.action, Command) and not step.action.hermetic:
            return None
        executable = (
            toolchain.find(step.action.tool, home) if isinstance(step.action, Command) else None
        )
        identity = self._of(step.toolchain).of(step, executable)
        return identity and digest([identity, os.path.realpath(toolchain.python)])

    def _executables(self, uses: Uses) -> set[tuple[str, str, str | None, Command]]:
        found, shared = set(), {}
        for tool, toolchain, suite, parts in uses.tools:
            if (tool, toolchain) not in shared:
                shared[tool, toolchain] = self._toolchains[toolchain].find(tool)
            name, executable = f"the tool `{os.path.basename(tool)}`", shared[tool, toolchain]
            if not executable:
                name, executable = (
                    f"{name} of {suite.stem}",
                    self._toolchains[toolchain].find(tool, suite.parent),
                )
            elif (known := known_tools().get(tool)) and (
                not known.package or is_in_its_wheel(known, executable)
            ):
                name = f"{INSTALLED} `{tool}`"
            if executable:
                found.add((name, executable, toolchain, Command(tool, (), parts)))
        return found

    def _of(self, toolchain: str | None) -> Identities:
        if toolchain not in self._identities:
            self._identities[toolchain] = Identities(self._toolchains[toolchain], self._folder)
        return self._identities[toolchain]


def ambient_flags() -> dict[str, str]:
    found = compiler_variables()
    return {name: flags for name, flags in found.items() if name.endswith("_FLAGS") and flags}
