"""What the supervisor and the runners must agree on about a lit suite, without loading it."""

import json
import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from farm_runners.protocol.outcomes import Outcome

ALONE = "alone.yaml"  # in a crash's folder, an ordinary suite of the command that crashed
CONFIG_NAMES = ("lit.cfg.py", "lit.cfg")
SITE_CONFIG_NAMES = ("lit.site.cfg.py", "lit.site.cfg")
_LOCAL_CONFIG_NAMES = ("lit.local.cfg.py", "lit.local.cfg")
_SETUP_VARIABLE = "FARM_LIT_SETUP"


@dataclass(frozen=True)
class LitSetup:
    """All that decides how a suite's config is loaded.

    It is passed in a variable, so that each suite has a template which loads its config once.
    """

    suite: str  # the folder that lit would be given
    params: dict[str, str]
    shell: dict[str, str]  # the user's own values of the variables that the farm sets for steps

    def as_env(self) -> dict[str, str]:
        return {_SETUP_VARIABLE: json.dumps(asdict(self))}

    @classmethod
    def from_env(cls) -> Self:
        return cls(**json.loads(os.environ[_SETUP_VARIABLE]))


def configs_of(test: Path, suite: Path) -> dict[str, Path]:
    """Return the configs that govern a test, by the names that their copies have.

    A site config is not among them: a build writes it, with the paths of its own machine.
    """
    found: list[Path] = []
    for folder in test.parents:
        found += files_named(folder, _LOCAL_CONFIG_NAMES)
        main = files_named(folder, CONFIG_NAMES)
        if main or folder == suite:
            found += main
            break
    found += files_named(suite, CONFIG_NAMES)
    return {f"configs/{at}-{path.name}": path for at, path in enumerate(dict.fromkeys(found))}


def files_named(folder: Path, names: Iterable[str]) -> list[Path]:
    return [folder / name for name in names if os.access(f"{folder}/{name}", os.F_OK)]


def possible_tests(root: Path, suffixes: Iterable[str]) -> set[str]:
    """List the files under a folder that have a test's suffix, by their paths from it."""
    endings = tuple(suffixes)
    found = set()
    for parent, folders, files in os.walk(root):
        if "run.json" in files and is_a_runs_folder(Path(parent)):
            folders.clear()
            continue
        folders[:] = [name for name in folders if name not in ("Output", ".git", ".svn")]
        for name in files:
            if name.endswith(endings) and not name.startswith("."):
                found.add(os.path.relpath(os.path.join(parent, name), root))
    return found


def is_a_runs_folder(folder: Path) -> bool:
    """Whether the farm wrote a run here. The copies of tests in its failures are no new tests."""
    return os.path.isfile(folder / "run.json") and os.path.isfile(folder / "results.jsonl")


def lit_details(outcome: Outcome) -> dict[str, Any]:
    """Return what a lit test's step adds to its outcome, or nothing for any other step.

    `xfail` says that lit expects it to fail. A failure has the `command` that failed and its
    `tool`, and a `crash` if that tool can be run again to name the pass.
    """
    value = outcome.value
    return value if isinstance(value, dict) and "xfail" in value else {}
