"""The pytest plugin.

Every project's tests load it, so it imports nothing more until it finds a suite.
"""

import os
import re
from collections.abc import Generator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import pytest

from farm import new_run_name

RUN_NAME = pytest.StashKey[str]()

_SUITE_SIGNS = (
    re.compile(rb"""(?m)(?:^(?:\xef\xbb\xbf)?|^\s*["']|\{\s*["']?)cases["']?\s*:"""),
    re.compile(rb"""\bfrontend["']?\s*:\s*["']?(?:jax|torch|stablehlo|mlir|onnx|\$\{)"""),
    re.compile(rb"""(?s)\A(?=.*\bfrontend["']?\s*:).*(?:def main\(|func\.func|\w-cpu\b)"""),
)
_SUFFIXES = (".yaml", ".yml")
_BYTES_TO_SNIFF = 1 << 20


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("farm", "compiler-farm: each is as for `farm run`")
    group.addoption("--farm-out", metavar="DIR")
    group.addoption("--farm-profile", metavar="NAME")
    group.addoption("--farm-config", metavar="FILE")
    group.addoption("--farm-no-config", dest="farm_config", action="store_const", const=os.devnull)
    group.addoption("--farm-timeout", metavar="SECONDS", type=float)
    group.addoption("--farm-flag", metavar="TARGET=FLAG", action="append")
    group.addoption("--farm-baseline", metavar="DIR")
    group.addoption("--farm-require", metavar="DEVICE", action="append")
    group.addoption("--farm-also", metavar="NAME", action="append")
    group.addoption("--farm-known", metavar="FILE", action="append")
    group.addoption("--farm-seed", metavar="N", type=int)
    group.addoption("--farm-retries", metavar="N", type=int)
    group.addoption("--farm-repeat", metavar="N", type=int)
    group.addoption("--farm-with", metavar="PKG==V", action="append")
    group.addoption("--farm-tool", metavar="NAME=PATH", action="append")
    group.addoption("--farm-allow-flaky", action="store_true")
    group.addoption("--farm-allow-untested", action="store_true")
    group.addoption("--farm-no-cache", action="store_true")


def pytest_configure(config: pytest.Config) -> None:
    if inherited := getattr(config, "workerinput", None):
        config.option.farm_run = config.stash[RUN_NAME] = inherited.get("farm_run", "")
        return
    config.option.farm_run = config.stash[RUN_NAME] = new_run_name()
    out = config.getoption("farm_out")
    if out and os.path.exists(out) and (not os.path.isdir(out) or os.listdir(out)):
        raise pytest.UsageError(f"--farm-out: {out} is not a new or empty folder")
    config.pluginmanager.register(Finisher(), "farm-finisher")


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    node.workerinput["farm_run"] = node.config.stash[RUN_NAME]


@pytest.hookimpl(wrapper=True)
def pytest_collect_file(
    file_path: Path, parent: pytest.Collector
) -> Generator[None, list[pytest.Collector], list[pytest.Collector]]:
    others = yield
    if file_path.suffix.lower() not in _SUFFIXES:
        return others
    is_named = parent.session.isinitpath(file_path)
    if file_path.name.startswith(".") and not is_named:
        return others
    # Two signs, so that other YAML is left alone; any two, so that one typo does not hide a suite.
    is_meant = not others and (is_named or _is_among_suites(file_path, parent.config))
    if not is_meant and _count_suite_signs(file_path) < 2:
        return others
    from farm.pytest_items import SuiteFile

    return [*others, SuiteFile.from_parent(parent, path=file_path)]


@pytest.hookimpl(tryfirst=True)
def pytest_ignore_collect(collection_path: Path, config: pytest.Config) -> bool | None:
    """Collect suites in folders such as `build`, which pytest skips and `farm run` does not."""
    patterns = (p for p in config.getini("norecursedirs") if p not in (".*", "{arch}"))
    is_skipped = any(collection_path.match(pattern) for pattern in patterns)
    is_ignored = config.getoption("ignore") or config.getoption("ignore_glob")
    if is_skipped and not is_ignored and _is_among_suites(collection_path, config):
        return False
    return None


def _is_among_suites(path: Path, config: pytest.Config) -> bool:
    """Whether a path is in a folder that `farm run` might be given, where all YAML is a suite."""
    here = config.invocation_params.dir
    arguments = (word.partition("::")[0] for word in config.args)
    named = {Path(os.path.abspath(here / argument)) for argument in arguments} - {here}
    folders = (above for above in path.parents if above in named or above.name == "suites")
    return any(map(_holds_only_suites, folders))


@cache
def _holds_only_suites(folder: Path) -> bool:
    suites = []
    for parent, _, names in os.walk(folder):
        if any(re.fullmatch(r"test_.*\.py|.*_test\.py", name) for name in names):
            return False
        suites += [Path(parent, name) for name in names if name.lower().endswith(_SUFFIXES)]
    return any(map(_count_suite_signs, suites))


def _count_suite_signs(path: Path) -> int:
    with suppress(OSError), path.open("rb") as file:
        text = file.read(_BYTES_TO_SNIFF).replace(b"\0", b"")  # so that UTF-16 shows them too
        return sum(bool(sign.search(text)) for sign in _SUITE_SIGNS)
    return 0


class Finisher:
    """A plugin for the main process, which completes the run folder that the workers wrote to."""

    def __init__(self) -> None:
        self._folder: str | None = None
        self._lines: list[str] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        for name, value in report.user_properties:
            if name == "farm_run":
                self._folder = str(value)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._folder:
            from farm.pytest_items import complete

            status, self._lines = complete(Path(self._folder))
            session.exitstatus = session.exitstatus or status

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._lines:
            terminalreporter.section("compiler-farm")
        for line in self._lines:
            terminalreporter.line(line)
