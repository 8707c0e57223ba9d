"""farm import."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from farm.cli import options
from farm.support.exits import Mistake, NoAnswer, suggest
from farm.support.files import shown


def import_(
    name: Annotated[
        str,
        Argument(
            metavar="CORPUS",
            help="onnx or jax, from the installed package. lit, torch-mlir, iree or stablehlo,"
            " from SOURCE_DIR. Or a plug-in's.",
        ),
    ],
    out: options.OutFolder,
    source: Annotated[
        Path | None,
        Argument(
            metavar="[SOURCE_DIR]",
            help="The folder that you give lit, a checkout, or StableHLO's stablehlo/testdata.",
        ),
    ] = None,
    keyword: Annotated[
        str,
        Option(
            "-k", metavar="EXPR", help="Only operators, files or tests that match, as in pytest."
        ),
    ] = "",
    params: Annotated[
        list[str] | None,
        Option("-D", "--param", metavar="NAME=VALUE", help="A parameter for lit's configs."),
    ] = None,
    config_file: options.ConfigFile = None,
    workers: options.Workers = None,
    releases: options.Releases = None,
    tools: options.Tools = None,
    toolchain: options.ToolchainName = None,
) -> None:
    """Write another project's tests as suites."""
    from farm.execution.toolchains.toolchain import open_toolchain
    from farm.jobs.host import LocalHost
    from farm.reports.console import say
    from farm.runs.folder import require_empty
    from farm.support.keywords import matcher
    from farm.targets import ImportRequest
    from farm.targets.registry import IMPORTERS, Unloadable
    from farm.workflows.corpora.importing import import_corpus
    from farm.workflows.corpora.listed import write_known
    from farm.workflows.corpora.summary import show, show_known
    from farm.workflows.corpora.xfails import pin_xfails

    if name not in IMPORTERS:
        raise Mistake(f"farm import {name}: unknown; {suggest(name, IMPORTERS)}")
    try:
        importer = IMPORTERS[name]
    except Unloadable as error:
        raise NoAnswer(str(error)) from None
    if importer.takes_source != bool(source):
        article = "a" if importer.takes_source else "no"
        raise Mistake(f"farm import {name} takes {article} SOURCE_DIR")
    if source and not source.is_dir():
        raise Mistake(f"{shown(source)}: no such folder")
    if params and not importer.takes_params:
        raise Mistake(f"farm import {name} takes no --param")
    values = dict(param.partition("=")[::2] for param in params or [])
    wanted = matcher(keyword)
    config = options.configure(
        None, config_file, releases, tools, workers=workers, toolchain=toolchain
    )
    require_empty(out)
    with LocalHost(config, open_toolchain(config)) as host:
        request = ImportRequest(host.view(None), source, wanted, out.absolute(), values)
        corpus = importer.find(request)
        if not corpus.pieces:
            raise Mistake("-k selects nothing to import")
        imported = import_corpus(host, corpus, out)
        pin_xfails(host, corpus, imported, out)
        show(imported, out)
        if not imported.suites:
            raise NoAnswer("no test could be imported")
        if corpus.listed:
            say(f"Running the tests that are listed as failing on {corpus.listed.target}")
            show_known(write_known(host, corpus.listed, out), corpus.listed.target)
