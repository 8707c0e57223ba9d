"""Turns a project's list of failing names into known entries, by seeing how each test fails."""

from dataclasses import dataclass
from pathlib import Path

from farm.jobs.host import LocalHost
from farm.runs.results import Result
from farm.suite import loader
from farm.suite.known_editor import new_file
from farm.targets import Listed
from farm.workflows.accept import entry_for


@dataclass(frozen=True)
class ListedFailures:
    """The known-failures file that was written from a project's list of failing tests."""

    file: Path
    failing: int
    others: list[Result]  # the listed tests that do not fail here


def write_known(host: LocalHost, listed: Listed, home: Path) -> ListedFailures:
    cases = [case for case in loader.load([home], host.catalog) if case.name in listed.reasons]
    cases = [case.on(listed.target) for case in cases]
    findings = host.map(lambda case: host.runner.run_case(case, None), cases)
    results = sorted((finding.result for finding in findings), key=lambda result: result.id)
    entries = [
        entry_for(result, listed.reasons[result.case]) for result in results if result.failed
    ]
    file = home / f"{listed.target}{loader.KNOWN_SUFFIX}"
    file.write_bytes(new_file(entries))
    return ListedFailures(file, len(entries), [result for result in results if not result.failed])
