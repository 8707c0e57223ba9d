"""Loads a command's cases from suites, programs or a bundle, and chooses their jobs."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from farm.config import Config, load_config
from farm.suite import loader
from farm.suite.case import Case
from farm.suite.known import with_known_files
from farm.suite.selection import Selection
from farm.support.exits import Mistake
from farm.support.files import shown
from farm.targets import program_files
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
    programs = [path for path in dict.fromkeys(selection.paths) if program_files.is_program(path)]
    paths = [path for path in selection.paths if path not in programs]
    known = config.known if config else ()
    names_a_call = selection.entry or selection.inputs or selection.expected
    if names_a_call and len(programs) != 1:
        kinds = ", ".join(program_files.SUFFIXES)
        raise Mistake(f"--input, --expected and --entry are for one program's file: {kinds}")
    if not programs and _is_one_bundle(paths):
        from farm.workflows.bundles.bundle import Bundle

        bundle = Bundle(paths[0])
        return with_known_files(bundle.cases, known, whole=False), bundle
    cases = []
    if paths or not programs:
        catalog, others = (config.catalog(), config.files) if config else (None, ())
        cases = loader.load(paths, catalog, others, digests)
    if programs:
        from farm.workflows.programs.cases import cases_of_files

        cases += cases_of_files(programs, selection, config or load_config())
        if clashes := list(loader.clashing_ids(cases, {})):
            raise Mistake(*clashes)
    return with_known_files(cases, known), None


def _is_one_bundle(paths: list[Path]) -> bool:
    return len(paths) == 1 and paths[0].is_file() and paths[0].suffix.lower() not in loader.SUFFIXES


def load_suites(selection: Selection, config: Config) -> list[Case]:
    """Return the selected cases, and refuse a bundle."""
    loaded = load_jobs(selection, config)
    if loaded.bundle:
        raise Mistake(f"{shown(loaded.bundle.path)}: a suite is a .yaml or .yml file")
    return loaded.chosen
