"""pytest's way in. Every project's tests load it, so it imports nothing until it meets a suite."""

import os
import re
from pathlib import Path
from typing import Any

import pytest

from farm import new_run_name

RUN_NAME = pytest.StashKey[str]()

_SIGNS = (
    re.compile(rb"""(?m)(?:^(?:\xef\xbb\xbf)?|^\s*["']|\{\s*["']?)cases["']?\s*:"""),
    re.compile(rb"""\bfrontend["']?\s*:\s*["']?(?:jax|torch|stablehlo|mlir|onnx|\$\{)"""),
    re.compile(rb"""(?s)\A(?=.*\bfrontend["']?\s*:).*(?:def main\(|func\.func|(?:iree|xla)-cpu)"""),
)
_BYTES_TO_TELL = 1 << 20


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("farm", "compiler-farm: each is as for `farm run`")
    for flag, metavar in {
        "out": "DIR",
        "profile": "NAME",
        "config": "FILE",
        "baseline": "DIR",
    }.items():
        group.addoption(f"--farm-{flag}", metavar=metavar)
    group.addoption("--farm-require", metavar="DEVICE", action="append")
    group.addoption("--farm-also", metavar="NAME", action="append")
    group.addoption("--farm-known", metavar="FILE", action="append")
    group.addoption("--farm-seed", metavar="N", type=int)
    group.addoption("--farm-retries", metavar="N", type=int)
    group.addoption("--farm-with", metavar="PKG==V", action="append")
    group.addoption("--farm-tool", metavar="NAME=PATH", action="append")
    group.addoption("--farm-allow-flaky", action="store_true")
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


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix.lower() not in (".yaml", ".yml"):
        return None
    with file_path.open("rb") as file:
        text = file.read(_BYTES_TO_TELL)
    # Two signs, so that other YAML is left alone; any two, so that one typo does not hide a suite.
    if sum(bool(sign.search(text)) for sign in _SIGNS) < 2:
        return None
    from farm.pytest_items import SuiteFile

    return SuiteFile.from_parent(parent, path=file_path)


class Finisher:
    """In the main process: completes the run's folder, which the workers have been writing to."""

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
