"""The pipeline of `farm run`: load, select, run, judge, record, report."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from farm.config import Config
from farm.execution.toolchains.toolchain import open_toolchain
from farm.jobs.builds import Uses
from farm.reports import console
from farm.reports.progress import Progress
from farm.runs import folder
from farm.runs.history import History
from farm.suite.case import Case, packages_of
from farm.suite.selection import Selection, with_targets
from farm.support import signals
from farm.support.exits import Exit, NoAnswer
from farm.support.files import is_draft, locked, shown
from farm.workflows.loading import load_jobs
from farm.workflows.run.commits import commits_of
from farm.workflows.run.engines import open_engine
from farm.workflows.run.recorder import (
    RunRecorder,
    describe_run,
    finish,
    held_to,
    note_changes,
    read_baseline,
    vanished_jobs,
)
from farm.workflows.run.resuming import continued
from farm.workflows.tool_use import check_tool_use, mention_unused_devices


@dataclass(frozen=True)
class RunRequest:
    """What the command line asks of `farm run`."""

    config: Config
    selection: Selection
    out: Path
    resume: bool = False
    baseline: Path | None = None
    scheduler: str | None = None
    typed_tools: tuple[str, ...] = ()
    most_failures: int | None = None
    shows_output: bool = False
    is_quiet: bool = False
    is_verbose: bool = False


def conduct(request: RunRequest) -> Exit:
    """Run the requested jobs, and return the exit status."""
    selection = request.selection
    out = request.out
    if request.config.file:
        console.say(f"Config: {shown(request.config.file)}")
    loaded = load_jobs(selection, request.config)
    config = loaded.config
    cases = loaded.cases
    chosen = loaded.chosen
    bundle = loaded.bundle
    check_tool_use([] if bundle else chosen, config, request.typed_tools)
    mention_unused_devices(chosen, config)
    baseline = read_baseline(request.baseline)
    toolchain = open_toolchain(config)
    uses = Uses.of(chosen, config, packages_of(chosen, config.catalog()))
    progress = Progress(request.is_quiet, request.is_verbose, request.shows_output)

    with ExitStack() as stack:
        stack.enter_context(claim(out, request.resume))
        echo = console.step_output if request.shows_output else None
        engine = open_engine(
            loaded, toolchain, uses, out, request.scheduler, echo, progress.step_started
        )
        stack.enter_context(closing(engine))
        devices = engine.devices(chosen)
        if not request.resume:
            engine.warm_up(selection.in_shard(chosen))
        also = dict.fromkeys([*config.also, *selection.also])
        info = describe_run(
            config,
            selection,
            cases,
            chosen,
            engine.versions,
            devices,
            request.baseline,
            engine.builds(),
            vanished_jobs(baseline, with_targets(cases, also, config.catalog()), selection),
            {} if bundle else commits_of(chosen, uses, config, toolchain),
        )
        if (out / "run.json").exists():
            info = continued(folder.read_info(out), info, cases, out)
        folder.write_info(out, info)
        folder.drop_torn_line(out)
        folder.drop_broken(out)
        done = set(folder.read_results(out))
        bundle_path = bundle.path if bundle else None
        recorder = RunRecorder(out, baseline, config, bundle_path, selection, request.baseline)
        remaining = [held_to(baseline, c) for c in _remaining(selection.in_shard(chosen), done)]
        findings = engine.findings(remaining, out, _past_durations(config))
        del loaded, cases, chosen, remaining  # a large run's reports need their memory
        finished = False
        try:
            with closing(findings), progress.of(len(info.planned), len(done)):
                failures = 0
                left = len(set(info.planned) - done)
                for finding in findings:
                    result = recorder.record(finding)
                    progress.job_ended(result)
                    left -= 1
                    if result.is_red(config.allow_flaky):
                        failures += 1
                    if failures == request.most_failures and left:
                        break
                else:
                    finished = True
        finally:
            # An error in this clean-up must not hide whatever stopped an unfinished run.
            ignored = () if finished else (OSError,)
            with signals.deferred(), suppress(*ignored):
                engine.close()
                note_changes(out, engine.builds())
                run = finish(out, config, finished)
                console.summarise(run)
    return run.exit_status


@contextmanager
def claim(out: Path, resume: bool) -> Iterator[None]:
    """Lock the run's folder against other runs. Remove it afterwards if it is new and empty."""
    is_new = not out.exists()
    if not resume:
        folder.require_empty(out)
    out.mkdir(parents=True, exist_ok=True)
    with locked(out, wait=False):
        for scratch in out.glob(".farm-work-*/"):
            shutil.rmtree(scratch, ignore_errors=True)
        for draft in filter(is_draft, out.iterdir()):
            draft.unlink()
        if not (out / "run.json").exists():
            folder.require_empty(out)
        try:
            yield
        finally:
            if is_new and not any(out.iterdir()):
                out.rmdir()


def _remaining(cases: list[Case], done: set[str]) -> list[Case]:
    """Return the cases that have jobs left to run, each with only those jobs' targets."""
    remaining = []
    for case in cases:
        targets = [target for target in case.targets if case.job_id(target) not in done]
        if targets:
            remaining.append(case.on(*targets))
    return remaining


def _past_durations(config: Config) -> dict[str, float]:
    with suppress(NoAnswer):
        return History(config.results_dir).seconds()
    return {}
