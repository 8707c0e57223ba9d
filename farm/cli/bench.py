"""farm bench."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from farm.cli import options
from farm.support.exits import Mistake, suggest


def bench(
    against: Annotated[
        str,
        Option(metavar="TOOLCHAIN", help="One of the config's, `installed`, or a run's folder."),
    ],
    paths: options.Paths = None,
    file: Annotated[
        Path | None, Option("--json", metavar="FILE", help="Write the ratios there too.")
    ] = None,
    metrics: Annotated[
        list[str] | None,
        Option("--metric", metavar="NAME", help="Only run_seconds, or only compile_seconds."),
    ] = None,
    time_all: Annotated[
        bool, Option("--time-all", help="Also where both sides are known to be the same.")
    ] = False,
    keyword: options.Keyword = "",
    tags: options.Tags = None,
    targets: options.Targets = None,
    ids: options.Ids = None,
    also: options.Also = None,
    inputs: options.Inputs = None,
    expected: options.Expected = None,
    entry: options.Entry = None,
    profile: options.Profile = None,
    config_file: options.ConfigFile = None,
    seed: options.Seed = None,
    releases: options.Releases = None,
    tools: options.Tools = None,
    toolchain: options.ToolchainName = None,
    cache_dir: options.CacheDir = None,
    no_cache: options.NoCache = False,
    known: options.KnownFiles = None,
) -> None:
    """Time the toolchain in use against another. Exits 1 if any job is slower."""
    from farm.config import parse_tools
    from farm.workflows.bench import command
    from farm.workflows.loading import load_suites
    from farm.workflows.tool_use import check_tool_use

    if unknown := set(metrics or ()) - set(command.METRICS):
        metric = next(iter(unknown))
        raise Mistake(f"--metric {metric}: unknown; {suggest(metric, command.METRICS)}")
    if file and (file.is_dir() or not file.parent.is_dir()):
        raise Mistake(f"--json {file}: name a file, in a folder that exists")
    config = options.configure(
        profile, config_file, None, None, cache_dir, no_cache, known=known, seed=seed, retries=0
    )
    ours = options.configure(releases=releases, tools=tools, base=config, toolchain=toolchain)
    theirs = command.other_side(config, against)
    selection = options.select(
        paths, keyword, tags, targets, ids, None, also, entry, inputs, expected
    )
    cases = load_suites(selection, ours)
    check_tool_use(cases, ours, parse_tools(tools or []))
    chosen_metrics = tuple(dict.fromkeys(metrics or command.METRICS))
    request = command.BenchRequest(chosen_metrics, time_all, file)
    raise typer.Exit(command.bench(cases, ours, theirs, request))
