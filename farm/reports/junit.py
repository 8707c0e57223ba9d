"""Renders junit.xml. A job is a plain pass only if it ran and agreed with its reference."""

import io
from collections import defaultdict

from junitparser import Error, Failure, JUnitXml, Skipped, TestCase, TestSuite

from farm.reports import wording
from farm.runs.folder import Run
from farm.runs.results import Result
from farm.support.text import printable


def render(run: Run) -> str:
    cases = defaultdict(list)
    for result in run.results:
        cases[result.suite].append(_case(result, wording.passed_on(run, result)))
    document = JUnitXml("compiler-farm")
    for name, members in cases.items():
        suite = TestSuite(printable(name))
        suite.add_testcases(members)
        # Not add_testsuite, which compares it with every suite so far.
        document.append(suite)  # type: ignore[no-untyped-call]
    document.update_statistics()  # type: ignore[no-untyped-call]
    # Jenkins's schema allows this count on each suite, and refuses it on the root.
    del document._elem.attrib["skipped"]
    written = io.BytesIO()
    document.write(written)
    return written.getvalue().decode()


def _case(result: Result, passed_on: str | None) -> TestCase:
    case = TestCase(printable(result.id), printable(result.suite), result.seconds)
    if result.needs_attention:
        kind = Error if result.status == "broken" else Failure
        entry = kind(printable(f"{result.label}: {wording.headline(result)}"), result.status)
        lines = [result.message, passed_on, result.reason, result.dir, result.rerun]
        entry.text = printable("\n".join(filter(None, lines)))
        case.result = [entry]
    elif (result.status, result.verdict) != ("pass", "ok"):
        why = result.reason if result.verdict == "known" else result.message
        case.result = [Skipped(printable(f"{result.label}: {why}"), result.status)]
    return case
