"""Writes the bug report of a reduced case."""

import shutil
import tempfile
from pathlib import Path

from farm.jobs.host import LocalHost
from farm.suite.case import Case


def write_report(case: Case, host: LocalHost, out: Path) -> Path | None:
    """Run a case once more, and keep its failure's folder as `out/failure`.

    Return the report in that folder, or None if the case did not fail this time.
    """
    with tempfile.TemporaryDirectory(dir=host.scratch) as scratch:
        (finding,) = host.runner.run_case(case, Path(scratch))
        if not finding.result.failed or not finding.result.dir:
            return None
        shutil.move(Path(scratch, finding.result.dir), out / "failure")
    return out / "failure" / "report.md"
