"""Writes a case as a suite of its own, with its files beside it."""

import json
import shlex
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from farm.jobs.host import LocalHost
from farm.reports import wording
from farm.runs.results import Result
from farm.suite.case import Case
from farm.suite.spelling import spelling_of
from farm.support.files import shown
from farm.support.text import printable
from farm.support.yaml12 import to_yaml
from farm.targets.frontends import PASS_TOOLS
from farm.targets.registry import PASSES
from farm_runners.protocol.actions import SOURCE

_LONGEST_INLINE = 100_000  # characters of a program


def write_suite(
    case: Case, result: Result, host: LocalHost, out: Path, how: str = "Reduced"
) -> str:
    """Returns the command that runs it."""
    written = {key: x for key, x in spelling_of(case).items() if key not in ("files", "tags")}
    for step in written.get("passes", []):
        tool, toolchain = step["tool"], host.toolchain
        # One that --tool named, or that lay beside the old suite, would not be found from `out`.
        if tool not in PASS_TOOLS and (tool in toolchain.tools or not toolchain.find(tool)):
            step["tool"] = toolchain.find(tool, case.path.parent) or tool
    if not isinstance(case.frontend, str) and (command := written["frontend"].get("command")):
        command[0] = host.toolchain.find(command[0], case.path.parent) or command[0]
    if case.source is None:
        written["file"] = case.program
    elif len(case.source) > _LONGEST_INLINE:
        out.mkdir(parents=True, exist_ok=True)
        written["file"] = Path(case.program).name
        (out / written["file"]).write_text(_escaped(written.pop("source")), encoding="utf-8")
    if case.targets == (PASSES,):
        written["targets"] = []
    mentioned = json.dumps(written, ensure_ascii=False)
    named = [name for name in case.attachments if f"{SOURCE}/{name}" in mentioned]
    others = [
        n for n in case.attachments if n not in named and (n.endswith(".py") or n in case.files)
    ]
    out.mkdir(parents=True, exist_ok=True)
    for name in named + others:
        path = out / (f"{SOURCE}/{name}" if name in named else name)
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(case.attachments[name], path)
    if others:
        written["files"] = others
    suite = {"description": f"{how} from {result.id}", "cases": [_escaped(written)]}
    note = printable(wording.headline(result)).replace("\n", " ")
    (out / "suite.yaml").write_text(f"# {note}\n{to_yaml(suite)}", encoding="utf-8")
    # The tools of the passes are written by their paths.
    tools = replace(case, passes=()).tools_under(host.catalog)
    return shlex.join(["farm", "run", shown(out / "suite.yaml"), *host.config.as_flags(tools)])


def _escaped(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: item if key == "name" else _escaped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_escaped(item) for item in value]
    return value.replace("${", "$${") if isinstance(value, str) else value
