"""Other releases, installed by uv into a folder that goes first on the runners' path."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version
from uv import find_uv_bin

from farm.support.exits import Mistake
from farm.support.files import digest, file_digest, locked, mark
from farm.targets.registry import known_packages
from farm_runners.protocol import redaction
from farm_runners.protocol.actions import files_at

# The installer writes these anew each time, whatever the release holds.
_INSTALLERS_NOTES = ("RECORD", "direct_url.json", "uv_cache.json", "uv_build.json", ".lock")
_INDEX_VARIABLES = re.compile(r"UV_\w*(?:INDEX|FIND_LINKS)\w*")


class NotInstallable(Mistake):
    pass


@dataclass(frozen=True)
class Environment:
    """What the releases are laid over."""

    python: str
    versions: dict[str, str]
    own_builds: frozenset[str]  # packages that have a release's version, and may have other code


def named_releases(releases: Sequence[str]) -> dict[str, Requirement]:
    """By their packages. A later release of a package replaces an earlier."""
    named = {}
    for release in releases:
        try:
            requirement = Requirement(release)
        except InvalidRequirement:
            raise Mistake(
                f"--with {release}: write 'PACKAGE==VERSION', 'PACKAGE @ URL' or 'PACKAGE @ PATH'"
            ) from None
        if requirement.marker:
            raise Mistake(f"--with {release}: a marker could leave the release out; remove it")
        named[str(canonicalize_name(requirement.name))] = requirement
    for package in known_packages().values():
        if package.former_name in named:  # it would be installed, and the other would run
            raise Mistake(f"--with {package.former_name}: the package is now `{package.name}`")
    return named


def install(named: dict[str, Requirement], environment: Environment, root: Path) -> Path:
    """Install what differs from the environment, unless that is done. Returns the folder."""
    if ":" in str(root):  # the environment's releases would run, under the names of the others
        raise Mistake(f"--with: PYTHONPATH cannot hold the `:` in {root}; give another --cache-dir")
    wanted = _with_companions(named, environment.versions)
    by_url = {name: wanted[name] for name, release in named.items() if release.url}
    replaced = sorted(wanted.keys() & environment.own_builds)
    indexes = {name: x for name, x in os.environ.items() if _INDEX_VARIABLES.fullmatch(name)}
    recipe = redaction.hide_all(
        [wanted, replaced, environment.versions, environment.python, indexes]
    )

    def folder_for(content: dict[str, str]) -> Path:
        return root / digest([recipe, content])[:20]

    if not by_url and folder_for({}).is_dir():
        return folder_for({})
    root.mkdir(parents=True, exist_ok=True)
    with locked(root, wait=True), tempfile.TemporaryDirectory(".draft", dir=root) as scratch:
        mark(Path(scratch))
        mark(draft := Path(scratch, "overlay"))
        # A URL or a path may lead to another build each time, so those are always fetched.
        folder = folder_for(_install_by_url(by_url, environment.python, draft))
        if not folder.is_dir():
            listed = sorted(wanted.values())
            print(redaction.hide(f"farm: installing {' '.join(listed)}"), file=sys.stderr)
            changed = [
                f"{name}=={version}"
                for name, version in _resolve(listed, environment).items()
                if environment.versions.get(name) != version or name in replaced
            ]
            if changed:
                options = ["--no-deps", "--compile-bytecode", "--target", str(draft)]
                _uv(environment.python, "install", *options, *changed, wanted=listed)
            draft.rename(folder)
    return folder


def releases_between(package: str, first: str, last: str, python: str) -> list[Version]:
    """Oldest first. `last` takes in its patch releases: 3.7 includes 3.7.1.

    uv cannot list an index, but it can name the newest release below any other.
    """
    *leading, final = Version(last).release
    ceiling = ".".join(map(str, [*leading, final + 1]))
    empty = Environment(python, {}, frozenset())
    found: list[Version] = []
    while True:
        wanted = [f"{package}>={first},<{found[-1] if found else ceiling}"]
        try:
            pins = _resolve(wanted, empty, "--no-deps", "--universal")
        except NotInstallable as error:
            if found and "No solution found" in error.args[0]:
                return found[::-1]
            raise
        found.append(Version(pins[canonicalize_name(package)]))


def _with_companions(named: dict[str, Requirement], installed: dict[str, str]) -> dict[str, str]:
    """The releases to ask uv for, by package. Packages that must match move together."""
    try:
        wanted = {name: redaction.reveal(str(release)) for name, release in named.items()}
    except redaction.MissingSecret as missing:
        raise Mistake(f"--with: {missing}") from None
    packages = known_packages()
    for name in sorted(named.keys() & packages.keys(), reverse=True):
        specifier = str(named[name].specifier)
        for companion in packages[name].companions(specifier, installed.__contains__):
            wanted.setdefault(Requirement(companion).name, companion)
    return wanted


def _install_by_url(releases: dict[str, str], python: str, folder: Path) -> dict[str, str]:
    """Install these without their dependencies. Returns the digest of each file."""
    if not releases:
        return {}
    wanted = list(releases.values())
    afresh = [f"--reinstall-package={name}" for name in releases]
    _uv(python, "install", "--no-deps", "--target", str(folder), *afresh, *wanted, wanted=wanted)
    for origin in folder.glob("*.dist-info/direct_url.json"):
        origin.write_text(redaction.hide(origin.read_text()))
    files = (file for file in files_at(folder) if file.name not in _INSTALLERS_NOTES)
    return {str(file.relative_to(folder)): file_digest(file) for file in files}


def _resolve(wanted: list[str], environment: Environment, *flags: str) -> dict[str, str]:
    """The version of each package that is needed, but for those that are given by URL."""
    with tempfile.TemporaryDirectory(prefix="farm-") as scratch:
        requirements, pins = Path(scratch, "wanted.in"), Path(scratch, "pins.txt")
        requirements.write_text("\n".join(wanted))
        # uv keeps the versions that its output file already has, where it can.
        pins.write_text("".join(f"{name}=={v}\n" for name, v in environment.versions.items()))
        arguments = [str(requirements), "-o", str(pins), *flags]
        _uv(environment.python, "compile", *arguments, wanted=wanted)
        resolved = pins.read_text()
    by_url = {
        canonicalize_name(release.name) for release in map(Requirement, wanted) if release.url
    }
    for name in set(re.findall(r"^([\w.-]+) @ ", resolved, re.MULTILINE)) - by_url:
        raise NotInstallable(f"--with: a release needs {name} from a URL; give that by --with too")
    return dict(re.findall(r"^([\w.-]+)==([^\s;]+)", resolved, re.MULTILINE))


def _uv(python: str, *arguments: str, wanted: list[str]) -> None:
    command = [find_uv_bin(), "pip", *arguments, "--quiet", "--python", python]
    done = subprocess.run(command, capture_output=True, errors="replace")
    if done.returncode:
        why = " ".join(done.stderr.split())
        raise NotInstallable(redaction.hide(f"cannot install {' '.join(wanted)}: {why}"))
