"""Settings: the defaults, then a profile, then the user's files, then the command line."""

import difflib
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
from farm.suite.definitions import TargetName, TargetSpec
from farm.suite.schema import FrontendSpec, Seconds, Size, Tolerance, Word
from farm.suite.tensors import Dtype
from farm.support.documents import Document, Keys, Model, explain
from farm.support.exits import Mistake, suggest
from farm.support.files import shown
from farm.targets.frontends import PASS_TOOLS
from farm.targets.registry import FRONTENDS, known_tools
from farm_runners.protocol import redaction

PROFILES = ("local", "gate", "nightly")

STEPS, DIGESTS, TOOLCHAINS, BUILT = "steps", "digests", "toolchains", "built"  # in the cache's root
_UNNAMED = "command line"  # the toolchain that --with and --tool make by themselves


def _arch(name: str) -> str:
    if not re.fullmatch(r"sm_\d{2,3}", name):
        raise ValueError("must name a CUDA architecture, like sm_90")
    return name


def _tool_name(name: str) -> str:
    if name in PASS_TOOLS:
        raise ValueError(f"`{name}` is built in, and --with chooses its release")
    compilers = [tool.name for tool in known_tools().values() if tool.version_pattern]
    if name not in compilers and (near := difflib.get_close_matches(name, compilers, cutoff=0.9)):
        raise ValueError(f"did you mean `{near[0]}`?")
    return name


class LimitSettings(Model):
    timeout: Seconds
    memory: Size | None
    gpu_memory: Size | None
    log: Annotated[ByteSize, Field(ge=1024, le=1 << 28)]


class DeviceSettings(Model):
    slots: Annotated[int, Field(ge=1, le=64)]
    fresh_workers: bool
    cuda_arch: Annotated[str, AfterValidator(_arch)] | None
    lease_dir: Path


class CacheSettings(Model):
    enabled: bool
    dir: Path | None
    max_size: Size
    audit: bool = False

    @property
    def root(self) -> Path:
        return self.dir or platformdirs.user_cache_path("compiler-farm")


class HistorySettings(Model):
    record: bool
    keep_failures_days: Annotated[float, Field(ge=0)] | None


class ToolchainSettings(Model):
    releases: tuple[str, ...] = Field(default=(), alias="with")
    tools: dict[Annotated[str, AfterValidator(_tool_name)], str] = Field(default={})
    python: Path | None = None


class Config(Model):
    """configs/defaults.yaml gives each setting's default and meaning."""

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
    also: tuple[str, ...] = ()
    known: tuple[Path, ...] = ()
    allow_untested: bool = False
    keep: bool = False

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
        return (self.require,) if isinstance(self.require, str) else self.require or ()

    @property
    def files(self) -> tuple[Path, ...]:
        """The YAML files that it was read from or names, which are no suites wherever they lie."""
        return (*self.known, *filter(None, [self.file]))

    @property
    def results_dir(self) -> Path:
        return self.results or Path("results").absolute()

    @property
    def chosen_toolchain(self) -> ToolchainSettings:
        return self.toolchains[self.toolchain] if self.toolchain else ToolchainSettings()

    def as_data(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True)

    def as_flags(self, tools: Collection[str]) -> list[str]:
        """Those with which a job that uses these tools runs again as it did."""
        chosen = self.chosen_toolchain
        flags = [
            ("--profile", self.profile != "local" and self.profile),
            ("--config", self.file and shown(self.file)),
            *(("--known", shown(path)) for path in self.known),
            ("--seed", self.seed),
            ("--toolchain", self.toolchain),
            *(("--with", release) for release in chosen.releases),
            *(("--tool", f"{name}={path}") for name, path in chosen.tools.items() if name in tools),
        ]
        return [
            word
            for flag, value in flags
            if value and value != _UNNAMED
            for word in (flag, str(value))
        ]

    def overridden(self, **settings: Any) -> "Config":
        """With settings from the command line. None leaves a setting as it is."""
        try:
            config = Config.model_validate(_merge(self.as_data(), _without_none(settings)))
        except ValidationError as error:
            found = explain(error, Config)
            raise Mistake(
                *(f"{'.'.join(map(str, keys))}: {text}" for keys, text in found)
            ) from None
        if found := list(_wrong_names(config)):
            raise Mistake(*(f"{'.'.join(map(str, keys))}: {text}" for keys, text in found))
        return config

    def with_known(self, files: Iterable[Path]) -> "Config":
        more = (Path(os.path.abspath(file)) for file in files)
        return self.model_copy(update={"known": tuple(dict.fromkeys([*self.known, *more]))})

    def with_toolchain(self, releases: list[str], tools: dict[str, str]) -> "Config":
        """With more releases and tools, laid over those of the chosen toolchain."""
        if not releases and not tools:
            return self
        chosen, name = self.chosen_toolchain, self.toolchain or _UNNAMED
        releases = [_anchored_release(release, Path.cwd()) for release in releases]
        laid = {"with": list(dict.fromkeys([*chosen.releases, *releases])), "tools": tools}
        return self.overridden(toolchain=name, toolchains={name: laid})


def load_config(profile: str | None = None, file: Path | None = None) -> Config:
    """`profile` replaces the one that the file `extends`."""
    if profile is not None and profile not in PROFILES:
        raise Mistake(f"--profile {profile}: unknown; {suggest(profile, PROFILES)}")
    documents: list[Document] = []
    base = _follow(file, documents) if file else None
    profile = profile or base or "local"
    shipped = [Document(SHIPPED / "configs" / f"{name}.yaml") for name in ("defaults", profile)]
    data = _merge(shipped[0].data, shipped[1].data)
    for document in reversed(documents):
        own = {key: value for key, value in (document.data or {}).items() if key != "extends"}
        data = _merge(data, _anchored(own, document.path.absolute().parent))
        for key in own.keys() & {"profile", "file"}:
            document.complain([key], "unknown key; did you mean `extends`?")
        config = document.validate(Config, data)
        for keys, problem in _wrong_names(config) if config else ():
            document.complain(keys, problem)
        document.raise_mistakes()
    return Config.model_validate(data | {"profile": profile, "file": file and file.absolute()})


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
        tools[name] = os.path.abspath(os.path.expanduser(path)) if "/" in path else path
    return tools


def _wrong_names(config: Config) -> Iterator[tuple[Keys, str]]:
    """Settings that name what does not exist, or give a target what it would not use."""
    catalog = config.catalog()
    toolchains: list[tuple[Keys, str | None]] = [(["toolchain"], config.toolchain)]
    toolchains += [
        (["targets", name, "toolchain"], t.toolchain) for name, t in config.targets.items()
    ]
    for keys, name in toolchains:
        if name and name not in config.toolchains:
            yield keys, f"no config names a toolchain `{name}`; {suggest(name, config.toolchains)}"
    for name in config.frontends.keys() & FRONTENDS.built_in.keys():
        yield ["frontends", name], "is built in; give yours another name"
    for name in config.targets:
        try:
            catalog[name]
        except Mistake as mistake:
            yield ["targets", name, "like"], mistake.args[0]
            return
    for key, names in (("also", config.also), ("flags", config.flags)):
        for at, name in enumerate(names):
            if name not in catalog:
                keys = [key, name if key == "flags" else at]
                yield keys, f"`{name}` is not allowed here; {suggest(name, catalog)}"
    flags: list[tuple[Keys, str, tuple[str, ...]]] = [
        (["targets", name, "flags"], name, target.flags) for name, target in config.targets.items()
    ]
    flags += [(["flags", n], n, words) for n, words in config.flags.items() if n in catalog]
    for keys, name, words in flags:
        for at, word in enumerate(words):
            if objection := catalog.flag_objection(name, word):
                yield [*keys, at], objection
    for name in config.required:
        if not catalog.device_kind(name):
            kinds = {catalog[target].backend.device.name for target in catalog}
            if name not in kinds:
                yield ["require"], f"`{name}` is no kind of device; {suggest(name, sorted(kinds))}"


def _follow(file: Path, documents: list[Document]) -> str | None:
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
    return _follow(file.parent / str(base), documents)


def _merge(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    return under | {
        key: _merge(under[key], value)
        if isinstance(value, dict) and isinstance(under.get(key), dict)
        else value
        for key, value in over.items()
    }


def _without_none(settings: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _without_none(value) if isinstance(value, dict) else value
        for key, value in settings.items()
        if value is not None
    }


def _anchored(value: Any, home: Path, keys: tuple[str, ...] = ()) -> Any:
    """With each relative path made absolute, since it is relative to the file that gives it."""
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
    """A word, or a flag's value, is a path if it names a file, or has a `/` and names a folder."""
    flag, equals, name = word.rpartition("=")
    is_path = os.path.isfile(home / name) or ("/" in name and os.path.isdir(home / name))
    return f"{flag}{equals}{home / name}" if is_path else word
