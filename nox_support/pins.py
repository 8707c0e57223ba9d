"""Checks that pip can install constraints.txt on every Python in pyproject.toml's classifiers.

It installs nothing and needs none of those Pythons. Run it from the root of a checkout.
"""

import importlib.metadata
import re
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version
from uv import find_uv_bin

from nox_support import ENZYME, releases

_UV = find_uv_bin()  # before any thread starts, since sysconfig is not thread-safe on 3.11


class Unresolvable(Exception):
    """uv found no set of wheels that meets the requirements."""


def main() -> int:
    pythons = supported_pythons()
    if not pythons:
        sys.exit("pyproject.toml's classifiers name no version of Python")
    with ThreadPoolExecutor() as pool:
        findings = list(pool.map(_find_problems, pythons))
    for python, problems in zip(pythons, findings, strict=True):
        if not problems:
            print(f"Python {python}: the pins resolve")
        for problem in problems:
            print(f"Python {python}: {problem}")
    return int(any(findings))


def supported_pythons() -> list[str]:
    classifiers = "\n".join(_read_pyproject()["project"].get("classifiers", []))
    return re.findall(r"^Programming Language :: Python :: (3\.\d+)$", classifiers, re.MULTILINE)


def _read_pyproject() -> dict[str, Any]:
    return tomllib.loads(Path("pyproject.toml").read_text())


def _find_problems(python: str) -> list[str]:
    groups = [f"--group={name}" for name in _read_pyproject().get("dependency-groups", {})]
    try:
        resolved = _resolve(python, "pyproject.toml", "--all-extras", *groups)
        # The sessions install it apart and ignore the Python that it requires: a wheel is enough.
        _resolve(python, "-", "--no-deps", stdin=ENZYME)
    except Unresolvable as reason:
        return [str(reason)]

    # uv ignores an upper bound on the Python that a release requires, and pip does not. pip can
    # fall back on another release of an unpinned package, so only the pins need a second look.
    pins = _parse_pins(Path("constraints.txt").read_text())
    return [
        f"pip refuses {name} {version}, which requires another Python"
        for name, version in resolved.items()
        if name in pins and not _pip_accepts(name, version, python)
    ]


def _resolve(python: str, *arguments: str, stdin: str = "") -> dict[str, Version]:
    command = [_UV, "pip", "compile", "--quiet", "--python", sys.executable]
    command += [f"--python-version={python}", "--only-binary=:all:", "--constraint=constraints.txt"]
    done = subprocess.run([*command, *arguments], input=stdin, capture_output=True, text=True)
    if done.returncode:
        raise Unresolvable(done.stderr.strip())
    return _parse_pins(done.stdout)


def _parse_pins(text: str) -> dict[str, Version]:
    pairs = re.findall(r"^([\w.-]+)==([^\s;]+)", text, re.MULTILINE)
    return {canonicalize_name(name): Version(version) for name, version in pairs}


def _pip_accepts(name: str, version: Version, python: str) -> bool:
    """Whether this release's `Requires-Python` admits that Python."""
    # Asking the index takes a second or two for each package, so read an installed copy first.
    for installed in importlib.metadata.distributions(name=name):
        if Version(installed.version).public == version.public:
            required = installed.metadata.get_all("Requires-Python", [])
            return SpecifierSet(",".join(required)).contains(python)
    return Version(version.public) in releases.available(sys.executable, name, python)


if __name__ == "__main__":
    sys.exit(main())
