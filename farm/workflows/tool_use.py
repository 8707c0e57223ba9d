"""A build that no job runs must not look tested, when the environment's ran in its place."""

import sys
from collections.abc import Collection, Iterable

from farm.config import Config
from farm.suite.case import Case
from farm.support.exits import Mistake, suggest


def mention_unused_devices(cases: Iterable[Case], config: Config) -> None:
    catalog = config.catalog()
    targets = {target for case in cases for target in case.targets} if config.required else ()
    for kind in set(config.required) - {catalog[name].backend.device.name for name in targets}:
        print(f"farm: {kind} is required, and no selected job is for it", file=sys.stderr)


def check_tool_use(cases: Iterable[Case], config: Config, typed: Collection[str]) -> None:
    """Tools `typed` on the command line are meant for these jobs. A config's may serve others."""
    if not (named := config.chosen_toolchain.tools):
        return
    catalog = config.catalog()
    used = sorted({tool for case in cases for tool in case.tools_under(catalog)})
    idle = [tool for tool in named if tool not in used]
    if in_vain := [tool for tool in idle if tool in typed]:
        raise Mistake(
            *(f"--tool {tool}: no selected job runs it; {suggest(tool, used)}" for tool in in_vain)
        )
    for tool in idle:
        print(f"farm: no selected job runs the toolchain's `{tool}`", file=sys.stderr)
