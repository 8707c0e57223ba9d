"""The options that several commands share, and the selection and config made from them."""

import functools
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from farm.support.exits import Mistake

if TYPE_CHECKING:
    from farm.config import Config
    from farm.suite.selection import Selection


def _choosing(*names: str, **settings: Any) -> Any:
    return Option(*names, rich_help_panel="Choosing jobs", show_default=False, **settings)


def _calling(*names: str, **settings: Any) -> Any:
    return Option(*names, rich_help_panel="For a program's file", show_default=False, **settings)


def _setting(*names: str, **settings: Any) -> Any:
    return Option(*names, rich_help_panel="Settings", show_default=False, **settings)


def _debugging(*names: str, **settings: Any) -> Any:
    return Option(*names, rich_help_panel="Debugging", show_default=False, **settings)


Paths = Annotated[
    list[Path] | None,
    Argument(
        metavar="[PATH]...",
        help="Suites, folders of them, or programs: .mlir, .mlirbc, .hlo, .onnx, .pt2, .py."
        " Default: ./suites, else the shipped suites.",
    ),
]
RunFolder = Annotated[Path, Argument(metavar="DIR", help="A run's folder.")]
OutFolder = Annotated[Path, Option("--out", metavar="DIR", help="A new or empty folder.")]

Keyword = Annotated[str, _choosing("-k", metavar="EXPR", help="Ids that match, as in pytest.")]
Tags = Annotated[
    list[str] | None, _choosing("--tag", metavar="TAG", help="Cases with any such tag.")
]
Targets = Annotated[
    list[str] | None, _choosing("--target", metavar="NAME", help="Only these targets.")
]
Also = Annotated[
    list[str] | None,
    _choosing("--also", metavar="NAME", help="Add a target to every case that it can take."),
]
Require = Annotated[
    list[str] | None,
    Option(metavar="DEVICE", help="Jobs for this kind of device, such as cuda, must execute."),
]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on a Dask cluster.")]
Ids = Annotated[list[str] | None, _choosing("--id", metavar="ID", help="Exactly these jobs.")]
Failed = Annotated[
    Path | None, _choosing("--failed", metavar="DIR", help="The jobs that made that run red.")
]
Cause = Annotated[
    str | None, _choosing("--cause", metavar="NAME", help="With --failed: the jobs of one cause.")
]
Shard = Annotated[
    str | None, _choosing("--shard", metavar="I/N", help="One part in N, from 1, by case.")
]

Inputs = Annotated[
    list[str] | None,
    _calling(
        "--input",
        metavar="TENSOR",
        help="Each in turn: '2xf32=1 2', @x.npy or 2xf32=@x.bin. Default: random.",
    ),
]
Expected = Annotated[
    list[str] | None, _calling("--expected", metavar="TENSOR", help="Each output in turn.")
]
Entry = Annotated[
    str | None, _calling("--entry", metavar="NAME", help="The function to call. Default: main.")
]

ExitFirst = Annotated[bool, _debugging("-x", "--exitfirst", help="Stop at the first failure.")]
MaxFail = Annotated[
    int | None, _debugging("--maxfail", metavar="N", min=1, help="Stop after N failures.")
]
ShowOutput = Annotated[bool, _debugging("-s", help="Show what each step prints, as it does.")]
Quiet = Annotated[bool, _debugging("-q", "--quiet", help="Show only the summary.")]
Verbose = Annotated[
    bool, _debugging("-v", "--verbose", help="Show each step as it starts, and every job's result.")
]
Keep = Annotated[bool, _debugging("--keep", help="Keep a folder for passing jobs too.")]

Profile = Annotated[
    str | None, _setting("--profile", metavar="NAME", help="local, gate or nightly.")
]
ConfigFile = Annotated[
    Path | None, _setting("--config", metavar="FILE", help="The config. Default: ./farm.yaml.")
]
NoConfig = Annotated[bool, _setting("--no-config", help="Do not read ./farm.yaml.")]
Timeout = Annotated[
    float | None,
    _setting("--timeout", metavar="SECONDS", help="For each step, unless its case has its own."),
]
TypedFlags = Annotated[
    list[str] | None,
    _setting("--flag", metavar="TARGET=FLAG", help="Give a target's compiler a flag."),
]
KnownFiles = Annotated[
    list[Path] | None, _setting("--known", metavar="FILE", help="A file of known failures.")
]
Workers = Annotated[
    int | None, _setting("-j", "-n", "--workers", metavar="N", help="Cases at a time.")
]
Seed = Annotated[int | None, _setting("--seed", metavar="N", help="For random inputs. Default: 0.")]
Releases = Annotated[
    list[str] | None,
    _setting("--with", metavar="PKG==V", help="Lay a release over the environment."),
]
Tools = Annotated[
    list[str] | None, _setting("--tool", metavar="NAME=PATH", help="Use this executable.")
]
ToolchainName = Annotated[
    str | None, _setting("--toolchain", metavar="NAME", help="One of the config's `toolchains`.")
]
CacheDir = Annotated[
    Path | None, _setting("--cache-dir", metavar="DIR", help="Where the cache is.")
]
NoCache = Annotated[bool, _setting("--no-cache", help="Compile everything afresh.")]


def with_no_config(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command `--no-config` beside its `--config`, if it has that."""
    signature = inspect.signature(command)
    if "config_file" not in signature.parameters:
        return command

    @functools.wraps(command)
    def wrapper(no_config: bool, config_file: Path | None, **others: Any) -> None:
        if no_config and config_file:
            raise Mistake("--no-config takes no --config")
        command(config_file=Path(os.devnull) if no_config else config_file, **others)

    parameters = list(signature.parameters.values())
    beside = signature.parameters["config_file"]
    added = beside.replace(name="no_config", annotation=NoConfig, default=False)
    parameters.insert(parameters.index(beside) + 1, added)
    wrapper.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = command.__annotations__ | {"no_config": NoConfig}
    return wrapper


def select(
    paths: list[Path] | None,
    keyword: str = "",
    tags: list[str] | None = None,
    targets: list[str] | None = None,
    ids: list[str] | None = None,
    shard: str | None = None,
    also: list[str] | None = None,
    entry: str | None = None,
    inputs: list[str] | None = None,
    expected: list[str] | None = None,
) -> "Selection":
    from farm.suite.loader import default_paths
    from farm.suite.selection import Selection, parse_shard

    return Selection(
        paths=tuple(Path(os.path.abspath(path)) for path in paths or default_paths()),
        keyword=keyword,
        tags=tuple(tags or ()),
        targets=tuple(targets or ()),
        ids=tuple(ids or ()),
        shard=None if shard is None else parse_shard(shard),
        also=tuple(also or ()),
        entry=entry.removeprefix("@") if entry else None,
        inputs=tuple(map(_with_absolute_file, inputs or ())),
        expected=tuple(map(_with_absolute_file, expected or ())),
    )


def _with_absolute_file(tensor: str) -> str:
    kind, at, file = tensor.partition("@")
    return f"{kind}@{os.path.abspath(os.path.expanduser(file))}" if at else tensor


def configure(
    profile: str | None = None,
    file: Path | None = None,
    releases: list[str] | None = None,
    tools: list[str] | None = None,
    cache_dir: Path | None = None,
    no_cache: bool = False,
    base: "Config | None" = None,
    known: list[Path] | None = None,
    timeout: float | None = None,
    flags: list[str] | None = None,
    **settings: Any,
) -> "Config":
    """Load the config, or start from `base`, and apply the command line's settings to it."""
    from farm.config import config_file_in, load_config, parse_tools
    from farm.workflows.typed_flags import with_flags

    cache: dict[str, Any] = {}
    if cache_dir:
        cache["dir"] = os.path.abspath(cache_dir)
    if no_cache:
        cache |= {"enabled": False, "audit": False}
    config = base or load_config(profile, config_file_in(Path(), file))
    config = with_flags(
        config.overridden(cache=cache, **settings).with_timeout(timeout), flags or []
    )
    return config.with_known(known or []).with_toolchain(releases or [], parse_tools(tools or []))
