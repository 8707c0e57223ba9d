"""Notes how each lit test that says XFAIL fails, so that its XFAIL covers only that failure."""

from pathlib import Path

from farm.jobs.host import LocalHost
from farm.reports.console import say
from farm.suite import loader
from farm.suite.schema import XFail
from farm.support.text import counted
from farm.targets import Corpus
from farm.workflows.accept import entry_for
from farm.workflows.corpora.importing import Imported, write_suites


def pin_xfails(host: LocalHost, corpus: Corpus, imported: Imported, home: Path) -> None:
    """Run the cases that have an empty `xfail`, and write the suites again with it filled in."""
    entries = {
        (suite, entry["name"]): entry
        for suite, cases in imported.suites.items()
        for entry in cases
        if "xfail" in entry
    }
    if not entries:
        return
    say(f"Running {counted(len(entries), 'test')} with XFAIL, to note how each fails")
    cases = [
        case for case in loader.load([home], host.catalog) if (case.suite, case.name) in entries
    ]
    for finding in host.map(lambda case: host.runner.run_case(case, None), cases):
        result = finding.result
        entry = entries[result.suite, result.case]
        if result.failed and result.status not in ("timeout", "oom"):
            fault = entry_for(result, "")
            entry["xfail"] = {key: fault[key] for key in XFail.model_fields if key in fault}
        else:
            del entry["xfail"]
            say(f"  {result.status:<8} {result.key}  {result.signature or ''}".rstrip(), "yellow")
    write_suites(corpus, imported, home)
