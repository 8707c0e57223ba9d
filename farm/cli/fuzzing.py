"""farm fuzz."""

import os
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from farm.cli import options


def fuzz(
    targets: Annotated[list[str], Option("--target", metavar="NAME", help="A target to test.")],
    out: options.OutFolder,
    frontend: Annotated[str, Option(metavar="NAME", help="stablehlo or torch.")] = "stablehlo",
    programs: Annotated[
        int | None,
        Option(metavar="N", min=1, help="For each target. Default: 400, or all in the budget."),
    ] = None,
    budget: Annotated[
        float | None, Option(metavar="SECONDS", min=1, help="When to start no more programs.")
    ] = None,
    seed: Annotated[
        int | None, Option(metavar="N", help="Decides the programs. Default: 0.")
    ] = None,
    dynamic: Annotated[
        bool, Option("--dynamic", help="Write programs with unknown dimensions.")
    ] = False,
    known: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Known failures, or a suite of faults that were accepted."),
    ] = None,
    baseline: Annotated[
        Path | None, Option(metavar="DIR", help="An earlier hunt, whose faults are known.")
    ] = None,
    require: options.Require = None,
    scheduler: options.Scheduler = None,
    profile: options.Profile = None,
    config_file: options.ConfigFile = None,
    workers: options.Workers = None,
    timeout: options.Timeout = None,
    flags: options.TypedFlags = None,
    releases: options.Releases = None,
    tools: options.Tools = None,
    toolchain: options.ToolchainName = None,
    cache_dir: options.CacheDir = None,
) -> None:
    """Generate programs, and keep one small case of each fault in DIR/found.yaml."""
    from farm.config import parse_tools
    from farm.workflows.fuzz import command

    config = options.configure(
        profile,
        config_file,
        releases,
        tools,
        cache_dir,
        no_cache=True,  # no program comes twice, so the cache would only fill
        timeout=timeout,
        flags=flags,
        workers=workers,
        seed=seed,
        retries=0,
        keep=False,
        require=require or None,
        toolchain=toolchain,
    )
    request = command.HuntRequest(
        config,
        targets,
        frontend,
        Path(os.path.abspath(out)),
        programs,
        budget,
        dynamic,
        tuple(known or ()),
        baseline,
        scheduler,
        tuple(parse_tools(tools or [])),
        timeout,
    )
    raise typer.Exit(command.fuzz(request))
