"""A failure's folder: the evidence, and all that another machine needs to reproduce it."""

import io
import json
import re
import shutil
import zipfile
from dataclasses import asdict
from functools import cache
from pathlib import Path

from farm.execution.isolation.template import RUNNERS
from farm.jobs.bench import Bench, Trail
from farm.jobs.failures import bug_report, repro
from farm.runs.folder import FAILURE_FOLDERS
from farm.runs.results import Result
from farm.support.files import digest
from farm_runners.protocol.registry import FRONTENDS, TARGETS


def keep_failure(bench: Bench, trail: Trail, result: Result, out: Path) -> str:
    """Returns the folder, relative to the run's."""
    words = re.sub(r"[^\w.=-]+", "-", f"{result.suite}-{result.case}", flags=re.ASCII).strip("-.")
    name = f"{FAILURE_FOLDERS}/{words[:80]}-{result.target}-{digest(result.id)[:8]}"
    folder, case, host = out / name, bench.case, bench.host
    forms = FRONTENDS[case.frontend].forms.values()
    own = {
        result.target,
        TARGETS[result.target].like,
        f"ir-{FRONTENDS[case.frontend].form(result.target)}",
    }
    unwanted = {"tmp", *TARGETS, *(f"ir-{form}" for form in forms)} - own

    def leave_out(parent: str, names: list[str]) -> set[str]:
        odd = {n for n in names if not (Path(parent, n).is_file() or Path(parent, n).is_dir())}
        return odd | {"__pycache__"} | (unwanted if parent == str(bench.folder) else set())

    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(bench.folder, folder, ignore=leave_out)
    record = {
        "case": case.on(result.target).model_dump(mode="json", exclude_defaults=True),
        "result": asdict(result),
        "config": host.config.as_data(),
    }
    (folder / "failure.json").write_text(json.dumps(record, indent=1))
    if result.failed:
        seconds = case.timeout or host.config.limits.timeout
        (folder / "steps.json").write_text(repro.steps_record(trail, seconds, host.memory))
        (folder / "replay.pyz").write_bytes(_replayer())
        (folder / "repro.sh").write_text(repro.script(trail, result, host.toolchain))
        (folder / "repro.sh").chmod(0o755)
        report = bug_report.write(folder, case, trail, result)
        (folder / "report.md").write_bytes(report.encode(errors="replace"))
    return name


@cache
def _replayer() -> bytes:
    """The runners as one file that Python runs, so that reproducing needs no farm."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        main = "import sys\nfrom farm_runners.replay import main\nmain(*sys.argv[1:])\n"
        archive.writestr("__main__.py", main)
        for path in sorted(RUNNERS.rglob("*.py")):
            archive.writestr(str(path.relative_to(RUNNERS.parent)), path.read_bytes())
    return packed.getvalue()
