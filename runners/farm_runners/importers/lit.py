"""Lists the tests that lit finds at a folder, with what a suite must know of them."""

import os
import re
import shutil
from collections import defaultdict
from pathlib import Path
from typing import Any

import lit.formats
import lit.Test
import lit.TestRunner

from farm_runners.lit_tests.discovery import discovery, substituted
from farm_runners.lit_tests.shells import is_a_prefix
from farm_runners.protocol.lit_files import is_a_runs_folder, possible_tests

_BETWEEN_COMMANDS = re.compile(r"\|\|?|&&|;")
_PLACE_OF_LINE = re.compile(r"^%dbg\([^)]*\)")


def suites() -> list[dict[str, Any]]:
    """Describe each lit suite that has tests at the folder. They may be nested in one another."""
    found = discovery()
    by_suite = defaultdict(list)
    for test in sorted(found.tests_at(), key=lambda test: test.path_in_suite):
        if not any(map(is_a_runs_folder, Path(test.getSourcePath()).parents)):
            by_suite[test.suite].append(test)
    described = []
    for suite, tests in by_suite.items():
        root = suite.getSourcePath(found.place if suite is found.suite else ())
        suffixes = sorted({suffix for test in tests for suffix in test.config.suffixes})
        described.append(
            {
                "name": suite.name,
                "folder": found.folder_of(suite),
                "tests": list(map(_describe, tests)),
                "root": root,
                "suffixes": suffixes,
                "files": sorted(possible_tests(Path(root), suffixes)),
            }
        )
    return described


def _describe(test: Any) -> dict[str, Any]:
    entry = {"name": "/".join(test.path_in_suite), "file": test.getSourcePath()}
    kind = test.config.test_format
    if not isinstance(kind, lit.formats.FileBasedTest) or not os.path.isfile(entry["file"]):
        return entry | {"refused": f"its format, {type(kind).__name__}, has no file for each test"}
    if test.config.unsupported or not isinstance(kind, lit.formats.ShTest):
        return entry
    try:
        script = lit.TestRunner.parseIntegratedTestScript(test, require_script=False)
        if isinstance(script, lit.Test.Result):
            return entry
        if not script and not kind.preamble_commands and type(kind) is lit.formats.ShTest:
            return entry | {"refused": "it has no RUN line"}
        return entry | {"tools": _tools_of(test, script), "xfail": test.isExpectedToFail()}
    except ValueError:  # a mistake in the test, which each run will report until it is mended
        return entry


def _tools_of(test: Any, script: list[Any]) -> list[str]:
    """List the tools of a test's RUN lines: by name if the shell finds them, or else by path."""
    temporary, _ = lit.TestRunner.getTempPaths(test)
    tools = set()
    for line in substituted(test, script):
        for command in _BETWEEN_COMMANDS.split(_PLACE_OF_LINE.sub("", line)):
            words = [word.strip("'\"") for word in command.split() if not is_a_prefix(word)]
            if not words or words[0].startswith(temporary):
                continue
            executable = shutil.which(words[0], path=test.config.environment.get("PATH", ""))
            if executable and executable != shutil.which(words[0]):
                tools.add(executable)
            elif executable or re.fullmatch(r"\w[\w.+-]*", words[0]):
                tools.add(words[0])
    return sorted(tools)
