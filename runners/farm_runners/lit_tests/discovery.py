"""Loads lit's configs and finds its tests, as the `lit` command does."""

import inspect
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from functools import cache
from typing import Any

import lit.discovery
import lit.LitConfig
import lit.TestRunner

from farm_runners.protocol.actions import UNSET
from farm_runners.protocol.blame import clip
from farm_runners.protocol.lit_files import LitSetup
from farm_runners.protocol.outcomes import Broken

# What the `lit` command gives LitConfig by default. Each release takes some of these.
_DEFAULTS: dict[str, Any] = {
    "progname": "lit",
    "path": [],
    "quiet": False,
    "diagnostic_level": "note",
    "useValgrind": False,
    "valgrindLeakCheck": False,
    "valgrindArgs": [],
    "noExecute": False,
    "debug": False,
    "isWindows": False,
    "order": "lexical",
}


class Discovery:
    """The tests at a folder, with the configs that have been loaded for them so far."""

    def __init__(self, setup: LitSetup) -> None:
        _restore_shell(setup.shell)
        taken = inspect.signature(lit.LitConfig.LitConfig).parameters
        settings = {name: value for name, value in _DEFAULTS.items() if name in taken}
        self.lit_config = lit.LitConfig.LitConfig(**settings, params=setup.params)
        self._folder = setup.suite
        self._suites: dict[str, Any] = {}
        self._local_configs: dict[Any, Any] = {}
        with self._loading_configs():
            self.suite, self.place = lit.discovery.getTestSuite(
                self._folder, self.lit_config, self._suites
            )
        if not self.suite:
            raise Broken(f"there is no lit.cfg.py or lit.site.cfg.py in or above {self._folder}")

    def tests_at(self, *parts: str) -> list[Any]:
        """List the tests at a file or a folder, which is named by its path from this one."""
        path = os.path.join(self._folder, *parts)
        with self._loading_configs():
            _, tests = lit.discovery.getTests(
                path, self.lit_config, self._suites, self._local_configs
            )
            return list(tests)

    def is_excluded(self, test: Any) -> bool:
        """Whether a config excludes a folder above a test, so that lit would never get to it."""
        for depth, name in enumerate(test.path_in_suite[:-1]):
            above = test.path_in_suite[:depth]
            config = lit.discovery.getLocalConfig(
                test.suite, above, self.lit_config, self._local_configs
            )
            if name in config.excludes:
                return True
        return False

    def folder_of(self, suite: Any) -> str:
        """Return the folder of a suite's config. With a site config, that is not its tests'."""
        return next(path for path, found in self._suites.items() if found == (suite, ()))

    @contextmanager
    def _loading_configs(self) -> Iterator[None]:
        """Turn an error that lit reports of a config, for which it would exit, into Broken."""
        said = io.StringIO()
        try:
            with redirect_stderr(said):
                yield
            has_failed = bool(self.lit_config.numErrors)
        except SystemExit:
            has_failed = True
        sys.stderr.write(said.getvalue())
        if has_failed:
            raise Broken(clip(f"lit cannot load the tests' config\n{said.getvalue()}"))


@cache
def discovery() -> Discovery:
    """Load the suite that this process was started for."""
    return Discovery(LitSetup.from_env())


def substituted(test: Any, script: list[Any]) -> list[str]:
    """Return a test's parsed RUN lines as lit would run them."""
    substitutions = list(getattr(test.config.test_format, "extra_substitutions", ()))
    temporary = lit.TestRunner.getTempPaths(test)
    substitutions += lit.TestRunner.getDefaultSubstitutions(test, *temporary)
    features = dict.fromkeys(test.config.available_features, True)
    limit = test.config.recursiveExpansionLimit
    return list(lit.TestRunner.applySubstitutions(script, substitutions, features, limit))


def _restore_shell(variables: dict[str, str]) -> None:
    """Give configs the environment that lit would see, with this Python's scripts last on PATH."""
    for name, value in variables.items():
        if value == UNSET:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), os.path.dirname(sys.executable)])
