"""Writes a case as a suite of its own, with its files beside it."""

import json
import os
import shlex
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from farm.jobs.host import LocalHost
from farm.reports import wording
from farm.runs.results import Result
from farm.suite.case import Case
from farm.suite.catalog import frontend_of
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
    """Write `case` as a suite in the folder `out`, and return the command that runs it."""
    spelling = spelling_of(case)
    written = {key: value for key, value in spelling.items() if key not in ("files", "tags")}
    _resolve_tools(written, case, host)
    if case.source is None:
        written["file"] = case.program
    elif len(case.source) > _LONGEST_INLINE:
        out.mkdir(parents=True, exist_ok=True)
        written["file"] = Path(case.program).name
        (out / written["file"]).write_text(_escaped(written.pop("source")), encoding="utf-8")
    if case.targets == (PASSES,):
        written["targets"] = []
    if others := _copy_attachments(written, case, out):
        written["files"] = others
    suite = {"description": f"{how} from {result.id}", "cases": [_escaped(written)]}
    note = printable(wording.headline(result)).replace("\n", " ")
    (out / "suite.yaml").write_text(f"# {note}\n{to_yaml(suite)}", encoding="utf-8")
    # The tools of the passes are written by their paths.
    tools = replace(case, passes=()).tools_under(host.catalog)
    return shlex.join(["farm", "run", shown(out / "suite.yaml"), *host.config.as_flags(tools)])


def _resolve_tools(written: dict[str, Any], case: Case, host: LocalHost) -> None:
    """Replace the names of tools in `written` with paths, where the new suite needs them."""
    toolchain = host.toolchain
    for step in written.get("passes", []):
        tool = step["tool"]
        # One that --tool named, or that lay beside the old suite, would not be found by name.
        if tool not in PASS_TOOLS and (tool in toolchain.tools or not toolchain.find(tool)):
            step["tool"] = toolchain.find(tool, case.path.parent) or tool
    if isinstance(case.frontend, str):
        return
    if command := written["frontend"].get("command"):
        command[0] = toolchain.find(command[0], case.path.parent) or command[0]


def _copy_attachments(written: dict[str, Any], case: Case, out: Path) -> list[str]:
    """Copy the attachments that the case needs, and return those that `written` does not name."""
    mentioned = json.dumps(written, ensure_ascii=False)
    parts = _parts_of_program(case)
    named = []
    others = []
    for name in case.attachments:
        if name in parts:
            named.append(name)  # it must lie beside the program, which is what names it
        elif f"{SOURCE}/{name}" in mentioned:
            named.append(name)
        elif name.endswith(".py") or name in case.files:
            others.append(name)
    out.mkdir(parents=True, exist_ok=True)
    for name in named + others:
        path = out / (f"{SOURCE}/{name}" if name in named else name)
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(case.attachments[name], path)
    return others


def _parts_of_program(case: Case) -> list[str]:
    parts_of = frontend_of(case.frontend).parts_of
    program = case.attachments.get(Path(case.program).name)
    if not parts_of or not program:
        return []
    return [os.path.normpath(part) for part in parts_of(program)]


def _escaped(value: Any) -> Any:
    """Escape `${` in every string but a `name`, so that it is not read as a parameter."""
    if isinstance(value, dict):
        escaped = dict(value)
        for key, item in value.items():
            if key != "name":
                escaped[key] = _escaped(item)
        return escaped
    if isinstance(value, list):
        return [_escaped(item) for item in value]
    return value.replace("${", "$${") if isinstance(value, str) else value
