"""farm import onnx, and farm import stablehlo."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from farm.cli import options
from farm.support.exits import Mistake, NoAnswer

if TYPE_CHECKING:
    from farm.config import Config
    from farm.jobs.host import Host
    from farm.workflows.corpora.sources import Corpus

app = Typer(no_args_is_help=True, help="Write other projects' tests as suites.")


@app.command()
def onnx(
    out: options.OutFolder,
    keyword: Annotated[
        str, Option("-k", metavar="EXPR", help="Only operators that match, as in pytest.")
    ] = "",
    config_file: options.ConfigFile = None,
    workers: options.Workers = None,
    releases: options.Releases = None,
    toolchain: options.ToolchainName = None,
) -> None:
    """Import the node tests of the installed onnx package."""
    from farm.support.keywords import matcher
    from farm.workflows.corpora.sources import onnx_node_tests

    wanted = matcher(keyword)
    config = options.configure(None, config_file, releases, workers=workers, toolchain=toolchain)
    _import(config, lambda host: onnx_node_tests(host, wanted, out.absolute()), out)


@app.command()
def stablehlo(
    source: Annotated[
        Path, Argument(metavar="SOURCE_DIR", help="Such as StableHLO's stablehlo/testdata.")
    ],
    out: options.OutFolder,
    keyword: Annotated[
        str, Option("-k", metavar="EXPR", help="Only files that match, as in pytest.")
    ] = "",
    config_file: options.ConfigFile = None,
    workers: options.Workers = None,
    releases: options.Releases = None,
    toolchain: options.ToolchainName = None,
) -> None:
    """Import .mlir files in the format of StableHLO's test data."""
    from farm.support.keywords import matcher
    from farm.workflows.corpora.sources import stablehlo_test_data

    corpus = stablehlo_test_data(source, matcher(keyword), out.absolute())
    config = options.configure(None, config_file, releases, workers=workers, toolchain=toolchain)
    _import(config, lambda _: corpus, out)


def _import(config: "Config", find: Callable[["Host"], "Corpus"], out: Path) -> None:
    from farm.execution.toolchains.toolchain import open_toolchain
    from farm.jobs.host import Host
    from farm.runs.folder import require_empty
    from farm.workflows.corpora.importing import import_corpus
    from farm.workflows.corpora.summary import show

    require_empty(out)
    with Host(config, open_toolchain(config)) as host:
        if not (corpus := find(host)).pieces:
            raise Mistake("-k selects nothing to import")
        imported = import_corpus(host, corpus, out)
    show(imported, out)
    if not imported.suites:
        raise NoAnswer("no test could be imported")
