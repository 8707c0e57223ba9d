"""The first release's `farm import`, which had a function for each corpus."""

from pathlib import Path

from typer import Typer

from farm.cli import options
from farm.cli.corpora import import_

app = Typer(no_args_is_help=True, help="Write other projects' tests as suites.")


@app.command()
def onnx(
    out: options.OutFolder,
    keyword: options.Keyword = "",
    config_file: options.ConfigFile = None,
    workers: options.Workers = None,
    releases: options.Releases = None,
    toolchain: options.ToolchainName = None,
) -> None:
    import_("onnx", out, None, keyword, config_file, workers, releases, toolchain)


@app.command()
def stablehlo(
    source: Path,
    out: options.OutFolder,
    keyword: options.Keyword = "",
    config_file: options.ConfigFile = None,
    workers: options.Workers = None,
    releases: options.Releases = None,
    toolchain: options.ToolchainName = None,
) -> None:
    import_("stablehlo", out, source, keyword, config_file, workers, releases, toolchain)
