"""Suites as pytest's collectors, and jobs as its items, run by the same core as `farm run`."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from farm.config import Config, config_file_in, load_config, parse_tools
from farm.execution.toolchains.toolchain import open_toolchain
from farm.jobs.builds import Uses
from farm.jobs.host import LocalHost
from farm.jobs.workspace import Workspace
from farm.reports import wording
from farm.runs import folder
from farm.runs.results import Result
from farm.suite.case import Case, packages_of
from farm.suite.known import KnownList, read_known_file
from farm.suite.loader import clashing_ids, holds_known_failures, is_among, load_suite
from farm.suite.selection import Selection, with_targets
from farm.support.exits import Exit, Mistake, NoAnswer
from farm.support.files import locked, shown
from farm.support.text import for_log
from farm.workflows.run.commits import commits_of
from farm.workflows.run.recorder import (
    RunRecorder,
    describe_run,
    finish,
    held_to,
    note_changes,
    read_baseline,
    vanished_jobs,
)
from farm.workflows.tool_use import check_tool_use
from farm.workflows.typed_flags import mention_unused_flags, overruled, with_flags

_SUITES = pytest.StashKey[dict[str, list[Case]]]()
_SETTINGS = pytest.StashKey[Config]()
_CASES = pytest.StashKey[dict[str, Case]]()
_KNOWN = pytest.StashKey[list[KnownList]]()
_FARM = pytest.StashKey["Farm"]()


def _settings(pytest_config: pytest.Config) -> Config:
    if _SETTINGS not in pytest_config.stash:
        option = pytest_config.option
        here = pytest_config.invocation_params.dir
        config_file = here / option.farm_config if option.farm_config else None
        config = load_config(option.farm_profile, config_file_in(here, config_file))
        config = with_flags(config.with_timeout(option.farm_timeout), option.farm_flag or [])
        config = config.with_known(here / file for file in option.farm_known or ())
        pytest_config.stash[_SETTINGS] = config.overridden(
            seed=option.farm_seed,
            retries=option.farm_retries,
            repeat=option.farm_repeat,
            require=option.farm_require,
            also=[*config.also, *(option.farm_also or ())],
            allow_flaky=option.farm_allow_flaky or None,
            allow_untested=option.farm_allow_untested or None,
            cache={"enabled": False if option.farm_no_cache else None},
            workers=getattr(pytest_config, "workerinput", {}).get("workercount"),
            results=None if config.results else str(here / "results"),
        ).with_toolchain(option.farm_with or [], parse_tools(option.farm_tool or []))
    return pytest_config.stash[_SETTINGS]


def _known_files(pytest_config: pytest.Config) -> list[KnownList]:
    if _KNOWN not in pytest_config.stash:
        pytest_config.stash[_KNOWN] = list(map(read_known_file, _settings(pytest_config).known))
    return pytest_config.stash[_KNOWN]


class SuiteFile(pytest.File):
    """The collector for a suite's YAML file."""

    def collect(self) -> Iterator[pytest.Collector]:
        suites = self.config.stash.setdefault(_SUITES, {})
        try:
            config = _settings(self.config)
            is_found = not self.session.isinitpath(self.path)
            if is_among(self.path, config.files) or (is_found and holds_known_failures(self.path)):
                return
            cases = load_suite(self.path, config.catalog())
            for known in _known_files(self.config):
                cases = known.attach_whole(cases)
        except Mistake as mistakes:
            raise self.CollectError(for_log("\n".join(mistakes.args))) from None
        namesake = suites.setdefault(self.path.stem, cases)[0].path
        if namesake != self.path:
            if namesake.samefile(self.path):
                return
            raise self.CollectError(f"{shown(namesake)} is also named `{self.path.stem}`")
        seen = self.config.stash.setdefault(_CASES, {})
        if clashes := list(clashing_ids(suites[self.path.stem], seen)):
            raise self.CollectError(for_log("\n".join(clashes)))
        yield Suite.from_parent(self, name=self.path.stem)


class Suite(pytest.Collector):
    """The collector for a suite's jobs.

    This extra level makes each node id the file followed by the job's id.
    """

    def collect(self) -> Iterator[pytest.Item]:
        config = _settings(self.config)
        cases = self.config.stash[_SUITES][self.name]
        for case in overruled(with_targets(cases, config.also, config.catalog()), config):
            for target in case.targets:
                name = case.job_id(target).removeprefix(f"{self.name}::")
                yield JobItem.from_parent(self, name=name, case=case, target=target)


class JobItem(pytest.Item):
    """The test item for one job: a case on a target."""

    def __init__(self, *, case: Case, target: str, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.case, self.target = case, target
        self.extra_keyword_matches.update([case.job_id(target), *case.tags])

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self.case.line - 1, self.case.job_id(self.target)

    def _farm(self) -> "Farm":
        """Return this process's farm, which the first job starts."""
        if _FARM not in self.config.stash:
            try:
                self.config.stash[_FARM] = Farm(self.session)
                self.session.addfinalizer(self.config.stash[_FARM].note_changes)
            except (Mistake, NoAnswer) as trouble:
                self.session.shouldfail = "the farm cannot start"
                raise pytest.fail.Exception(
                    for_log("\n".join(trouble.args)), pytrace=False
                ) from None
        return self.config.stash[_FARM]

    def runtest(self) -> None:
        farm = self._farm()
        self.user_properties.append(("farm_run", str(farm.out)))
        result = farm.run(self.case, self.target)
        if result.blocks(farm.host.config.allow_flaky) or result.status == "broken":
            where = f"folder: {shown(farm.out / result.dir)}" if result.dir else None
            lines = [
                f"{result.label}: {wording.headline(result)}",
                result.message,
                where,
                result.rerun,
            ]
            pytest.fail(for_log("\n".join(filter(None, lines))), pytrace=False)
        if result.verdict in ("known", "flaky"):
            pytest.xfail(for_log(result.reason or f"flaky: {wording.headline(result)}"))
        if result.status != "pass":
            pytest.skip(for_log(f"{result.status}: {result.message}"))


class Farm:
    """The host and recorder of one pytest process. All processes append to one run folder."""

    def __init__(self, session: pytest.Session) -> None:
        option = session.config.option
        here = session.config.invocation_params.dir
        config = _settings(session.config)
        tools = parse_tools(option.farm_tool or [])
        chosen = [job.case.on(job.target) for job in session.items if isinstance(job, JobItem)]
        check_tool_use(chosen, config, tools)
        baseline = here / option.farm_baseline if option.farm_baseline else None
        default = config.results_dir / session.config.option.farm_run
        self.out = Path(os.path.abspath(here / (option.farm_out or default)))
        earlier = read_baseline(baseline)
        typed = Selection(also=tuple(option.farm_also or ()))
        self._recorder = RunRecorder(self.out, earlier, config, None, typed, baseline)
        self._baseline = earlier
        self._case: Case | None = None  # that of the workspace, as it was collected
        self._workspace: Workspace | None = None
        self._open = ExitStack()
        self.host = LocalHost(config, open_toolchain(config))
        session.config.add_cleanup(self.host.close)
        devices = self.host.prepare(case.targets[0] for case in chosen)

        cases = [case for suite in session.config.stash[_SUITES].values() for case in suite]
        selection = Selection(paths=tuple(dict.fromkeys(case.path for case in chosen)))
        packages = packages_of(chosen, self.host.catalog)
        versions = self.host.toolchain.versions(packages)
        self._uses = Uses.of(chosen, config, packages)
        builds = self.host.builds.digests(self._uses)
        keys = {case.key for case in chosen}
        whole = with_targets(
            [case for case in cases if case.key in keys], config.also, config.catalog()
        )
        vanished = vanished_jobs(earlier, whole, selection)
        mention_unused_flags(chosen, config)
        self.out.mkdir(parents=True, exist_ok=True)
        with locked(self.out, wait=True):
            if not (self.out / "run.json").exists():
                commits = commits_of(chosen, self._uses, config, self.host.toolchain)
                info = describe_run(
                    config,
                    selection,
                    cases,
                    chosen,
                    versions,
                    devices,
                    baseline,
                    builds,
                    vanished,
                    commits,
                )
                folder.write_info(self.out, info)

    def note_changes(self) -> None:
        with locked(self.out, wait=True):
            note_changes(self.out, self.host.builds.digests(self._uses))

    def run(self, case: Case, target: str) -> Result:
        # A case's jobs follow one another, so its workspace is kept for the steps that they share.
        if self._workspace is None or self._case is not case:
            self._open.close()
            self._case = case
            workspace = Workspace(self.host.executor, held_to(self._baseline, case))
            self._workspace = self._open.enter_context(workspace)
        return self._recorder.record(self.host.runner.run_job(self._workspace, target, self.out))


def complete(out: Path) -> tuple[Exit, list[str]]:
    """Write the run's reports. Returns the farm's exit status, and lines for the terminal."""
    info = folder.read_info(out)
    finished = set(info.planned) <= folder.read_results(out).keys()
    run = finish(out, Config.model_validate(info.config), finished)
    lines = [f"Config: {shown(info.config['file'])}"] if info.config.get("file") else []
    lines += wording.executed(run) + wording.caveats(run)
    lines.append(f"{wording.conclusion(run)}: {wording.tally(run)}")
    lines.append(f"Report: {shown(out / 'report.html')}")
    return run.exit_status, [for_log(line) for line in lines]
