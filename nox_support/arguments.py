"""Works out from a session's arguments which suites the farm will run."""

from collections.abc import Sequence
from pathlib import Path

from nox_support import ROOT

# Every other option of `farm run` and `farm pack` takes a value.
SWITCHES: tuple[str, ...] = ("--allow-flaky", "--allow-untested", "--help", "--no-cache")
SWITCHES += ("-x", "--exitfirst", "-s", "--keep", "-h", "--no-config")
SWITCHES += ("-q", "--quiet", "-v", "--verbose")


def paths(arguments: Sequence[str]) -> list[str]:
    """Return the positional arguments, which name suites or a bundle."""
    found: list[str] = []
    words = iter(arguments)
    for word in words:
        if word == "--":
            found += list(words)
        elif not word.startswith("-"):
            found.append(word)
        elif word not in SWITCHES and not _holds_its_value(word):
            next(words, None)  # skip the option's value
    return found


def names_a_run(arguments: Sequence[str]) -> bool:
    """Whether the arguments take their suites from an earlier run."""
    return any(word.partition("=")[0] in ("--resume", "--failed") for word in arguments)


def run_shipped_suites(arguments: Sequence[str], cwd: Path) -> bool:
    """Whether the arguments start a run of this checkout's suites, and of nothing else."""
    if names_a_run(arguments):
        return False
    named = paths(arguments)
    if named:
        return all(_is_shipped_suite(cwd / path) for path in named)
    # Given no path, the farm runs ./suites if there is one, and otherwise the shipped suites.
    if (cwd / "suites").is_dir():
        return _is_shipped_suite(cwd / "suites")
    return True


def _is_shipped_suite(path: Path) -> bool:
    """Whether the path is a folder or a YAML file in this checkout's `suites`."""
    if not path.resolve().is_relative_to((ROOT / "suites").resolve()):
        return False
    return path.is_dir() or path.suffix.lower() in (".yaml", ".yml")


def _holds_its_value(option: str) -> bool:
    """Whether the option and its value are one word, as in `--seed=3` and `-j2`."""
    if option.startswith("--"):
        return "=" in option
    return len(option) > 2
