"""Settings: the defaults, then a profile, then the user's files, then the command line."""

import difflib
import math
import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import unquote, urlsplit

import platformdirs
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from pydantic import (
    AfterValidator,
    ByteSize,
    Field,
    NonNegativeInt,
    ValidationError,
    model_validator,
)

from farm import SHIPPED
from farm.suite.catalog import Catalog
from farm.suite.definitions import Accuracies, TargetName, TargetSpec
from farm.suite.schema import FrontendSpec, Seconds, Size, Tolerance, Word
from farm.suite.tensors import Dtype
from farm.support.documents import Document, Keys, Model, explain
from farm.support.exits import Mistake, suggest
from farm.support.files import shown
from farm.targets.frontends import PASS_TOOLS
from farm.targets.registry import FRONTENDS, known_tools
from farm_runners.protocol import redaction

PROFILES = ("local", "gate", "nightly")
USUAL_FILE = "farm.yaml"

# The folders in the cache's root.
STEPS = "steps"
DIGESTS = "digests"
TOOLCHAINS = "toolchains"
BUILT = "built"

_UNNAMED = "command line"  # the toolchain that --with and --tool make by themselves


def _arch(name: str) -> str:
    if not re.fullmatch(r"sm_\d{2,3}", name):
        raise ValueError("must name a CUDA architecture, like sm_90")
    return name


def _tool_name(name: str) -> str:
    if name in PASS_TOOLS:
        raise ValueError(f"`{name}` is built in, and --with chooses its release")
    compilers = [tool.name for tool in known_tools().values() if tool.version_pattern]
    if name in compilers:
        return name
    if near := difflib.get_close_matches(name, compilers, cutoff=0.9):
        raise ValueError(f"did you mean `{near[0]}`?")
    return name


class LimitSettings(Model):
    """The limits on a step's time, memory and log."""

    timeout: Seconds
    memory: Size | None
    gpu_memory: Size | None
    log: Annotated[ByteSize, Field(ge=1024, le=1 << 28)]


class DeviceSettings(Model):
    """How devices are leased and compiled for."""

    slots: Annotated[int, Field(ge=1, le=64)]
    fresh_workers: bool
    cuda_arch: Annotated[str, AfterValidator(_arch)] | None
    lease_dir: Path


class CacheSettings(Model):
    """Where the cache is, how large it may grow, and whether it is used or audited."""

    enabled: bool
    dir: Path | None
    max_size: Size
    audit: bool = False

    @property
    def root(self) -> Path:
        return self.dir or platformdirs.user_cache_path("compiler-farm")


class HistorySettings(Model):
    """Whether runs are indexed, and how long their failure folders are kept."""

    record: bool
    keep_failures_days: Annotated[float, Field(ge=0)] | None


class ToolchainSettings(Model):
    """The releases, tools and interpreter that make up a named toolchain."""

    releases: tuple[str, ...] = Field(default=(), alias="with")
    tools: dict[Annotated[str, AfterValidator(_tool_name)], str] = Field(default={})
    python: Path | None = None


class Config(Model):
    """All the farm's settings. configs/defaults.yaml gives each one's default and meaning."""

    profile: str = "local"
    file: Path | None = None
    workers: Annotated[int, Field(ge=1, le=1024)] | None
    seed: NonNegativeInt
    retries: NonNegativeInt
    allow_flaky: bool
    require: str | tuple[str, ...] | None
    results: Path | None
    limits: LimitSettings
    tolerances: dict[Dtype, Tolerance]
    flags: dict[str, tuple[Word, ...]]
    devices: DeviceSettings
    cache: CacheSettings
    history: HistorySettings
    toolchains: dict[str, ToolchainSettings]
    toolchain: str | None
    # Stored settings lack what later releases added, so these need defaults here too.
    targets: dict[TargetName, TargetSpec] = Field(default={})
    frontends: dict[str, FrontendSpec] = Field(default={})
    accuracy: Accuracies = Field(default={})
    also: tuple[str, ...] = ()
    known: tuple[Path, ...] = ()
    allow_untested: bool = False
    keep: bool = False
    repeat: Annotated[int, Field(ge=1, le=10_000)] = 1
    # What `--timeout` and `--flag` said. The settings above have it too, and a rerun repeats it.
    typed_timeout: float | None = None
    typed_flags: tuple[str, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _learn_secrets(cls, data: Any) -> Any:
        redaction.learn(data)
        return data

    def catalog(self) -> Catalog:
        return Catalog(self.targets, self.frontends)

    @property
    def required(self) -> tuple[str, ...]:
        """The kinds of device on which jobs must execute."""
        if isinstance(self.require, str):
            return (self.require,)
        return self.require or ()

    @property
    def files(self) -> tuple[Path, ...]:
        """The config's own file and its known-failure files, which are never read as suites."""
        return (*self.known, self.file) if self.file else self.known

    @property
    def results_dir(self) -> Path:
        return self.results or Path("results").absolute()

    @property
    def chosen_toolchain(self) -> ToolchainSettings:
        return self.toolchains[self.toolchain] if self.toolchain else ToolchainSettings()

    def as_data(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True)

    def as_flags(self, tools: Collection[str]) -> list[str]:
        """Return the command-line flags that rerun a job that uses these tools, as it ran."""
        chosen = self.chosen_toolchain
        flags: list[tuple[str, str | int | None]] = []
        if self.profile != "local":
            flags.append(("--profile", self.profile))
        if self.file:
            flags.append(("--config", shown(self.file)))
        if self.typed_timeout:
            flags.append(("--timeout", f"{self.typed_timeout:.12g}"))
        flags += [("--flag", pair) for pair in self.typed_flags]
        flags += [("--known", shown(path)) for path in self.known]
        flags += [("--seed", self.seed), ("--toolchain", self.toolchain)]
        if self.repeat > 1:
            flags.append(("--repeat", self.repeat))
        flags += [("--with", release) for release in chosen.releases]
        for name, path in chosen.tools.items():
            if name in tools:
                flags.append(("--tool", f"{name}={path}"))
        words = []
        if not self.file and config_file_in(Path()):
            words.append("--no-config")
        for flag, value in flags:
            if value and value != _UNNAMED:
                words += [flag, str(value)]
        return words

    def overridden(self, **settings: Any) -> "Config":
        """Return a copy with the command line's settings. None leaves a setting as it is."""
        try:
            config = Config.model_validate(_merge(self.as_data(), _without_none(settings)))
        except ValidationError as error:
            raise _as_mistake(explain(error, Config)) from None
        if problems := list(_wrong_names(config)):
            raise _as_mistake(problems)
        return config

    def with_timeout(self, seconds: float | None) -> "Config":
        if seconds is None:
            return self
        if not 0 < seconds < math.inf:
            raise Mistake(f"--timeout {seconds:g}: must be a number of seconds above 0")
        return self.overridden(limits={"timeout": seconds}, typed_timeout=seconds)

    def with_known(self, files: Iterable[Path]) -> "Config":
        more = (Path(os.path.abspath(file)) for file in files)
        return self.model_copy(update={"known": tuple(dict.fromkeys([*self.known, *more]))})

    def with_toolchain(self, releases: list[str], tools: dict[str, str]) -> "Config":
        """Return a copy with more releases and tools, added to those of the chosen toolchain."""
        if not releases and not tools:
            return self
        chosen = self.chosen_toolchain
        name = self.toolchain or _UNNAMED
        releases = [_anchored_release(release, Path.cwd()) for release in releases]
        overrides = {"with": list(dict.fromkeys([*chosen.releases, *releases])), "tools": tools}
        return self.overridden(toolchain=name, toolchains={name: overrides})


def config_file_in(folder: Path, given: Path | None = None) -> Path | None:
    """Return the config for a command that is run in `folder`: the one given, or else farm.yaml.

    `--no-config` gives the null device.
    """
    if given:
        return None if given == Path(os.devnull) else given
    return folder / USUAL_FILE if os.path.lexists(folder / USUAL_FILE) else None


def load_config(profile: str | None = None, file: Path | None = None) -> Config:
    """Load the defaults, then a profile, then a file and those that it extends.

    `profile` replaces the one that the file `extends`.
    """
    if profile is not None and profile not in PROFILES:
        raise Mistake(f"--profile {profile}: unknown; {suggest(profile, PROFILES)}")
    documents: list[Document] = []
    base = _read_with_bases(file, documents) if file else None
    profile = profile or base or "local"
    shipped = [Document(SHIPPED / "configs" / f"{name}.yaml") for name in ("defaults", profile)]
    data = _merge(shipped[0].data, shipped[1].data)
    for document in reversed(documents):
        own = {key: value for key, value in (document.data or {}).items() if key != "extends"}
        data = _merge(data, _anchored(own, document.path.absolute().parent))
        for key in own.keys() & {"profile", "file"}:
            document.complain([key], "unknown key; did you mean `extends`?")
        for key in own.keys() & {"typed_timeout", "typed_flags"}:
            document.complain([key], "unknown key; write `limits` or `flags`")
        config = document.validate(Config, data)
        if config:
            for keys, problem in _wrong_names(config):
                document.complain(keys, problem)
        document.raise_mistakes()
    absolute_file = file.absolute() if file else None
    return Config.model_validate(data | {"profile": profile, "file": absolute_file})


def parse_tools(pairs: list[str]) -> dict[str, str]:
    tools = {}
    for pair in pairs:
        name, _, path = pair.partition("=")
        if not name or not path:
            raise Mistake(f"--tool {pair}: write NAME=PATH")
        try:
            _tool_name(name)
        except ValueError as error:
            raise Mistake(f"--tool {pair}: {error}") from None
        if "/" in path:
            path = os.path.abspath(os.path.expanduser(path))
        tools[name] = path
    return tools


def _as_mistake(problems: list[tuple[Keys, str]]) -> Mistake:
    return Mistake(*(f"{'.'.join(map(str, keys))}: {text}" for keys, text in problems))


def _wrong_names(config: Config) -> Iterator[tuple[Keys, str]]:
    """Yield the settings that name what does not exist, or give a target what it would not use."""
    catalog = config.catalog()
    yield from _unknown_toolchains(config)
    for name in config.frontends.keys() & FRONTENDS.built_in.keys():
        yield ["frontends", name], "is built in; give yours another name"
    for name in config.targets:
        try:
            catalog[name]
        except Mistake as mistake:
            yield ["targets", name, "like"], mistake.args[0]
            return
    yield from _unknown_targets(config, catalog)
    yield from _refused_flags(config, catalog)
    yield from _unknown_devices(config, catalog)


def _unknown_toolchains(config: Config) -> Iterator[tuple[Keys, str]]:
    uses: list[tuple[Keys, str | None]] = [(["toolchain"], config.toolchain)]
    for target, spec in config.targets.items():
        uses.append((["targets", target, "toolchain"], spec.toolchain))
    for keys, name in uses:
        if name and name not in config.toolchains:
            yield keys, f"no config names a toolchain `{name}`; {suggest(name, config.toolchains)}"


def _unknown_targets(config: Config, catalog: Catalog) -> Iterator[tuple[Keys, str]]:
    uses: list[tuple[Keys, str]] = [(["also", at], name) for at, name in enumerate(config.also)]
    uses += [(["flags", name], name) for name in config.flags]
    for keys, name in uses:
        if name not in catalog:
            yield keys, f"`{name}` is not allowed here; {suggest(name, catalog)}"


def _refused_flags(config: Config, catalog: Catalog) -> Iterator[tuple[Keys, str]]:
    flags: list[tuple[Keys, str, tuple[str, ...]]] = []
    for name, target in config.targets.items():
        flags.append((["targets", name, "flags"], name, target.flags))
    for name, words in config.flags.items():
        if name in catalog:
            flags.append((["flags", name], name, words))
    for keys, name, words in flags:
        for at, word in enumerate(words):
            if objection := catalog.flag_objection(name, word):
                yield [*keys, at], objection


def _unknown_devices(config: Config, catalog: Catalog) -> Iterator[tuple[Keys, str]]:
    for name in config.required:
        if not catalog.device_kind(name):
            kinds = {catalog[target].backend.device.name for target in catalog}
            if name not in kinds:
                yield ["require"], f"`{name}` is no kind of device; {suggest(name, sorted(kinds))}"


def _read_with_bases(file: Path, documents: list[Document]) -> str | None:
    """Read a file and those that it extends. Returns the profile at the end of the chain."""
    document = Document(file)
    if any(file.samefile(earlier.path) for earlier in documents):
        raise Mistake(f"{shown(file)}: it extends itself")
    if not isinstance(document.data or {}, dict):
        raise Mistake(f"{shown(file)}:1: a config is a mapping of settings")
    documents.append(document)
    base = (document.data or {}).get("extends")
    if base is None or base in PROFILES:
        return base
    if not (file.parent / str(base)).is_file():
        document.complain(
            ["extends"], f"is neither a file nor a profile; {suggest(base, PROFILES)}"
        )
        return None
    return _read_with_bases(file.parent / str(base), documents)


def _merge(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    merged = dict(under)
    for key, value in over.items():
        if isinstance(value, dict) and isinstance(under.get(key), dict):
            merged[key] = _merge(under[key], value)
        else:
            merged[key] = value
    return merged


def _without_none(settings: dict[str, Any]) -> dict[str, Any]:
    kept = {}
    for key, value in settings.items():
        if isinstance(value, dict):
            kept[key] = _without_none(value)
        elif value is not None:
            kept[key] = value
    return kept


def _anchored(value: Any, home: Path, keys: tuple[str, ...] = ()) -> Any:
    """Make the relative paths in settings absolute, from `home`, the folder of their file."""
    if isinstance(value, dict):
        return {name: _anchored(item, home, (*keys, name)) for name, item in value.items()}
    if isinstance(value, list):
        return [_anchored(item, home, (*keys, str(at))) for at, item in enumerate(value)]
    if not isinstance(value, str):
        return value
    match keys:
        case ("results",) | (_, "dir" | "lease_dir") | ("toolchains", _, "python"):
            is_path = True
        case ("targets", _, "compiler_files", _) | ("known", _):
            is_path = True
        case ("toolchains", _, "with", _):
            return _anchored_release(value, home)
        case ("toolchains", _, "tools", _):
            is_path = "/" in value
        case ("targets" | "frontends", *_, "compile" | "run" | "command", "0") | (
            "targets",
            *_,
            "tool",
        ):
            is_path = "/" in value or (not shutil.which(value) and os.path.isfile(home / value))
        case ("targets" | "frontends", *_, "compile" | "run" | "command" | "flags" | "args", _):
            return _anchored_argument(value, home)
        case _:
            is_path = False
    return str(home / os.path.expanduser(value)) if is_path else value


def _anchored_release(release: str, home: Path) -> str:
    """Spell a release that is given by its path, or by a wheel's URL alone, as `NAME @ URL`."""
    named = re.fullmatch(r"\s*([\w.-]+(?:\[[^]]*\])?)\s*@\s*(.+?)\s*", release)
    name, place = named.groups() if named else ("", release.strip())
    if not name:
        try:
            name = parse_wheel_filename(unquote(urlsplit(place).path).rpartition("/")[2])[0]
        except (InvalidWheelFilename, ValueError):
            return release
    if not re.match(r"[\w+]+:", place):
        place = Path(os.path.abspath(home / os.path.expanduser(place))).as_uri()
    return f"{name} @ {place}"


def _anchored_argument(word: str, home: Path) -> str:
    """Make an argument, or its value after `=`, absolute if it is a path under `home`.

    It is a path if it names a file, or has a `/` and names a folder.
    """
    flag, equals, name = word.rpartition("=")
    is_path = os.path.isfile(home / name) or ("/" in name and os.path.isdir(home / name))
    return f"{flag}{equals}{home / name}" if is_path else word
