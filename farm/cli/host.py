"""farm doctor, and farm cache."""

from typing import Annotated

from typer import Argument, Option

from farm.cli import options
from farm.support.exits import Mistake, suggest


def doctor(
    profile: options.Profile = None,
    config_file: options.ConfigFile = None,
    releases: options.Releases = None,
    tools: options.Tools = None,
    toolchain: options.ToolchainName = None,
    cache_dir: options.CacheDir = None,
) -> None:
    """Show what is installed, which targets can run here, and how to get the rest."""
    from farm.execution.toolchains.toolchain import open_toolchain
    from farm.jobs.host import LocalHost
    from farm.workflows.doctor import examine

    config = options.configure(
        profile, config_file, releases, tools, cache_dir, toolchain=toolchain
    )
    with LocalHost(config, open_toolchain(config)) as host:
        examine(host)


def cache(
    action: Annotated[str, Argument(metavar="[show|clear]", help="Default: show.")] = "show",
    clear: Annotated[bool, Option("--clear", help="The same as `clear`.")] = False,
    config_file: options.ConfigFile = None,
    cache_dir: options.CacheDir = None,
) -> None:
    """Show or clear the cache of compiled modules and installed releases."""
    from farm.config import STEPS, TOOLCHAINS
    from farm.execution.cache import folders
    from farm.reports.console import say
    from farm.support.files import shown
    from farm.support.text import size

    if action not in ("show", "clear"):
        raise Mistake(f"farm cache {action}: unknown; {suggest(action, ['show', 'clear'])}")
    settings = options.configure(file=config_file, cache_dir=cache_dir).cache
    if clear or action == "clear":
        for path in folders.clear(settings.root):
            say(f"Left {shown(path)}, as nothing shows that the farm made it", "yellow")
    steps, step_bytes = folders.usage(settings.root, STEPS)
    toolchains, toolchain_bytes = folders.usage(settings.root, TOOLCHAINS)
    say(str(settings.root), "bold")
    say(f"  steps: {steps:,} ({size(step_bytes)} of at most {size(settings.max_size)})")
    say(f"  toolchains: {toolchains:,} ({size(toolchain_bytes)})")
