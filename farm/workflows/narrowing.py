"""Narrows a known entry to exclude only the jobs that a run showed to be fixed or changed.

A glob, or a range of versions, may be about suites, targets and releases that this run knows
nothing of. So an entry keeps its globs and lists what it no longer covers. It is removed only when
it can be about nothing else.
"""

from collections import defaultdict
from dataclasses import dataclass

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from farm.suite.case import Case
from farm.suite.known import is_match, is_one_name
from farm.suite.known_editor import Entry
from farm.targets.registry import PASSES

_Releases = tuple[tuple[str, str], ...]  # packages, each with its version


@dataclass(frozen=True)
class Outdated:
    """A job that a known entry no longer describes."""

    case: Case
    target: str
    versions: dict[str, str]  # the job's versions of the packages that the entry names


def narrowed(
    written: Entry, outdated: list[Outdated], cases: list[Case], is_in_suite: bool
) -> list[Entry]:
    """Return entries that cover what `written` did, except for the outdated jobs.

    `cases` are those known to match the entry.
    """
    ids = defaultdict[_Releases, list[str]](list)
    for job in outdated:
        releases = tuple((name, Version(v).base_version) for name, v in job.versions.items())
        ids[releases].append(job.case.job_id(job.target))
    entries = [written]
    for releases, excluded in ids.items():
        entries = [rest for entry in entries for rest in _without(entry, releases, excluded)]
    return [entry for entry in entries if not _covers_nothing(entry, cases, is_in_suite)]


def _without(entry: Entry, releases: _Releases, ids: list[str]) -> list[Entry]:
    """Split an entry so that it excludes the jobs `ids` under `releases` only."""
    ranges = {name: str(allowed) for name, allowed in (entry.get("versions") or {}).items()}
    if any(version not in SpecifierSet(ranges[name]) for name, version in releases):
        return [entry]
    entries = []
    for name, version in releases:
        if SpecifierSet(ranges[name]) != SpecifierSet(f"=={version}"):
            entries.append(entry | {"versions": ranges | {name: f"{ranges[name]},!={version}"}})
            ranges[name] = f"=={version}"
    if ranges:
        entry = entry | {"versions": ranges}
    return [*entries, entry | {"excluded": sorted({*entry.get("excluded", ()), *ids})}]


def _covers_nothing(entry: Entry, cases: list[Case], is_in_suite: bool) -> bool:
    """Whether every job that the entry could be about, in any run, is excluded."""
    if not is_in_suite and not is_one_name(entry.get("suite", "*")):
        return False
    target, excluded = entry.get("target", "*"), set(entry.get("excluded", ()))
    for case in cases:
        if case.targets == (PASSES,):  # no other target can be added to such a case
            id = case.job_id(PASSES) if is_match(PASSES, target) else None
        elif is_one_name(target):
            id = case.job_id(target)
        else:
            return False  # another config may define a target that the glob matches
        if id and id not in excluded:
            return False
    return True
