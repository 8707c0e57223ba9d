"""Settings: the defaults, then a profile, then the user's files, then the command line."""

import difflib
import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Literal

import platformdirs
from pydantic import AfterValidator, ByteSize, Field, NonNegativeInt, ValidationError

from farm import SHIPPED
from farm.suite.schema import IreeFlag, Seconds, TargetName, Tolerance
from farm.suite.tensors import Dtype
from farm.support.documents import Document, Model, explain
from farm.support.exits import Mistake, suggest
from farm.support.files import shown
from farm_runners.protocol.registry import IREE, PASS_TOOLS

PROFILES = ("local", "gate", "nightly")

_UNNAMED = "command line"  # the toolchain that --with and --tool make by themselves

Size = Annotated[ByteSize, Field(gt=0)]


def _arch(name: str) -> str:
    if not re.fullmatch(r"sm_\d{2,3}", name):
        raise ValueError("must name a CUDA architecture, like sm_90")
    return name


def _tool_name(name: str) -> str:
    if name in PASS_TOOLS:
        raise ValueError(f"`{name}` is built in, and --with chooses its release")
    if name != IREE.executable and difflib.get_close_matches(name, [IREE.executable], cutoff=0.9):
        raise ValueError(f"did you mean `{IREE.executable}`?")
    return name


class Limits(Model):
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
    require: Literal["cuda"] | None
    results: Path | None
    limits: Limits
    tolerances: dict[Dtype, Tolerance]
    flags: dict[TargetName, tuple[IreeFlag, ...]]
    devices: DeviceSettings
    cache: CacheSettings
    history: HistorySettings
    toolchains: dict[str, ToolchainSettings]
    toolchain: str | None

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
        if config.toolchain and config.toolchain not in config.toolchains:
            advice = suggest(config.toolchain, config.toolchains)
            raise Mistake(f"no config names a toolchain `{config.toolchain}`; {advice}")
        return config

    def with_toolchain(self, releases: list[str], tools: dict[str, str]) -> "Config":
        """With more releases and tools, laid over those of the chosen toolchain."""
        if not releases and not tools:
            return self
        chosen, name = self.chosen_toolchain, self.toolchain or _UNNAMED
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
        if config and config.toolchain and config.toolchain not in config.toolchains:
            document.complain(
                ["toolchain"], f"unknown; {suggest(config.toolchain, config.toolchains)}"
            )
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


def _anchored(value: Any, home: Path, key: str = "", parent: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _anchored(item, home, name, key) for name, item in value.items()}
    is_path = key in ("results", "dir", "lease_dir", "python")
    if isinstance(value, str) and (is_path or (parent == "tools" and "/" in value)):
        return str(home / os.path.expanduser(value))
    return value
