"""Loads the cases that a command is about, from suites or from a bundle."""

from typing import TYPE_CHECKING

from farm.suite import loader
from farm.suite.case import Case
from farm.suite.selection import Selection

if TYPE_CHECKING:
    from farm.workflows.bundles.bundle import Bundle


def load_cases(selection: Selection) -> tuple[list[Case], "Bundle | None"]:
    """All that the paths hold, whether they name suites or a bundle."""
    paths = selection.paths
    if len(paths) == 1 and paths[0].is_file() and paths[0].suffix.lower() not in loader.SUFFIXES:
        from farm.workflows.bundles.bundle import Bundle

        bundle = Bundle(paths[0])
        return bundle.cases, bundle
    return loader.load(paths), None
