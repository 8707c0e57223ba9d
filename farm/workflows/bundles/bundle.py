"""Reads a bundle, and refuses one that is damaged or that this host cannot run as packed."""

import hashlib
import json
import re
import shlex
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any

from farm.config import Config, load_config
from farm.execution.toolchains.toolchain import Toolchain
from farm.jobs.builds import ambient_flags
from farm.jobs.host import LocalHost
from farm.jobs.workspace import Prebuilt
from farm.suite.case import Case
from farm.suite.catalog import Catalog, NamedTarget
from farm.suite.definitions import TargetSpec
from farm.support import machine
from farm.support.exits import Mistake
from farm.support.files import shown
from farm.targets import CPU
from farm.targets.protocol.software import series
from farm.targets.registry import known_packages
from farm.workflows.bundles import manifest, migrations
from farm_runners.protocol.actions import Step
from farm_runners.protocol.redaction import hide_all

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, TypeError, RuntimeError)
_COMPILED_IN = ("like", "accepts", "flags", "env", "tolerances", "accuracy", "toolchain")
# The CPU features that generated code may use.
_INSTRUCTIONS = re.compile(
    r"s?sse|avx|amx|fma|f16c|bmi|adx|abm|movbe|popcnt|gfni|asimd|sve|sme|bf16|i8mm"
)


class Bundle:
    """An open bundle whose paths and checksums have been verified."""

    def __init__(self, path: Path, content: IO[bytes] | None = None) -> None:
        self.path = path
        with self._refusing("it is no suite (.yaml or .yml), and no whole bundle"):
            self._archive = zipfile.ZipFile(content or path)
        with self._refusing(f"its {manifest.NAME} is missing or damaged"):
            text = self._archive.read(manifest.NAME)
            written = json.loads(text)
            # The manifest lists every file's checksum, so its digest identifies the whole bundle.
            self.digest = hashlib.sha256(text).hexdigest()[:16]
            if written["format"] > manifest.FORMAT:
                raise self._refusal(f"it has format {written['format']}, of a later farm than this")
            self._manifest = manifest.read(written)
        self._entries = {entry.case.key: entry for entry in self._manifest.entries}
        self.cases = [entry.case for entry in self._manifest.entries]
        self._check_paths()
        self._check_checksums()

    def _check_paths(self) -> None:
        names = list(self._archive.namelist())
        for entry in self._entries.values():
            for name in entry.files:
                names += [entry.folder, name]
        for name in names:
            if name.startswith("/") or ".." in PurePosixPath(name).parts:
                raise self._refusal(f"the path `{name}` leads out of it")

    def _check_checksums(self) -> None:
        for entry in self._entries.values():
            for name, checksum in entry.files.items():
                path = f"{entry.folder}/{name}"
                with self._refusing(f"`{path}` is damaged"), self._archive.open(path) as file:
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
        """Return `config` with the bundle's seed, targets and settings, or refuse a conflict.

        The inputs and modules are already built, so this host cannot choose others.
        """
        packed = self._manifest
        if config.seed not in (0, packed.seed):
            raise self._refusal(f"it was packed with seed {packed.seed}, not {config.seed}")
        for name in config.targets.keys() & packed.targets.keys():
            self._check_definition(name, config.targets[name])
        targets = {
            name: spec for name, spec in packed.targets.items() if name not in config.targets
        }
        toolchains = {
            name: spec for name, spec in packed.toolchains.items() if name not in config.toolchains
        }
        for name, flags in packed.ambient_flags.items():
            if ambient_flags().get(name) != flags:
                raise self._refusal(f"it was packed with {name}={shlex.quote(flags)}; set that too")
        settings = config.as_data() | self._merged_settings(config)
        return Config.model_validate(settings).overridden(
            seed=packed.seed, targets=targets, toolchains=toolchains
        )

    def _check_definition(self, name: str, here: TargetSpec) -> None:
        """Refuse a target that this host's config defines differently from the bundle."""
        there = TargetSpec.model_validate(self._manifest.targets[name])
        # Commands are not compared, since they may have other paths on this host.
        for key in _COMPILED_IN:
            if hide_all(getattr(here, key)) != getattr(there, key):
                raise self._refusal(f"its `{name}` was packed with other `{key}`")
        if len(here.passes) != len(there.passes):
            raise self._refusal(f"its `{name}` was packed with other `passes`")

    def _merged_settings(self, config: Config) -> dict[str, Any]:
        """Return the config's tolerances and flags, with the bundle's in place of defaults.

        The bundle is refused if both hosts set their own, and they differ.
        """
        here = hide_all(config.as_data())
        defaults = load_config().as_data()
        settled = {}
        for key, packed in self._manifest.settings.items():
            settled[key] = dict(here[key])
            for name, there in packed.items():
                own = here[key].get(name, [])
                default = defaults[key].get(name, [])
                # Flags are compiled in, while a tolerance that only this host sets can be kept.
                if own not in (there, default) and (there != default or key == "flags"):
                    raise self._refusal(f"it was packed with other `{key}` for {name}")
                settled[key][name] = there if own == default else own
        return settled

    def versions_with(self, toolchain: Toolchain) -> dict[str, str]:
        """Return the packing host's package versions, with this host's for the runtimes."""
        targets = self._manifest.targets
        catalog = Catalog({name: TargetSpec.model_validate(spec) for name, spec in targets.items()})
        names = {target for case in self.cases for target in case.targets}
        runners = filter(None, (catalog[name].backend.runner for name in names))
        runtimes = {package.name for runner in runners for package in runner.packages}
        runtimes |= {
            package.name for package in known_packages().values() if package.is_for_a_device
        }
        versions = dict(self._manifest.versions)
        for name in sorted(runtimes):
            if version := toolchain.version(name):
                versions[name] = version
        return versions

    def check_runs_on(self, host: LocalHost, cases: list[Case]) -> None:
        compiles: dict[str, list[Step]] = {}
        for case in cases:
            for name in case.targets:
                results = self._entries[case.key].built.get(host.catalog[name].packed_as)
                if not results:
                    raise self._refusal(f"it holds nothing built for {case.job_id(name)}")
                compiles.setdefault(name, []).extend(
                    result.step for result in results if result.step.stage == "compile"
                )
        for name, steps in compiles.items():
            self._check_releases(host, host.catalog[name])
            if steps:
                self._check_runtime(host, host.catalog[name])
            for arch in {step.arch for step in steps} - {""}:
                self._check_arch(host, host.catalog[name], arch)

    def _check_releases(self, host: LocalHost, target: NamedTarget) -> None:
        """Refuse the bundle if this host has another release than `--with` asked for at packing.

        A target that compiles as it runs would otherwise test this host's release instead.
        """
        runner = None if target.toolchain else target.backend.runner
        if not runner:
            return
        for package in runner.packages:
            if package.runs_modules_of:
                continue
            wanted = self._manifest.releases.get(package.name)
            here = host.toolchain.version(package.name)
            if wanted and here and wanted != here:
                raise self._refusal(
                    f"it was packed for {package.name} {wanted}, and this host has {here};"
                    f" try --with '{package.name}=={wanted}'"
                )
            build = self._manifest.own_builds.get(package.name)
            if build and here and build != host.builds.of_package(package.name):
                raise self._refusal(
                    f"it was packed for a build of {package.name} from a URL or a path;"
                    " give that by --with here too"
                )

    def _check_runtime(self, host: LocalHost, target: NamedTarget) -> None:
        packed = self._manifest.versions_by_toolchain.get(
            target.toolchain or "", self._manifest.versions
        )
        for package in target.backend.packages:
            compiler = packed.get(package.runs_modules_of)
            runtime = host.view(target.toolchain).version(package.name)
            if compiler and runtime and series(compiler) != series(runtime):
                raise self._refusal(
                    f"{package.runs_modules_of} {compiler} made it, and {package.name} is"
                    f" {runtime} here; try --with '{package.name}=={series(compiler)}.*'"
                )

    def _check_arch(self, host: LocalHost, target: NamedTarget, arch: str) -> None:
        if why := target.backend.device.why_not(host.view(target.toolchain), arch):
            raise self._refusal(why)
        usable = filter(_INSTRUCTIONS.match, self._manifest.cpu_features)
        lacking = ", ".join(sorted(set(usable) - set(machine.cpu()[1])))
        if lacking and target.backend.device is CPU and arch == "host":
            raise self._refusal(
                f"its code is for {self._manifest.cpu}, and this CPU lacks {lacking};"
                " pack for a CPU that both hosts have, as configs/portable.yaml does"
            )

    @contextmanager
    def unpacked(self, case: Case, scratch: Path) -> Iterator[Prebuilt]:
        """Extract a case's built files into a temporary folder under `scratch`."""
        entry = self._entries[case.key]
        packed = self._manifest
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            self._archive.extractall(folder, [f"{entry.folder}/{name}" for name in entry.files])
            home = Path(folder, entry.folder)
            home.mkdir(parents=True, exist_ok=True)
            if packed.format == 1:
                migrations.add_input_types(home)
            yield Prebuilt(entry.built, packed.versions, home, packed.versions_by_toolchain)
