"""Asks pip's index whether the nightly really has each compiler's newest release."""

import re
import subprocess
import sys
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from packaging.requirements import Requirement
from packaging.version import InvalidVersion, Version

from nox_support import ENZYME

COMPILERS = ("jax", "torch", "torch-mlir", "iree-base-compiler", "onnx", "enzyme-ad")
_MINOR = sys.version_info.minor
# A Python can be too new for a release's wheels as well as too old, so both sides are asked.
_MINORS = range(11, _MINOR + 4)


def held_back(python: str, installed: Mapping[str, str]) -> Iterator[str]:
    """Yield a warning for each compiler that is not at its newest release, or may not be."""
    for package in COMPILERS:
        if package not in installed:
            continue
        with ThreadPoolExecutor() as pool:
            answers = pool.map(partial(_newest, python, package), _MINORS)
        newest_for = {minor: found for minor, found in zip(_MINORS, answers, strict=True) if found}
        if _MINOR not in newest_for:
            yield f"pip's index does not say whether {package} {installed[package]} is the newest"
            continue
        newest = max(newest_for.values())
        if Version(installed[package]) >= newest:
            continue
        behind = f"{package} is {installed[package]}, and its newest release is {newest}"
        if newest_for[_MINOR] == newest:
            yield f"{behind}: look for a package or a constraint of pip's that holds it back"
        else:
            able = [minor for minor, found in newest_for.items() if found == newest]
            nearest = min(able, key=lambda minor: abs(minor - _MINOR))
            yield f"{behind}: Python 3.{_MINOR} holds it back. Run nox with Python 3.{nearest}"


def available(python: str, package: str, for_python: str) -> list[Version]:
    """List the package's releases that the sessions could install on that version of Python."""
    command = [python, "-m", "pip", "index", "versions", f"--python-version={for_python}", package]
    if package == Requirement(ENZYME).name:
        command.append("--ignore-requires-python")
    done = subprocess.run(command, capture_output=True, errors="replace")
    found = re.search(r"^Available versions: (.+)", done.stdout, re.MULTILINE)
    if not found:
        return []
    versions = []
    for text in found[1].split(", "):
        with suppress(InvalidVersion):  # an old pip also lists releases from before PEP 440
            versions.append(Version(Version(text).public))
    return versions


def _newest(python: str, package: str, minor: int) -> Version | None:
    return max(available(python, package, f"3.{minor}"), default=None)
