"""Tells what the arguments that a session hands to the farm would run."""

from collections.abc import Sequence
from pathlib import Path

from nox_support import ROOT

# Every other option of `farm run` and `farm pack` takes a value.
SWITCHES: tuple[str, ...] = ("--allow-flaky", "--allow-untested", "--help", "--no-cache")
SWITCHES += ("-x", "--exitfirst", "-s", "--keep")


def paths(arguments: Sequence[str]) -> list[str]:
    """The suites or the bundle: the words that are neither an option nor an option's value."""
    found, words = [], iter(arguments)
    for word in words:
        if word == "--":
            found += list(words)
        elif not word.startswith("-"):
            found.append(word)
        elif word not in SWITCHES and not _holds_its_value(word):
            next(words, None)
    return found


def names_a_run(arguments: Sequence[str]) -> bool:
    """Whether they take their suites from an earlier run."""
    return any(word.partition("=")[0] in ("--resume", "--failed") for word in arguments)


def run_shipped_suites(arguments: Sequence[str], cwd: Path) -> bool:
    """Whether they start a run of this checkout's suites, and of nothing else."""
    shipped = (ROOT / "suites").resolve()
    default = cwd / "suites" if (cwd / "suites").is_dir() else shipped
    chosen = [cwd / path for path in paths(arguments)] or [default]
    return not names_a_run(arguments) and all(
        path.resolve().is_relative_to(shipped)
        and (path.is_dir() or path.suffix.lower() in (".yaml", ".yml"))
        for path in chosen
    )


def _holds_its_value(option: str) -> bool:
    """As in `--seed=3` and `-j2`."""
    return "=" in option if option.startswith("--") else len(option) > 2
