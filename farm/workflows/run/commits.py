"""Finds the git commits of a run's suites, and of the compilers that were built from a checkout."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.utils import canonicalize_name

from farm.config import Config
from farm.execution.toolchains.toolchain import Toolchain
from farm.jobs.builds import Uses
from farm.suite.case import Case
from farm.support import git


def commits_of(
    cases: Iterable[Case], uses: Uses, config: Config, toolchain: Toolchain
) -> dict[str, str]:
    """Return the commits by what they are of: `suites`, a tool or a package.

    If several checkouts have one name, their commits are joined by commas.
    """
    found = defaultdict(set)
    for name, commit in [
        *_of_suites(cases),
        *_of_tools(uses, config, toolchain),
        *_of_packages(uses, toolchain),
    ]:
        if commit:
            found[name].add(commit)
    return {name: ", ".join(sorted(commits)) for name, commits in found.items()}


def _of_suites(cases: Iterable[Case]) -> Iterator[tuple[str, str | None]]:
    files_by_checkout = defaultdict(list)
    for path in {case.path for case in cases}:
        if not _is_installed(path):
            checkout = next((above for above in path.parents if (above / ".git").exists()), None)
            files_by_checkout[checkout].append(path)
    for files in files_by_checkout.values():
        yield "suites", git.commit_of_files(files)


def _of_tools(uses: Uses, config: Config, toolchain: Toolchain) -> Iterator[tuple[str, str | None]]:
    executables = set()
    for tool, its_toolchain, suite, _ in uses.tools:
        named = config.toolchains[its_toolchain].tools if its_toolchain else {}
        if executable := named.get(tool) or toolchain.find(tool, suite.parent):
            executables.add((os.path.basename(tool), Path(executable)))
    for name, path in executables:
        if path.parent != Path(toolchain.python).parent and not _is_installed(path):
            yield name, _commit_of_build(path.resolve())


def _of_packages(uses: Uses, toolchain: Toolchain) -> Iterator[tuple[str, str | None]]:
    for package in {name for name, its_toolchain in uses.packages if not its_toolchain}:
        if not toolchain.has(package):
            continue
        if toolchain.is_hidden(package):  # by a build on PYTHONPATH
            for module in toolchain.modules_of(package):
                for place in map(Path, toolchain.locations(module)):
                    if not _is_installed(place):
                        yield package, _commit_of_build(place)
            continue
        # pip notes there where a package came from, if that was no index.
        note = toolchain.distributions[canonicalize_name(package)].read_text("direct_url.json")
        origin = json.loads(note or "{}")
        if "vcs_info" in origin:
            yield package, origin["vcs_info"].get("commit_id")
        elif origin.get("dir_info", {}).get("editable"):
            yield package, _commit_of_build(Path(unquote(urlsplit(origin["url"]).path)))


def _is_installed(path: Path) -> bool:
    """Whether pip put a file there. A checkout around its environment says nothing of it."""
    return "site-packages" in path.parts


def _commit_of_build(built: Path) -> str | None:
    """Return the commit of the checkout that CMake built a file from, or else that it lies in."""
    for above in built.parents:
        cache = above / "CMakeCache.txt"
        if os.path.isfile(cache) and os.access(cache, os.R_OK):
            text = cache.read_text(errors="replace")
            if source := re.search(r"(?m)^CMAKE_HOME_DIRECTORY:\w+=(.+)", text):
                return git.commit_of_checkout(Path(source[1]))
    return git.commit_of_checkout(built if built.is_dir() else built.parent)
