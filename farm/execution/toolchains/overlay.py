"""Other releases, installed by uv into a folder that goes first on the runners' path."""

import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version
from uv import find_uv_bin

from farm.support.exits import Mistake
from farm.support.files import digest
from farm.targets.registry import known_packages


class NotInstallable(Mistake):
    pass


def install(releases: Sequence[str], present: dict[str, str], python: str, root: Path) -> Path:
    """Only what differs from the environment is installed, once, however many runs ask at once."""
    if ":" in str(root):  # the environment's releases would run, under the names of the others
        raise Mistake(f"--with: PYTHONPATH cannot hold the `:` in {root}; give another --cache-dir")
    wanted = _with_companions(releases, present)
    folder = root / digest([wanted, present, python])[:20]
    root.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.is_dir():
            print(f"farm: installing {' '.join(wanted)}", file=sys.stderr)
            pins = _resolve(wanted, present, python)
            changed = [f"{name}=={v}" for name, v in pins.items() if present.get(name) != v]
            draft = folder.with_suffix(".draft")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            if changed:
                options = ["--no-deps", "--compile-bytecode", "--target", str(draft)]
                _uv(python, "install", *options, *changed, wanted=wanted)
            draft.rename(folder)
    return folder


def releases_between(package: str, first: str, last: str, python: str) -> list[Version]:
    """Oldest first. `last` takes in its patch releases: 3.7 includes 3.7.1.

    uv cannot list an index, but it can name the newest release below any other.
    """
    *leading, final = Version(last).release
    ceiling = ".".join(map(str, [*leading, final + 1]))
    found: list[Version] = []
    while True:
        wanted = [f"{package}>={first},<{found[-1] if found else ceiling}"]
        try:
            pins = _resolve(wanted, {}, python, "--no-deps", "--universal")
        except NotInstallable as error:
            if found and "No solution found" in error.args[0]:
                return found[::-1]
            raise
        found.append(Version(pins[canonicalize_name(package)]))


def _with_companions(releases: Sequence[str], present: dict[str, str]) -> list[str]:
    """Packages that must match move together. A later release of a package replaces an earlier."""
    try:
        named = {str(canonicalize_name(r.name)): r for r in map(Requirement, releases)}
    except InvalidRequirement as error:
        raise Mistake(f"--with: write a release as 'PACKAGE==VERSION' ({error})") from None
    packages = known_packages()
    for package in packages.values():
        if package.former_name in named:  # it would be installed, and the other would run
            raise Mistake(f"--with {package.former_name}: the package is now `{package.name}`")
    wanted = {name: str(requirement) for name, requirement in named.items()}
    for name in sorted(named.keys() & packages.keys(), reverse=True):
        for companion in packages[name].companions(
            str(named[name].specifier), present.__contains__
        ):
            wanted.setdefault(Requirement(companion).name, companion)
    return sorted(wanted.values())


def _resolve(wanted: list[str], prefer: dict[str, str], python: str, *flags: str) -> dict[str, str]:
    with tempfile.TemporaryDirectory(prefix="farm-") as scratch:
        requirements, pins = Path(scratch, "wanted.in"), Path(scratch, "pins.txt")
        requirements.write_text("\n".join(wanted))
        # uv keeps the versions that its output file already has, where it can.
        pins.write_text("".join(f"{name}=={version}\n" for name, version in prefer.items()))
        _uv(python, "compile", str(requirements), "-o", str(pins), *flags, wanted=wanted)
        return dict(re.findall(r"^([\w.-]+)==([^\s;]+)", pins.read_text(), re.MULTILINE))


def _uv(python: str, *arguments: str, wanted: list[str]) -> None:
    command = [find_uv_bin(), "pip", *arguments, "--quiet", "--python", python]
    done = subprocess.run(command, capture_output=True, errors="replace")
    if done.returncode:
        raise NotInstallable(f"cannot install {' '.join(wanted)}: {' '.join(done.stderr.split())}")
