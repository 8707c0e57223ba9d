"""Reports the tools and required devices that no selected job uses.

Otherwise a user's build could look tested when the environment's build ran in its place.
"""

import sys
from collections.abc import Collection, Iterable

from farm.config import Config
from farm.suite.case import Case
from farm.support.exits import Mistake, suggest


def mention_unused_devices(cases: Iterable[Case], config: Config) -> None:
    catalog = config.catalog()
    if not config.required:
        return
    targets = {target for case in cases for target in case.targets}
    used = {catalog[name].backend.device.name for name in targets}
    for kind in set(config.required) - used:
        print(f"farm: {kind} is required, and no selected job is for it", file=sys.stderr)


def check_tool_use(cases: Iterable[Case], config: Config, typed: Collection[str]) -> None:
    """Report the toolchain's tools that no selected job runs.

    One `typed` on the command line was meant for these jobs, so it is an error. One from a config
    may serve other jobs, so it only gets a warning.
    """
    named = config.chosen_toolchain.tools
    if not named:
        return
    catalog = config.catalog()
    used = sorted({tool for case in cases for tool in case.tools_under(catalog)})
    unused = [tool for tool in named if tool not in used]
    mistakes = [
        f"--tool {tool}: no selected job runs it; {suggest(tool, used)}"
        for tool in unused
        if tool in typed
    ]
    if mistakes:
        raise Mistake(*mistakes)
    for tool in unused:
        print(f"farm: no selected job runs the toolchain's `{tool}`", file=sys.stderr)
