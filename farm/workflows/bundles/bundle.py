"""Reads a bundle, and refuses one that is damaged or that this host cannot run truly."""

import hashlib
import json
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

from farm.config import Config
from farm.execution.toolchains.toolchain import Toolchain, series
from farm.jobs.bench import Built
from farm.jobs.host import Host
from farm.suite.case import Case
from farm.support import machine
from farm.support.exits import Mistake
from farm.support.files import shown
from farm.workflows.bundles import manifest
from farm.workflows.bundles.manifest import Manifest
from farm_runners.protocol.registry import IREE_COMPILER, IREE_RUNTIME, TARGETS

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, TypeError, RuntimeError)
# Of a processor's features, those that generated code may use.
_INSTRUCTIONS = re.compile(
    r"s?sse|avx|amx|fma|f16c|bmi|adx|abm|movbe|popcnt|gfni|asimd|sve|sme|bf16|i8mm"
)


class Bundle:
    def __init__(self, path: Path, content: IO[bytes] | None = None) -> None:
        self.path = path
        with self._refusing("it is no suite (.yaml or .yml), and no whole bundle"):
            self._archive = zipfile.ZipFile(content or path)
        with self._refusing(f"its {manifest.NAME} is missing or damaged"):
            written = json.loads(self._archive.read(manifest.NAME))
            if written["format"] > manifest.FORMAT:
                raise self._refusal(f"it has format {written['format']}, of a later farm than this")
            self._manifest = Manifest.model_validate(written)
        self._entries = {entry.case.key: entry for entry in self._manifest.entries}
        self.cases = [entry.case for entry in self._manifest.entries]
        listed = [
            (e.folder, name, sum) for e in self._entries.values() for name, sum in e.files.items()
        ]
        for name in [*self._archive.namelist(), *(part for entry in listed for part in entry[:2])]:
            if name.startswith("/") or ".." in PurePosixPath(name).parts:
                raise self._refusal(f"the path `{name}` leads out of it")
        for folder, name, checksum in listed:
            with (
                self._refusing(f"`{folder}/{name}` is damaged"),
                self._archive.open(f"{folder}/{name}") as file,
            ):
                if hashlib.file_digest(file, "sha256").hexdigest() != checksum:  # type: ignore[call-overload]
                    raise ValueError

    def _refusal(self, why: str) -> Mistake:
        return Mistake(f"cannot run {shown(self.path)}: {why}")

    @contextmanager
    def _refusing(self, why: str) -> Iterator[None]:
        try:
            yield
        except (*_DAMAGE, OSError):
            raise self._refusal(why) from None

    def settle(self, config: Config) -> Config:
        """The inputs are made already, so the seed is the bundle's."""
        if config.seed not in (0, self._manifest.seed):
            raise self._refusal(f"it was packed with seed {self._manifest.seed}, not {config.seed}")
        return config.overridden(seed=self._manifest.seed)

    def versions_with(self, toolchain: Toolchain) -> dict[str, str]:
        """The packing host's versions, but this host's of the runtimes."""
        runners = {TARGETS[target].backend.runner for case in self.cases for target in case.targets}
        runtimes = {package for runner in runners for package in runner.packages}
        here = {
            name: v
            for name, v in toolchain.versions().items()
            if name in runtimes or "cuda" in name
        }
        return self._manifest.versions | here

    def check_runs_on(self, host: Host, cases: list[Case]) -> None:
        trails = (
            trail
            for c in cases
            for t, trail in self._entries[c.key].trails.items()
            if t in c.targets or t in [TARGETS[own].like for own in c.targets]
        )
        compiles = (p.step for trail in trails for p in trail if p.step.stage == "compile")
        if flags := {flag for step in compiles for flag in step.argv}:
            self._check_runtime(host)
            self._check_cpu(flags)
            self._check_cards(host, flags)

    def _check_runtime(self, host: Host) -> None:
        compiler = self._manifest.versions.get(IREE_COMPILER)
        runtime = host.toolchain.version(IREE_RUNTIME)
        if compiler and runtime and series(compiler) != series(runtime):
            raise self._refusal(
                f"{IREE_COMPILER} {compiler} made it, and {IREE_RUNTIME} is {runtime} here;"
                f" try --with '{IREE_RUNTIME}=={series(compiler)}.*'"
            )

    def _check_cpu(self, flags: set[str]) -> None:
        usable = filter(_INSTRUCTIONS.match, self._manifest.cpu_features)
        lacking = ", ".join(sorted(set(usable) - set(machine.cpu()[1])))
        if lacking and "--iree-llvmcpu-target-cpu=host" in flags:
            raise self._refusal(
                f"its code is for {self._manifest.cpu}, and this CPU lacks {lacking};"
                " pack with an --iree-llvmcpu-target-cpu that both hosts have"
            )

    def _check_cards(self, host: Host, flags: set[str]) -> None:
        archs = [
            int(found[1]) for flag in flags if (found := re.search(r"cuda-target=sm_(\d+)", flag))
        ]
        for card in (device.card for device in (host.inventory.of("cuda") if archs else [])):
            if card and card.capability and card.capability < max(archs):
                raise self._refusal(
                    f"its PTX is for sm_{max(archs)}, and {card.name} is sm_{card.capability}"
                )

    @contextmanager
    def unpacked(self, case: Case, scratch: Path) -> Iterator[Built]:
        entry = self._entries[case.key]
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            self._archive.extractall(folder, [f"{entry.folder}/{name}" for name in entry.files])
            yield Built(entry.trails, self._manifest.versions, Path(folder, entry.folder))
