"""The pipeline of `farm fuzz`: check the request, hunt, and report."""

from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from farm.config import Config
from farm.execution.toolchains.toolchain import open_toolchain
from farm.jobs.builds import Uses
from farm.jobs.host import LocalHost
from farm.reports import console
from farm.reports.hunt import HuntProgress
from farm.runs.folder import RunInfo
from farm.runs.hunts import FOUND, HuntInfo, TargetTally
from farm.suite.case import Case, packages_of
from farm.suite.selection import Selection
from farm.support import signals
from farm.support.exits import Exit, Mistake, suggest
from farm.support.files import shown
from farm.targets.generators import GENERATORS
from farm.workflows.fuzz.earlier import EarlierFaults, is_suite
from farm.workflows.fuzz.found import FoundSuite
from farm.workflows.fuzz.hunt import Hunt
from farm.workflows.fuzz.programs import Campaign
from farm.workflows.loading import Loaded
from farm.workflows.run.commits import commits_of
from farm.workflows.run.engines import open_engine
from farm.workflows.run.recorder import (
    RunRecorder,
    describe_run,
    finish,
    note_changes,
    suite_digests,
)
from farm.workflows.run.session import claim
from farm.workflows.tool_use import check_tool_use

_USUAL_PROGRAMS = 400
_SECONDS = {"stablehlo": 30, "torch": 120}  # for a step of a program that is this small


@dataclass(frozen=True)
class HuntRequest:
    """What the command line asks of `farm fuzz`."""

    config: Config
    targets: list[str]
    frontend: str
    out: Path
    programs: int | None = None
    seconds: float | None = None
    is_dynamic: bool = False
    known: tuple[Path, ...] = ()
    baseline: Path | None = None
    scheduler: str | None = None
    typed_tools: tuple[str, ...] = ()
    timeout: float | None = None


def fuzz(request: HuntRequest) -> Exit:
    """Hunt for faults, and return the exit status."""
    out, targets = request.out, list(dict.fromkeys(request.targets))
    if request.config.file:
        console.say(f"Config: {shown(request.config.file)}")
    known_suites = [path for path in request.known if is_suite(path)]
    config = request.config.with_known([path for path in request.known if path not in known_suites])
    campaign = _campaign(request, config)
    sample = campaign.case("sample", "", [], targets)
    check_tool_use([sample], config, request.typed_tools)
    earlier = EarlierFaults(config, known_suites, request.baseline)
    toolchain = open_toolchain(config)
    uses = Uses.of([sample], config, packages_of([sample], campaign.catalog))
    selection = Selection(paths=(campaign.suite,))
    tallies = {target: TargetTally() for target in targets}
    hunt_info = HuntInfo(frontend=request.frontend, is_dynamic=request.is_dynamic, targets=tallies)

    with ExitStack() as stack:
        stack.enter_context(claim(out, resume=False))
        loaded = Loaded(config, [sample], [sample], None)
        engine = open_engine(loaded, toolchain, uses, out, request.scheduler)
        stack.enter_context(closing(engine))
        # Programs are written and edited here, wherever they are run.
        writer = stack.enter_context(LocalHost(config, toolchain, out))
        devices = engine.devices([sample])
        engine.warm_up([sample])
        commits = commits_of([], uses, config, toolchain)
        start = describe_run(
            config, selection, [], [], engine.versions, devices, None, engine.builds(), [], commits
        )

        def describe(cases: list[Case]) -> RunInfo:
            hunt_info.repeats = {fault.name: fault.programs for fault in found.faults}
            planned = [id for case in cases for id in case.job_ids]
            changes = {"suites": suite_digests(cases), "planned": planned, "hunt": hunt_info}
            return start.model_copy(update=changes)

        found = FoundSuite(campaign, engine, earlier, RunRecorder(out, {}, config), describe)
        finished = False
        try:
            with HuntProgress(hunt_info, campaign.seed) as progress:
                earlier.replay(request.frontend, targets, engine, writer.executor)
                programs = request.programs or (None if request.seconds else _USUAL_PROGRAMS)
                hunt = Hunt(campaign, hunt_info, engine, writer.executor, found, progress)
                hunt.run(programs, request.seconds)
                _carry_over(earlier, found, targets)
            finished = True
        finally:
            # An error in this clean-up must not hide whatever stopped an unfinished hunt.
            with signals.deferred(), suppress(*(() if finished else (OSError,))):
                engine.close()
                writer.close()
                found.save()
                note_changes(out, engine.builds())
                run = finish(out, config, finished)
                console.summarise(run)
    return run.exit_status


def _campaign(request: HuntRequest, config: Config) -> Campaign:
    frontend, catalog = request.frontend, config.catalog()
    if frontend not in GENERATORS:
        raise Mistake(f"--frontend {frontend}: {suggest(frontend, GENERATORS)}")
    if request.is_dynamic and frontend != "stablehlo":
        raise Mistake(f"--dynamic: only StableHLO is written with unknown sizes, not {frontend}")
    unknown = [name for name in request.targets if name not in catalog]
    if unknown:
        raise Mistake(*(f"--target {name}: {suggest(name, catalog)}" for name in unknown))
    timeout = request.timeout or _SECONDS[frontend]
    return Campaign(
        frontend, config.seed, request.is_dynamic, request.out / FOUND, catalog, timeout
    )


def _carry_over(earlier: EarlierFaults, found: FoundSuite, targets: list[str]) -> None:
    """Keep the baseline's faults that were not met again, so that this hunt can be the next one."""
    for fault in earlier.of_the_baseline:
        (target,) = fault.case.targets
        if not any(each.covers(fault.symptom, target, fault.traits) for each in found.faults):
            found.add(replace(fault), targets)
