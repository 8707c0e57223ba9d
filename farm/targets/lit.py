"""lit's tests: the step that runs one where it lies, and the importer that lists them."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import quote

from farm.support.exits import Mistake, NoAnswer
from farm.support.files import shown
from farm.targets import packages
from farm.targets.environment import BASE_ENV
from farm.targets.protocol.host import Host
from farm.targets.protocol.importer import Corpus, Importer, ImportRequest, Piece
from farm.targets.protocol.software import Runner
from farm_runners.protocol.actions import SOURCE, UNSET, Step
from farm_runners.protocol.lit_files import LitSetup

_RUNNER = Runner("lit", ".lit_tests.running", (packages.LIT,))
_IMPORTER = Runner("the importer", ".importers.lit", (packages.LIT,))


def running(
    host: Host, file: str, copy: str, suite: str, params: dict[str, str], env: Iterable[str]
) -> Step:
    """Return the step that runs a test. It may read anything, so it is never cached."""
    tools = {"chosen": host.chosen_tools(), "binaries": host.installed_tools()}
    call = _RUNNER.call("run", file=file, copy=copy, env=sorted(env), **tools)
    return Step("lit/test", "passes", call, (copy, f"{SOURCE}/"), env=_setup(suite, params))


def _setup(suite: str, params: dict[str, str]) -> dict[str, str]:
    shell = {name: os.environ.get(name, UNSET) for name in BASE_ENV}
    return LitSetup(suite, params, shell).as_env()


def _find(request: ImportRequest) -> Corpus:
    source = request.source or Path()
    env = _setup(str(source.resolve()), request.params)
    outcome = request.host.probe(Step("import", "import", _IMPORTER.call("suites"), env=env))
    if outcome.status == "broken":
        raise Mistake(f"{shown(source)}: {outcome.message}{_advice_on_a_site_config(source)}")
    if outcome.status != "done":
        raise NoAnswer(outcome.message)
    if not outcome.value:
        raise Mistake(f"{shown(source)}: lit finds no test in this folder")
    pieces: list[Piece] = []
    files: dict[str, str] = {}
    for suite in outcome.value:
        tests = [test for test in suite["tests"] if request.wanted(test["name"])]
        if tests:
            name = _unused_name(suite["name"], [piece.suite for piece in pieces])
            listing = f"{name}.files.json"
            pieces.append(_piece(name, suite, tests, listing, request))
            files[listing] = _listing(suite, request)
    return Corpus("lit", "lit tests, which run where they lie", pieces, files=files)


def _advice_on_a_site_config(source: Path) -> str:
    if not any(source.glob("lit.site.cfg*.in")):
        return ""
    return "\nThese tests need the site config that a build writes: import the build's test folder."


def _piece(
    name: str,
    suite: dict[str, Any],
    tests: list[dict[str, Any]],
    listing: str,
    request: ImportRequest,
) -> Piece:
    cases = []
    for test in tests:
        case: dict[str, Any] = {"name": _escape(test["name"], safe="/")}
        if "refused" in test:
            case["refused"] = test["refused"]
        else:
            case["file"] = _literal(_from_out(test["file"], request))
        if test.get("xfail"):
            case["xfail"] = None
        cases.append(case)
    tools = {tool for test in tests for tool in test.get("tools", ())}
    settings = {
        "suite": _literal(_from_out(suite["folder"], request)),
        "params": {name: _literal(value) for name, value in request.params.items()},
        "tools": sorted(map(_literal, tools)),
        "listing": listing,
    }
    return Piece(name, name, cases, {"lit": settings})


def _listing(suite: dict[str, Any], request: ImportRequest) -> str:
    root = _from_out(suite["root"], request)
    listing = {"root": root, "suffixes": suite["suffixes"], "files": suite["files"]}
    return json.dumps(listing, indent=0) + "\n"


def _from_out(path: str, request: ImportRequest) -> str:
    """Make a path relative to the suites, so that a copy of a checkout runs its own tests."""
    return os.path.relpath(path, request.out.resolve())


def _unused_name(wanted: str, taken: list[str]) -> str:
    name = first = _escape(wanted.strip("<>. ").replace(" ", "-") or "lit")
    number = 1
    while name in taken:
        number += 1
        name = f"{first}-{number}"
    return name


def _escape(name: str, safe: str = "") -> str:
    """Escape the characters that ids would misread, keeping names distinct."""
    return quote(name, safe=f"+,=(){safe}", errors="surrogateescape")


def _literal(text: str) -> str:
    return text.replace("${", "$${")


LIT = Importer(_find, takes_source=True, takes_params=True)
