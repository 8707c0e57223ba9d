"""Turns the program files of a command line into ordinary cases."""

import sys
from pathlib import Path

from farm.config import Config
from farm.execution.toolchains.toolchain import open_toolchain
from farm.jobs.host import LocalHost
from farm.suite.case import Case
from farm.suite.loader import case_of_file
from farm.suite.selection import Selection
from farm.support.files import shown
from farm.support.text import for_log
from farm.workflows.programs.drafting import CaseDraft, Drafter
from farm.workflows.programs.reading import read_program


def draft_files(paths: list[Path], asked: Selection, config: Config) -> dict[Path, list[CaseDraft]]:
    """Draft each file's cases, and say what was chosen for each."""
    drafts = {}
    with LocalHost(config, open_toolchain(config)) as host:
        for path in paths:
            drafts[path] = Drafter(read_program(path, host), asked, host).drafts()
            for draft in drafts[path]:
                print(for_log(f"{shown(path)}: {draft.note}"), file=sys.stderr)
    return drafts


def cases_of_files(paths: list[Path], asked: Selection, config: Config) -> list[Case]:
    catalog = config.catalog()
    return [
        case_of_file(draft.written, path, catalog)
        for path, drafts in draft_files(paths, asked, config).items()
        for draft in drafts
    ]
