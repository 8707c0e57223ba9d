"""farm init, list, check and schema."""

import json
import os
from pathlib import Path
from typing import Annotated

from typer import Argument

from farm.cli import options
from farm.support.files import shown
from farm.support.text import counted, for_log


def init(
    program: Annotated[
        Path | None, Argument(metavar="[FILE]", help="A program to write the suite for.")
    ] = None,
    targets: options.Targets = None,
    inputs: options.Inputs = None,
    expected: options.Expected = None,
    entry: options.Entry = None,
    config_file: options.ConfigFile = None,
    tools: options.Tools = None,
) -> None:
    """Write a first suite under suites/, and a farm.yaml. Nothing is overwritten."""
    from farm.support.exits import Mistake, suggest
    from farm.workflows.programs.starting import initialise

    if not program and (targets or inputs or expected or entry):
        raise Mistake("--target, --input, --expected and --entry need a FILE")
    config = options.configure(file=config_file, tools=tools)
    for name in targets or ():
        if name not in config.catalog():
            raise Mistake(f"--target {name}: unknown; {suggest(name, config.catalog())}")
    asked = options.select(None, targets=targets, entry=entry, inputs=inputs, expected=expected)
    initialise(Path(os.path.abspath(program)) if program else None, asked, config)


def list_(
    paths: options.Paths = None,
    keyword: options.Keyword = "",
    tags: options.Tags = None,
    targets: options.Targets = None,
    shard: options.Shard = None,
    also: options.Also = None,
    profile: options.Profile = None,
    config_file: options.ConfigFile = None,
) -> None:
    """Print the jobs' ids, one a line."""
    from farm.workflows.loading import load_jobs

    selection = options.select(paths, keyword, tags, targets, shard=shard, also=also)
    chosen = load_jobs(selection, options.configure(profile, config_file), digests=False).chosen
    for case in selection.in_shard(chosen):
        print(for_log("\n".join(case.job_ids)))


def check(
    paths: options.Paths = None,
    profile: options.Profile = None,
    config_file: options.ConfigFile = None,
    known: options.KnownFiles = None,
) -> None:
    """Name every mistake in the suites, their programs' syntax and the config."""
    from farm.support.exits import Mistake
    from farm.workflows.loading import load_cases
    from farm.workflows.syntax import syntax_errors

    mistakes: list[str] = []
    config = None
    try:
        config = options.configure(profile, config_file, known=known)
    except Mistake as found:
        mistakes += found.args
    try:
        cases = load_cases(options.select(paths), config, digests=False)[0]
        mistakes += syntax_errors(cases, config)
    except Mistake as found:
        mistakes += found.args
    if mistakes:
        raise Mistake(*mistakes)
    idle = ((case.path, case.line, name) for case in cases for name in case.idle_params)
    for path, line, name in dict.fromkeys(idle):
        words = f"ids name the parameter `{name}`, which changes nothing that is tested"
        print(for_log(f"{shown(path)}:{line}: {words}"))
    suites = len({case.suite for case in cases})
    jobs = sum(len(case.targets) for case in cases)
    print(f"No mistakes in {counted(suites, 'suite')} of {counted(jobs, 'job')}.")


def schema(config_file: options.ConfigFile = None) -> None:
    """Print the suite format's JSON Schema, for editors."""
    from farm.suite.json_schema import suite_schema

    print(json.dumps(suite_schema(options.configure(file=config_file).catalog()), indent=1))
