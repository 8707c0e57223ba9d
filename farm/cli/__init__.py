"""The `farm` command. Each command imports what it needs lazily, so that all start quickly."""

import sys
from collections.abc import Callable
from typing import Annotated

import typer

from farm import __version__
from farm.cli import bench, corpora, fuzzing, host, options, running, runs, suites, triage
from farm.cli.help import PlainCommand, PlainGroup
from farm.support import signals
from farm.support.exits import Exit, Interrupted, Mistake, NoAnswer
from farm.support.text import for_log

app = typer.Typer(
    cls=PlainGroup,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

_PANELS: dict[str, list[Callable[..., None]]] = {
    "Run": [running.run, fuzzing.fuzz, running.pack, bench.bench],
    "Suites": [suites.init, suites.list_, suites.check, suites.schema, corpora.import_],
    "After a run": [runs.diff, runs.merge, runs.report, runs.history, runs.accept],
    "Triage": [triage.sweep, triage.reduce, triage.locate],
    "This host": [host.doctor, host.cache],
}
for panel, commands in _PANELS.items():
    for command in commands:
        register = app.command(
            command.__name__.rstrip("_"), cls=PlainCommand, rich_help_panel=panel
        )
        register(options.with_no_config(command))


@app.callback(invoke_without_command=True)
def farm(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """A regression test farm for ML compilers."""
    if version:
        print(__version__)
        raise typer.Exit


def main() -> None:
    signals.raise_on_signals()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="farm")
    except Mistake as mistakes:
        _exit_with(Exit.MISTAKE, *mistakes.args)
    except NoAnswer as trouble:
        _exit_with(Exit.NO_ANSWER, f"farm: {trouble}")
    except OSError as error:
        place = f": {error.filename}" if error.filename else ""
        _exit_with(Exit.NO_ANSWER, f"farm: {error.strerror or error}{place}")
    except Interrupted as interruption:
        _exit_with(interruption.exit_status, "farm: interrupted")
    except Exception:  # Python's own status, 1, would blame a compiler
        import traceback

        _exit_with(
            Exit.NO_ANSWER, f"{traceback.format_exc()}farm: this is a fault of the farm itself"
        )


def _exit_with(status: int, *lines: str) -> None:
    print(for_log("\n".join(lines)), file=sys.stderr)
    sys.exit(status)
