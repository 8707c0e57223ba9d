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
from farm.suite.case import Case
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
    """Write a job's folder under `out`, and return its path relative to `out`.

    `way` numbers the distinct ways in which the job has failed, each of which has a folder.
    """
    words = re.sub(r"[^\w.=-]+", "-", f"{result.suite}-{result.case}", flags=re.ASCII).strip("-.")
    parent = FAILURE_FOLDERS if result.failed or result.status == "broken" else KEPT_FOLDERS
    name = f"{parent}/{words[:80]}-{result.target}-{digest(result.id)[:8]}"
    if way > 1:
        name += f"-{way}"
    folder = out / name
    case = workspace.case
    _copy_workspace(workspace, results, folder)
    _write_record(folder, case, result, config)
    if result.status not in ("broken", "skipped"):
        _write_reproducer(folder, case, results, result, executor, kind)
    if result.failed:
        report = bug_report.write(folder, case, results, result)
        (folder / "report.md").write_bytes(report.encode(errors="replace"))
    if parent == FAILURE_FOLDERS:
        tool_steps = [done.step for done in results if done.step.stage in ("passes", "compile")]
        remade = [path for step in tool_steps for path in step.writes]
        modules = [path for step in tool_steps if step.stage == "compile" for path in step.writes]
        slim(folder, remade, modules)
    _hide_secrets(folder)
    share_files(folder)
    return name


def _copy_workspace(workspace: Workspace, results: StepResults, folder: Path) -> None:
    """Copy the case's working folder, without the files of its other jobs."""
    # A step's files lie in the folder that its name begins with.
    own = {done.step.name.partition("/")[0] for done in results}
    unwanted = {"tmp", *(step.name.partition("/")[0] for step in workspace.steps)} - own

    def leave_out(parent: str, names: list[str]) -> set[str]:
        # A link that a step made may lead anywhere, and a pipe could never be read to its end.
        paths = (Path(parent, name) for name in names)
        ignored = {p.name for p in paths if p.is_symlink() or not (p.is_file() or p.is_dir())}
        ignored.add("__pycache__")
        if parent == str(workspace.folder):
            ignored |= unwanted
        return ignored

    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(workspace.folder, folder, ignore=leave_out)


def _write_record(folder: Path, case: Case, result: Result, config: Config) -> None:
    """Write failure.json, which holds the case, its result and the run's config."""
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


def _write_reproducer(
    folder: Path,
    case: Case,
    results: StepResults,
    result: Result,
    executor: Executor,
    kind: DeviceKind,
) -> None:
    """Write repro.sh, with the steps that it replays and the program that replays them."""
    seconds = case.timeout or executor.limits.seconds
    memory = int(case.memory or executor.limits.memory)
    tested = [done.step for done in results if done.step.under_test]
    last_tested = tested[-1] if tested else results[-1].step
    toolchain = executor.toolchains[last_tested.toolchain]
    (folder / "steps.json").write_text(repro.steps_record(results, seconds, memory, kind.env()))
    (folder / "replay.pyz").write_bytes(_replayer())
    (folder / "repro.sh").write_text(repro.script(results, result, toolchain))
    (folder / "repro.sh").chmod(0o755)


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
    """Pack the runners into one file that Python can run, so that reproducing needs no farm."""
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
    """Make a zip entry with a fixed date, so that archives are identical and can be shared."""
    entry = zipfile.ZipInfo(str(name))
    entry.compress_type = zipfile.ZIP_DEFLATED
    entry.external_attr = 0o644 << 16
    return entry
