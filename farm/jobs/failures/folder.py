"""A failure's folder: the evidence, and all that another machine needs to reproduce it."""

import io
import json
import re
import shutil
import zipfile
from dataclasses import asdict
from functools import cache
from pathlib import Path

from farm.config import Config
from farm.execution.executor import Executor
from farm.execution.isolation.template import RUNNERS
from farm.jobs.failures import bug_report, repro
from farm.jobs.failures.slimming import slim
from farm.jobs.workspace import StepResults, Workspace
from farm.runs.folder import FAILURE_FOLDERS, FAILURE_FORMAT, KEPT_FOLDERS
from farm.runs.results import Result
from farm.runs.sharing import share_files
from farm.suite.spelling import to_stored
from farm.support.files import digest, replacing
from farm.targets import DeviceKind
from farm_runners.protocol import redaction, weights
from farm_runners.protocol.actions import files_at


def keep_folder(
    workspace: Workspace,
    results: StepResults,
    result: Result,
    out: Path,
    config: Config,
    executor: Executor,
    kind: DeviceKind,
    way: int = 1,
) -> str:
    """Returns the folder, relative to the run's. `way` counts the ways in which the job failed."""
    words = re.sub(r"[^\w.=-]+", "-", f"{result.suite}-{result.case}", flags=re.ASCII).strip("-.")
    parent = FAILURE_FOLDERS if result.failed or result.status == "broken" else KEPT_FOLDERS
    name = f"{parent}/{words[:80]}-{result.target}-{digest(result.id)[:8]}"
    name += f"-{way}" * (way > 1)
    folder, case = out / name, workspace.case
    # A step's files lie in the folder that its name begins with.
    own = {done.step.name.partition("/")[0] for done in results}
    unwanted = {"tmp", *(step.name.partition("/")[0] for step in workspace.steps)} - own

    def leave_out(parent: str, names: list[str]) -> set[str]:
        # A link that a step made may lead anywhere, and a pipe could never be read to its end.
        paths = (Path(parent, name) for name in names)
        odd = {p.name for p in paths if p.is_symlink() or not (p.is_file() or p.is_dir())}
        return odd | {"__pycache__"} | (unwanted if parent == str(workspace.folder) else set())

    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(workspace.folder, folder, ignore=leave_out)
    stored = to_stored(case.on(result.target))
    if len(case.source or "") > weights.LARGE:
        del stored["source"]  # it is read from its own file, where its weights are stored once
    record = {
        "format": FAILURE_FORMAT,
        "case": stored,
        "result": asdict(result),
        "config": config.as_data(),
    }
    (folder / "failure.json").write_text(json.dumps(record, indent=1))
    if result.status not in ("broken", "skipped"):
        seconds = case.timeout or executor.limits.seconds
        memory = int(case.memory or executor.limits.memory)
        tested = next(
            (done.step for done in reversed(results) if done.step.under_test), results[-1].step
        )
        toolchain = executor.toolchains[tested.toolchain]
        (folder / "steps.json").write_text(repro.steps_record(results, seconds, memory, kind.env()))
        (folder / "replay.pyz").write_bytes(_replayer())
        (folder / "repro.sh").write_text(repro.script(results, result, toolchain))
        (folder / "repro.sh").chmod(0o755)
    if result.failed:
        report = bug_report.write(folder, case, results, result)
        (folder / "report.md").write_bytes(report.encode(errors="replace"))
    made = [done.step for done in results if done.step.stage in ("passes", "compile")]
    modules = [name for step in made if step.stage == "compile" for name in step.writes]
    if parent == FAILURE_FOLDERS:
        slim(folder, [name for step in made for name in step.writes], modules)
    _hide_secrets(folder)
    share_files(folder)
    return name


def _hide_secrets(folder: Path) -> None:
    """Rewrite each text that has a secret in it. A binary file cannot be, so it is left out."""
    for path in filter(redaction.holds_secret, files_at(folder)):
        content = path.read_bytes()
        if b"\0" in content:
            path.unlink()
            path.with_name(f"{path.name}.left-out.txt").write_text("It had a secret in it.\n")
        else:
            with replacing(path) as draft:
                draft.write_bytes(redaction.hide_bytes(content))


@cache
def _replayer() -> bytes:
    """The runners as one file that Python runs, so that reproducing needs no farm."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        main = "import sys\nfrom farm_runners.process.replay import main\nmain(*sys.argv[1:])\n"
        archive.writestr(_undated("__main__.py"), main)
        for path in sorted(RUNNERS.rglob("*")):
            if not path.is_file() or "__pycache__" in path.parts:
                continue
            archive.writestr(_undated(path.relative_to(RUNNERS.parent)), path.read_bytes())
    return packed.getvalue()


def _undated(name: Path | str) -> zipfile.ZipInfo:
    """So that every process writes the same bytes, which folders can then share."""
    entry = zipfile.ZipInfo(str(name))
    entry.compress_type, entry.external_attr = zipfile.ZIP_DEFLATED, 0o644 << 16
    return entry
