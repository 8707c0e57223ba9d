"""Prints the summary of a corpus import."""

from pathlib import Path

from farm.reports.console import say
from farm.support.files import shown
from farm.support.text import counted
from farm.workflows.corpora.importing import REFUSED, Imported
from farm.workflows.corpora.listed import ListedFailures

_NAMES_PER_REASON = 3


def show(imported: Imported, home: Path) -> None:
    if refused := sum(map(len, imported.refused.values())):
        say(f"Refused {counted(refused, 'test')}, all listed in {shown(home / REFUSED)}:", "yellow")
    for reason, names in sorted(imported.refused.items(), key=lambda group: -len(group[1])):
        examples = ", ".join(names[:_NAMES_PER_REASON])
        if len(names) > _NAMES_PER_REASON:
            examples += ", ..."
        say(f"{len(names):>6}  {reason}\n        {examples}")
    cases = counted(sum(map(len, imported.suites.values())), "case")
    say(f"Imported {cases} in {counted(len(imported.suites), 'suite')} to {shown(home)}", "bold")


def show_known(known: ListedFailures, target: str) -> None:
    if known.others:
        say(f"Listed as failing, and given no entry, since on {target} they do not:", "yellow")
    for result in known.others:
        say(f"  {result.status:<8} {result.key}")
    entries = counted(known.failing, "known failure")
    say(f"Wrote {entries}. Give them to a run by --known {shown(known.file)}", "bold")
