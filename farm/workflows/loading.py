"""Loads the cases that a command is about, from suites or from a bundle, and chooses their jobs."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from farm.config import Config
from farm.suite import loader
from farm.suite.case import Case
from farm.suite.known import with_known_files
from farm.suite.selection import Selection
from farm.support.exits import Mistake
from farm.support.files import shown
from farm.workflows.typed_flags import mention_unused_flags, overruled

if TYPE_CHECKING:
    from farm.workflows.bundles.bundle import Bundle


@dataclass(frozen=True)
class Loaded:
    """The cases that a command loaded, and the config to run them with."""

    config: Config  # including the settings that a bundle fixes
    cases: list[Case]  # every case at the paths
    chosen: list[Case]  # the selected ones, before sharding
    bundle: "Bundle | None"


def load_jobs(selection: Selection, config: Config, digests: bool = True) -> Loaded:
    cases, bundle = load_cases(selection, config, digests)
    if bundle:
        config = bundle.settle(config)
    also = tuple(dict.fromkeys([*config.also, *selection.also]))
    chosen = selection.model_copy(update={"also": also}).filter(cases, config.catalog())
    mention_unused_flags(chosen, config)
    return Loaded(config, cases, overruled(chosen, config), bundle)


def load_cases(
    selection: Selection, config: Config | None, digests: bool
) -> tuple[list[Case], "Bundle | None"]:
    """Load every case at the selection's paths, and the bundle if they name one."""
    paths = selection.paths
    known = config.known if config else ()
    if len(paths) == 1 and paths[0].is_file() and paths[0].suffix.lower() not in loader.SUFFIXES:
        from farm.workflows.bundles.bundle import Bundle

        bundle = Bundle(paths[0])
        return with_known_files(bundle.cases, known, whole=False), bundle
    if config:
        cases = loader.load(paths, config.catalog(), config.files, digests)
    else:
        cases = loader.load(paths, None, (), digests)
    return with_known_files(cases, known), None


def load_suites(selection: Selection, config: Config) -> list[Case]:
    """Return the selected cases, and refuse a bundle."""
    loaded = load_jobs(selection, config)
    if loaded.bundle:
        raise Mistake(f"{shown(loaded.bundle.path)}: a suite is a .yaml or .yml file")
    return loaded.chosen
