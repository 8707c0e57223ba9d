"""Records a run: its description, each job's judged result, and the final reports."""

import shlex
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from farm.config import Config
from farm.jobs.verdicts import Finding, judge
from farm.reports.wording import run_command
from farm.runs import folder
from farm.runs.folder import Run, RunInfo
from farm.runs.history import History
from farm.runs.results import Result
from farm.suite.case import Case
from farm.suite.selection import Selection
from farm.support.exits import Mistake, NoAnswer
from farm.support.files import digest, shown
from farm.targets import program_files


def suite_digests(cases: Sequence[Case]) -> dict[str, str]:
    """Return a digest of each suite's cases, whether they were selected or not."""
    parts = defaultdict(list)
    for case in cases:
        known = [entry.for_digest() for entry in case.known]
        parts[case.suite].append(digest([case.job_ids, case.content, case.timeout, known]))
    return {suite: digest(sorted(digests))[:16] for suite, digests in parts.items()}


def describe_run(
    config: Config,
    selection: Selection,
    cases: Sequence[Case],
    chosen: Sequence[Case],
    versions: dict[str, str],
    devices: list[str],
    baseline: Path | None,
    builds: dict[str, str],
    vanished: list[str],
    commits: dict[str, str],
) -> RunInfo:
    ids = [id for case in chosen for id in case.job_ids]
    planned = selection.in_shard(list(chosen))
    catalog = config.catalog()
    awaited_tools: set[str] = set()
    if named := config.chosen_toolchain.tools.keys():
        for case in planned:
            awaited_tools |= named & case.tools_under(catalog)
    return RunInfo(
        command=[Path(sys.argv[0]).name, *sys.argv[1:]],
        started=folder.now(),
        seed=config.seed,
        profile=config.profile,
        versions=versions,
        tools=config.chosen_toolchain.tools,
        devices=devices,
        suites=suite_digests(cases),
        builds=builds,
        commits=commits,
        vanished=vanished,
        awaited_tools=sorted(awaited_tools),
        planned=[id for case in planned for id in case.job_ids],
        unsharded=ids if selection.shard else None,
        baseline=baseline,
        selection=selection,
        config=config.as_data(),
    )


def read_baseline(path: Path | None) -> dict[str, Result]:
    if path is None:
        return {}
    run = folder.read_run(path)
    if not run.info.finished:
        raise Mistake(f"the baseline {shown(path)} did not finish")
    return run.by_id


def held_to(baseline: Mapping[str, Result], case: Case) -> Case:
    """Return a case with the errors that its jobs had in the baseline, which must not grow."""
    earlier = (baseline.get(id) for id in case.job_ids)
    errors = {was.target: was.errors for was in earlier if was and was.errors}
    return replace(case, baseline_errors=errors) if errors else case


def vanished_jobs(
    baseline: Mapping[str, Result], cases: list[Case], selection: Selection
) -> list[str]:
    """Return the baseline's jobs that this run would select, had their cases kept the targets."""
    if not baseline:
        return []
    tagged = [case for case in cases if selection.has_a_tag_of(case)]
    targets = {case.key: case.targets for case in selection.in_shard(tagged)}
    is_wanted = selection.job_matcher()
    return [
        id
        for id, was in baseline.items()
        if was.key in targets
        and was.target not in targets[was.key]
        and was.status not in ("skipped", "broken")
        and is_wanted(id, was.target)
    ]


class RunRecorder:
    """Judges each finding against the baseline, and appends the result to the run's folder."""

    def __init__(
        self,
        path: Path,
        baseline: Mapping[str, Result],
        config: Config,
        bundle: Path | None = None,
        selection: Selection | None = None,
        baseline_path: Path | None = None,
    ) -> None:
        self._path = path
        self._baseline = baseline
        self._bundle = bundle
        self._config = config
        self._selection = selection or Selection()
        self._baseline_path = baseline_path

    def record(self, finding: Finding) -> Result:
        result = judge(finding, self._baseline.get(finding.result.id))
        if result.failed or result.needs_attention:
            result = replace(result, rerun=self._rerun_command(result, finding))
        folder.append_result(self._path, result)
        return result

    def _rerun_command(self, result: Result, finding: Finding) -> str:
        path = shown(self._bundle or result.file or ".")
        if path.startswith("-"):  # it would be read as an option
            path = f"./{path}"
        tools = () if self._bundle else finding.tools
        words = [path, "--id", result.id, *self._config.as_flags(tools)]
        words += self._also_flags(result.target)
        if program_files.is_program(Path(result.file or ".")):
            words += self._call_flags()
        if result.lost_precision and self._baseline_path:
            words += ["--baseline", shown(self._baseline_path)]
        return f"{run_command()} {shlex.join(words)}"

    def _call_flags(self) -> list[str]:
        """Return the command line's options that say how a program's file is called."""
        selection = self._selection
        flags = ["--entry", selection.entry] if selection.entry else []
        for option, tensors in (("--input", selection.inputs), ("--expected", selection.expected)):
            for tensor in tensors:
                kind, at, file = tensor.partition("@")
                flags += [option, f"{kind}@{shown(file)}" if at else tensor]
        return flags

    def _also_flags(self, target: str) -> list[str]:
        """Return the command line's `--also` flags for a target and for any that it is `like`."""
        flags = []
        if like := self._config.catalog()[target].like:
            flags = self._also_flags(like)
        if target in self._selection.also:
            flags += ["--also", target]
        return flags


def note_changes(path: Path, builds: dict[str, str]) -> None:
    """Record in the run's folder which of the current `builds` changed since it began."""
    info = folder.read_info(path)
    if changed := [name for name, build in info.builds.items() if builds.get(name) != build]:
        folder.write_info(path, info.model_copy(update={"changed": changed}))


def finish(path: Path, config: Config, finished: bool) -> Run:
    """Mark the run as ended, add it to the history, and write its reports."""
    from farm.reports.files import write_reports

    info = folder.read_info(path).model_copy(update={"finished": finished, "ended": folder.now()})
    folder.write_info(path, info)
    run = folder.read_run(path)
    history = History(config.results_dir)
    is_indexed = config.history.record or run.path.parent == config.results_dir
    try:
        if is_indexed:
            history.add(run)
            if config.history.keep_failures_days is not None:
                history.prune(config.history.keep_failures_days, spare=run.path)
    except NoAnswer as trouble:  # the index is a convenience, and the folder is whole without it
        print(f"farm: {trouble}", file=sys.stderr)
    write_reports(run, history if is_indexed else None)
    return run
