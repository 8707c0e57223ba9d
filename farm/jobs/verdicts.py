"""Judges a result against the known entries and the baseline. No other module gives a verdict."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from re import search

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from farm.runs.results import Result, Verdict
from farm.runs.sizes import is_within
from farm.suite.case import Case
from farm.suite.matrix import spell
from farm.suite.schema import Known
from farm_runners.protocol.outcomes import STAGES
from farm_runners.protocol.signatures import as_once_written

# Ends the message of a job that failed in an expected way on one attempt, and not on another.
ALSO_FAILED_AS_KNOWN = "another attempt failed as it is known to"


@dataclass(frozen=True)
class Finding:
    """What happened to a job, before it is judged."""

    result: Result
    entries: tuple[Known, ...] = ()  # the known entries that apply to it
    diagnostic: str = ""
    recovered: bool = False  # it failed, and then succeeded on a retry
    tools: frozenset[str] = frozenset()  # the executables that a rerun of it may name
    others: tuple["Finding", ...] = ()  # its attempts that failed in other ways
    lacks_device: bool = False


def covers(entry: Known, case: Case, target: str, builder: str = "") -> bool:
    """Whether one of a case's entries is about this job, under some versions."""
    return bool(covered_as(entry, case, target, builder))


def covered_as(entry: Known, case: Case, target: str, builder: str = "") -> list[str]:
    """List the targets under whose names an entry is about this job.

    A job that uses the building steps of the target `builder` fails in them as that one does.
    """
    for name, value in entry.params.items():
        if name not in case.params or spell(case.params[name]) != spell(value):
            return []
    names = [target]
    if builder and entry.stage not in ("execute", "compare"):
        names.append(builder)
    return [
        name
        for name in names
        if fnmatchcase(name, entry.target) and case.job_id(name) not in entry.excluded
    ]


def holds_for(entry: Known, version_of: Callable[[str], str | None]) -> bool:
    """Whether every package that an entry names has a version in the entry's range."""
    return all(
        _is_in_range(version_of(package), allowed) for package, allowed in entry.versions.items()
    )


def _is_in_range(version: str | None, allowed: str) -> bool:
    try:
        return Version(version or "").base_version in SpecifierSet(allowed)
    except InvalidVersion:
        return False


def matching_known_failure(finding: Finding) -> Known | None:
    result = finding.result
    signature = result.signature or ""
    texts = (signature, *as_once_written(signature), finding.diagnostic)
    for entry in finding.entries:
        if (entry.status, entry.stage) != (result.status, result.stage):
            continue
        if not any(search(entry.match or "", text) for text in texts):
            continue
        if not entry.within or is_within(result.difference, entry.within):
            return entry
    return None


def judge(finding: Finding, baseline: Result | None = None) -> Result:
    """Return the finding's result with its verdict.

    A job is `known` only if every attempt is. Otherwise it takes the result of one that is not.
    """
    result = finding.result
    verdict, reason = _verdict(finding, baseline)
    if verdict == "known":
        for other in finding.others:
            other_verdict, other_reason = _verdict(other, baseline)
            if other_verdict != "known":
                verdict, reason = other_verdict, other_reason
                result = replace(
                    other.result,
                    message=f"{other.result.message}\n{ALSO_FAILED_AS_KNOWN}",
                    attempts=result.attempts,
                    steps=result.steps,
                    seconds=result.seconds,
                )
                break
    untested = not finding.lacks_device and _does_less(result, baseline)
    return replace(result, verdict=verdict, reason=reason, untested=untested)


def _does_less(result: Result, baseline: Result | None) -> bool:
    """Whether a job stops short, with no failure, of what it did in the baseline."""
    if baseline is None or baseline.status in ("skipped", "broken"):
        return False
    if result.status == "compiled":
        return bool(baseline.device or baseline.status == "pass")
    return result.status == "skipped"


def _verdict(finding: Finding, baseline: Result | None) -> tuple[Verdict, str | None]:
    result, entries = finding.result, finding.entries
    if result.status in ("skipped", "broken"):
        return "none", None
    if finding.recovered:
        return "flaky", None
    if result.failed:
        if entry := matching_known_failure(finding):
            return "known", entry.reason
        # A failure that was flaky in the baseline does not excuse one that now persists.
        if (
            baseline
            and baseline.verdict != "flaky"
            and baseline.content == result.content
            and result.fails_as(baseline)
        ):
            return "known", "it fails in the same way in the baseline"
        if entries:
            return "changed", entries[0].reason
        return "new", None
    last_stage = result.stage if result.status == "compiled" else "compare"
    reached = STAGES.index(last_stage)
    if later := [entry for entry in entries if STAGES.index(entry.stage) > reached]:
        return "none", later[0].reason
    if strict := [entry for entry in entries if entry.strict]:
        return "fixed", strict[0].reason
    return "ok", None
