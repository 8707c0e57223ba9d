"""farm sweep, reduce and locate."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from farm.cli import options
from farm.support.exits import Exit


def sweep(
    package: Annotated[str, Option(metavar="NAME", help="A compiler's, such as jax.")],
    first: Annotated[str, Option("--from", metavar="V", help="The oldest release.")],
    last: Annotated[str, Option("--to", metavar="V", help="The newest, with its patch releases.")],
    paths: options.Paths = None,
    as_json: Annotated[bool, Option("--json", help="Print the points as JSON.")] = False,
    keyword: options.Keyword = "",
    tags: options.Tags = None,
    targets: options.Targets = None,
    ids: options.Ids = None,
    also: options.Also = None,
    inputs: options.Inputs = None,
    expected: options.Expected = None,
    entry: options.Entry = None,
    config_file: options.ConfigFile = None,
    workers: options.Workers = None,
    seed: options.Seed = None,
    releases: options.Releases = None,
    tools: options.Tools = None,
    toolchain: options.ToolchainName = None,
    cache_dir: options.CacheDir = None,
    no_cache: options.NoCache = False,
    timeout: options.Timeout = None,
    flags: options.TypedFlags = None,
) -> None:
    """Run jobs on every release in a range, and show each job's timeline."""
    from farm.config import parse_tools
    from farm.workflows.loading import load_suites
    from farm.workflows.tool_use import check_tool_use
    from farm.workflows.triage.sweep import show_timelines, sweep_releases

    config = options.configure(
        file=config_file,
        releases=releases,
        tools=tools,
        cache_dir=cache_dir,
        no_cache=no_cache,
        timeout=timeout,
        flags=flags,
        workers=workers,
        seed=seed,
        toolchain=toolchain,
    )
    selection = options.select(
        paths, keyword, tags, targets, ids, None, also, entry, inputs, expected
    )
    cases = load_suites(selection, config)
    check_tool_use(cases, config, parse_tools(tools or []))
    points = sweep_releases(cases, config, package, first, last)
    if as_json:
        print(json.dumps([asdict(point) for point in points], indent=1))
    else:
        show_timelines(points)
    answered = any(point.status not in ("skipped", "broken") for point in points)
    raise typer.Exit(Exit.OK if answered else Exit.NO_ANSWER)


def reduce(
    failure: Annotated[
        Path, Argument(metavar="FAILURE_DIR", help="A failure's folder, from a run.")
    ],
    out: options.OutFolder,
    budget: Annotated[float, Option(metavar="SECONDS", min=0, help="When to stop trying.")] = 300,
    releases: options.Releases = None,
    tools: options.Tools = None,
    cache_dir: options.CacheDir = None,
) -> None:
    """Shrink a failure while its status, stage and signature hold. Writes DIR/suite.yaml."""
    from farm.workflows.triage.reduce import reduce_failure
    from farm.workflows.triage.stored_failure import read_failure

    case, result, stored = read_failure(failure)
    config = options.configure(None, None, releases, tools, cache_dir, no_cache=True, base=stored)
    reduce_failure(case, result, config, failure.absolute(), out, budget)


def locate(
    failure: Annotated[
        Path, Argument(metavar="FAILURE_DIR", help="A mismatch's folder, from a run.")
    ],
    out: options.OutFolder,
    budget: Annotated[float, Option(metavar="SECONDS", min=0, help="When to stop trying.")] = 3600,
    releases: options.Releases = None,
    tools: options.Tools = None,
    cache_dir: options.CacheDir = None,
) -> None:
    """Find the first operation that goes wrong. Writes DIR/suite.yaml, a small case of it."""
    from farm.workflows.locate.command import locate_failure
    from farm.workflows.triage.stored_failure import read_failure

    case, result, stored = read_failure(failure)
    config = options.configure(None, None, releases, tools, cache_dir, no_cache=True, base=stored)
    locate_failure(case, result, config, failure.absolute(), out, budget)
