"""farm run, and farm pack."""

import os
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from farm import new_run_name
from farm.cli import options
from farm.support.exits import Mistake


def run(
    paths: options.Paths = None,
    keyword: options.Keyword = "",
    tags: options.Tags = None,
    targets: options.Targets = None,
    ids: options.Ids = None,
    shard: options.Shard = None,
    also: options.Also = None,
    inputs: options.Inputs = None,
    expected: options.Expected = None,
    entry: options.Entry = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="A new or empty folder for the run.")
    ] = None,
    resume: Annotated[
        Path | None, Option(metavar="DIR", help="Finish a run that was cut short.")
    ] = None,
    failed: options.Failed = None,
    cause: options.Cause = None,
    first: options.ExitFirst = False,
    maxfail: options.MaxFail = None,
    shows_output: options.ShowOutput = False,
    keep: options.Keep = False,
    quiet: options.Quiet = False,
    verbose: options.Verbose = False,
    baseline: Annotated[
        Path | None, Option(metavar="DIR", help="A run whose failures are known.")
    ] = None,
    retries: Annotated[
        int | None, Option(metavar="N", help="Try a failure again. Default: 0.")
    ] = None,
    repeat: Annotated[
        int | None, Option(metavar="N", help="Execute and compare each job N times.")
    ] = None,
    allow_flaky: Annotated[
        bool, Option("--allow-flaky", help="A flaky job does not block.")
    ] = False,
    allow_untested: Annotated[
        bool, Option("--allow-untested", help="A job that the baseline tested need not run.")
    ] = False,
    require: options.Require = None,
    scheduler: options.Scheduler = None,
    profile: options.Profile = None,
    config_file: options.ConfigFile = None,
    workers: options.Workers = None,
    seed: options.Seed = None,
    releases: options.Releases = None,
    tools: options.Tools = None,
    toolchain: options.ToolchainName = None,
    cache_dir: options.CacheDir = None,
    no_cache: options.NoCache = False,
    known: options.KnownFiles = None,
    timeout: options.Timeout = None,
    flags: options.TypedFlags = None,
) -> None:
    """Run suites, a program's file or a bundle, and compare every output with its reference."""
    from farm.config import parse_tools
    from farm.workflows.run import rerunning, session

    selection = options.select(
        paths, keyword, tags, targets, ids, shard, also, entry, inputs, expected
    )
    typed = selection if paths else selection.model_copy(update={"paths": ()})
    if resume and out and os.path.abspath(resume) != os.path.abspath(out):
        raise Mistake("--resume writes to its own folder, so it takes no --out")
    if resume and failed:
        raise Mistake("--failed starts a new run, so it takes no --resume")
    if quiet and (verbose or shows_output):
        raise Mistake("-q shows only the summary, so it takes no -v or -s")
    if cause and not failed:
        raise Mistake("--cause needs --failed DIR, the run that has it")
    # A run that was killed before it wrote anything starts afresh, if its paths are given again.
    if resume and (not paths or (resume / "run.json").exists()):
        start = rerunning.rest_of(resume, typed, bool(profile or config_file))
    elif failed:
        start = rerunning.failures_of(failed, typed, cause, profile, config_file)
    else:
        start = rerunning.Start(selection)
    baseline = baseline or start.baseline
    required: str | list[str] | None = require or None
    if require and len(require) == 1:
        required = require[0]
    config = options.configure(
        profile,
        config_file,
        releases,
        tools,
        cache_dir,
        no_cache,
        base=start.config,
        known=known,
        timeout=timeout,
        flags=flags,
        workers=workers,
        seed=start.seed if seed is None else seed,
        retries=retries,
        repeat=repeat,
        keep=keep or None,
        allow_flaky=allow_flaky or None,
        allow_untested=allow_untested or None,
        require=required,
        toolchain=toolchain,
    )
    folder = resume or out or config.results_dir / new_run_name()
    request = session.RunRequest(
        config,
        start.selection,
        Path(os.path.abspath(folder)),
        resume=bool(resume),
        baseline=Path(os.path.abspath(baseline)) if baseline else None,
        scheduler=scheduler,
        typed_tools=tuple(parse_tools(tools or [])),
        most_failures=1 if first else maxfail,
        shows_output=shows_output,
        is_quiet=quiet,
        is_verbose=verbose,
    )
    raise typer.Exit(session.conduct(request))


def pack(
    output: Annotated[Path, Option("-o", "--output", metavar="FILE", help="The bundle to write.")],
    paths: options.Paths = None,
    arch: Annotated[str | None, Option(metavar="sm_90", help="The card that will run it.")] = None,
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
    workers: options.Workers = None,
    seed: options.Seed = None,
    releases: options.Releases = None,
    tools: options.Tools = None,
    toolchain: options.ToolchainName = None,
    cache_dir: options.CacheDir = None,
    no_cache: options.NoCache = False,
    known: options.KnownFiles = None,
    timeout: options.Timeout = None,
    flags: options.TypedFlags = None,
) -> None:
    """Compile here, for `farm run FILE` on a host that has the device and no compiler."""
    from farm.config import parse_tools
    from farm.suite.loader import SUFFIXES
    from farm.targets import program_files
    from farm.workflows.bundles.packing import pack_cases
    from farm.workflows.loading import load_suites
    from farm.workflows.tool_use import check_tool_use

    if output.suffix.lower() in (*SUFFIXES, *program_files.SUFFIXES) or output.is_dir():
        raise Mistake(f"-o {output}: name a file for the bundle, such as suites.farm")
    config = options.configure(
        profile,
        config_file,
        releases,
        tools,
        cache_dir,
        no_cache,
        known=known,
        timeout=timeout,
        flags=flags,
        workers=workers,
        seed=seed,
        toolchain=toolchain,
        devices={"cuda_arch": arch},
    )
    selection = options.select(
        paths, keyword, tags, targets, ids, None, also, entry, inputs, expected
    )
    cases = load_suites(selection, config)
    check_tool_use(cases, config, parse_tools(tools or []))
    raise typer.Exit(pack_cases(cases, config, output))
