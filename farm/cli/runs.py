"""What is done with run folders: farm diff, merge, report, history and accept."""

import os
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from farm.cli import options
from farm.support.files import shown


def diff(
    old: Annotated[Path, Argument(metavar="OLD", help="The earlier run's folder.")],
    new: Annotated[Path, Argument(metavar="NEW", help="The later run's folder.")],
) -> None:
    """Show what changed between two runs. Exits 1 if NEW has a failure that OLD lacks."""
    from farm.reports import changes
    from farm.runs.diff import diff_runs
    from farm.runs.folder import read_run

    difference = diff_runs(read_run(old), read_run(new))
    changes.show_diff(difference)
    raise typer.Exit(difference.exit_status)


def merge(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="The shards' folders.")],
    out: options.OutFolder,
    profile: options.Profile = None,
    config_file: options.ConfigFile = None,
) -> None:
    """Join shards into one run. A missing shard is never green."""
    from farm.reports import console
    from farm.runs.merge import merge_runs
    from farm.workflows.run.recorder import finish

    config = options.configure(profile, config_file)
    out = Path(os.path.abspath(out))
    finished = merge_runs(folders, out)
    run = finish(out, config, finished=finished)
    console.summarise(run)
    raise typer.Exit(run.exit_status)


def report(folder: options.RunFolder) -> None:
    """Write a run's reports again from its result lines, and exit as the run did."""
    from farm.reports import console
    from farm.reports.files import write_reports
    from farm.runs.folder import read_run
    from farm.runs.history import History

    run = read_run(folder)
    write_reports(run, History(run.path.parent))
    console.summarise(run)
    raise typer.Exit(run.exit_status)


def history(
    id: Annotated[str | None, Argument(metavar="[ID]", help="A job, or a part of its id.")] = None,
    results: Annotated[Path | None, Option(metavar="DIR", help="Default: ./results.")] = None,
    add: Annotated[
        list[Path] | None, Option(metavar="DIR", help="Index a run from elsewhere.")
    ] = None,
    rebuild: Annotated[bool, Option("--rebuild", help="Make the index again.")] = False,
    config_file: options.ConfigFile = None,
) -> None:
    """Show a job's outcomes over time or, without one, the flakiest and slowest jobs."""
    from farm.reports import changes
    from farm.runs.history import History
    from farm.support.exits import Mistake

    results_path = os.path.abspath(results) if results else None
    config = options.configure(file=config_file, results=results_path)
    home = config.results_dir
    if not home.is_dir() and not add:
        raise Mistake(f"there is no history yet: {shown(home)} does not exist")
    index = History(home)
    index.refresh(add or [], rebuild)
    if id is None:
        changes.show_overview(index)
    else:
        changes.show_job(index, id)


def accept(
    folder: options.RunFolder,
    paths: Annotated[
        list[Path] | None,
        Argument(metavar="[PATH]...", help="Only these suites, which may have moved."),
    ] = None,
    reason: Annotated[
        str | None, Option(metavar="TEXT", help="A link or a sentence, for the new entries.")
    ] = None,
    into: Annotated[
        Path | None, Option(metavar="FILE", help="Write new entries to a file for --known.")
    ] = None,
    keyword: options.Keyword = "",
    targets: options.Targets = None,
    signature: Annotated[
        str | None,
        Option(metavar="REGEX", help="Failures that match.", rich_help_panel="Choosing jobs"),
    ] = None,
) -> None:
    """Write a run's new failures down as known, and remove those that are fixed."""
    from farm.runs.folder import read_run
    from farm.workflows.accept import Filters, accept_run

    filters = Filters(keyword, tuple(targets or ()), signature)
    accept_run(read_run(folder), paths or [], reason, into, filters)
