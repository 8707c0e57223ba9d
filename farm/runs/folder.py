"""A run's folder: run.json has the plan, and results.jsonl grows by a line for each job."""

import os
import shutil
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from farm import __version__
from farm.runs.hunts import HuntInfo
from farm.runs.results import Result
from farm.suite.selection import Selection
from farm.support.exits import Exit, Mistake
from farm.support.files import shown, write_whole
from farm.support.text import counted
from farm_runners.protocol.redaction import hide_all

FORMAT = 1
FAILURE_FORMAT = 2  # of failure.json
_FREE_TEXT = ("signature", "message", "why_unrun", "reason", "rerun", "uncached")
FAILURE_FOLDERS = "failures"
KEPT_FOLDERS = "kept"
JOB_FOLDERS = (FAILURE_FOLDERS, KEPT_FOLDERS)


class RunInfo(BaseModel):
    """The content of run.json.

    Fields may be added within a format, so a reader ignores those that it does not know.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    format: int = FORMAT
    farm: str = __version__
    command: list[str]
    started: datetime
    ended: datetime | None = None
    finished: bool = False
    seed: int
    profile: str
    versions: dict[str, str]
    tools: dict[str, str] = {}
    builds: dict[str, str] = {}  # a digest of each tool, package and file that its jobs use
    commits: dict[str, str] = {}  # in git, of its suites and of each local build
    changed: list[str] = []  # those of them that changed while it ran
    awaited_tools: list[str] = []  # the toolchain's tools that the planned jobs should run
    devices: list[str]
    suites: dict[str, str]  # a digest of each
    planned: list[str]
    unsharded: list[str] | None = None  # the ids of all the shards together
    missing_shards: list[str] = []
    vanished: list[str] = []  # jobs that the baseline tested, and that their cases no longer have
    baseline: Path | None = None
    selection: Selection
    config: dict[str, Any]
    hunt: HuntInfo | None = None  # if it is a run of `farm fuzz`


@dataclass(frozen=True)
class Run:
    """A run, as read from its folder."""

    path: Path
    info: RunInfo
    results: list[Result]  # one for each planned id, in their order

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def by_id(self) -> dict[str, Result]:
        return {result.id: result for result in self.results}

    @property
    def counts(self) -> Counter[str]:
        return Counter(result.label for result in self.results)

    @property
    def unrun(self) -> list[Result]:
        """The jobs that were planned, and have no result of their own."""
        return [result for result in self.results if not result.attempts]

    @property
    def red(self) -> list[Result]:
        """The jobs whose results keep the run from being green."""
        counts_untested = not self.info.config.get("allow_untested")
        return [
            result
            for result in self.results
            if result.attempts
            and (result.is_red(self.allow_flaky) or (result.untested and counts_untested))
        ]

    @property
    def executed(self) -> Counter[str]:
        """The number of jobs that really ran on each device."""
        return Counter(result.device for result in self.results if result.device)

    def passed_on(self, result: Result) -> list[str]:
        """Return the other targets on which a failed job's case passed: they are not at fault."""
        return self._passing.get(result.key, []) if result.failed else []

    @cached_property
    def _passing(self) -> dict[str, list[str]]:
        targets = defaultdict(list)
        for result in self.results:
            if result.status == "pass":
                targets[result.key].append(result.target)
        return targets

    @property
    def allow_flaky(self) -> bool:
        return bool(self.info.config.get("allow_flaky"))

    @property
    def no_answer(self) -> str | None:
        """The reason that the run cannot be green even if nothing in it failed, or None."""
        if self.info.missing_shards:
            return f"shard {', '.join(self.info.missing_shards)} is missing"
        if not self.info.finished:
            return "the run did not finish"
        if self.info.changed:
            return f"{' and '.join(self.info.changed)} changed during the run"
        if self.info.hunt and self.info.hunt.too_little:
            return self.info.hunt.too_little
        if broken := sum(result.status == "broken" for result in self.results):
            return f"{broken} jobs are broken" if broken > 1 else "1 job is broken"
        if self.results and all(result.status == "skipped" for result in self.results):
            return "every job was skipped"
        tools_run = {tool for result in self.results for tool in result.tools}
        if unused := set(self.info.awaited_tools) - tools_run:
            names = " or ".join(f"`{tool}`" for tool in sorted(unused))
            return f"no job got as far as running {names}"
        untested = sum(result.untested for result in self.results) + len(self.info.vanished)
        if untested and not self.info.config.get("allow_untested"):
            jobs = counted(untested, "job")
            return f"{jobs} that the baseline tested did not run (--allow-untested allows that)"
        return None

    @property
    def exit_status(self) -> Exit:
        if any(result.blocks(self.allow_flaky) for result in self.results):
            return Exit.ACT
        return Exit.NO_ANSWER if self.no_answer else Exit.OK


def now() -> datetime:
    return datetime.now(UTC)


def require_empty(path: Path) -> None:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise Mistake(f"{shown(path)} is not a new or empty folder")


def write_info(path: Path, info: RunInfo) -> None:
    redacted = hide_all({"command": info.command, "config": info.config})
    write_whole(path / "run.json", info.model_copy(update=redacted).model_dump_json(indent=1))


def read_info(path: Path) -> RunInfo:
    try:
        text = (path / "run.json").read_bytes()
        version = _Versioned.model_validate_json(text).format
        if version > FORMAT:
            raise Mistake(f"{shown(path)} has format {version}, of a later farm than this one")
        return RunInfo.model_validate_json(text)
    except (FileNotFoundError, NotADirectoryError):
        raise Mistake(f"{shown(path)} is not a run's folder: it has no run.json") from None
    except ValidationError:
        raise Mistake(f"{shown(path / 'run.json')} is damaged") from None


class _Versioned(BaseModel):
    model_config = ConfigDict(defer_build=True)
    format: int


def append_result(path: Path, result: Result) -> None:
    """Append a result to results.jsonl, with its secrets hidden."""
    texts = {name: getattr(result, name) for name in _FREE_TEXT}
    line = replace(result, **hide_all(texts)).to_line().encode()
    # One unbuffered write in append mode, so that lines from several processes do not mix.
    with open(path / "results.jsonl", "ab", buffering=0) as file:
        while line:
            written = file.write(line)
            line = line[written:]


def read_results(path: Path) -> dict[str, Result]:
    """Return the results in results.jsonl, by job id.

    A last line without a newline was cut short by a kill or a full disk, and is ignored.
    """
    results: dict[str, Result] = {}
    file = path / "results.jsonl"
    if not file.exists():
        return results
    with file.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            try:
                if line.endswith(b"\n") and line.strip():
                    result = Result.from_line(line)
                    results.setdefault(result.id, result)
            except (ValueError, TypeError, AttributeError):
                raise Mistake(f"{shown(file)}:{number}: this line is damaged") from None
    return results


def drop_torn_line(path: Path) -> None:
    """Remove an incomplete last line from results.jsonl, and create the file if it is missing."""
    with open(path / "results.jsonl", "a+b") as file:
        file.seek(0)
        file.truncate(sum(len(line) for line in file if line.endswith(b"\n")))


def drop_broken(path: Path) -> None:
    """Delete the broken results and their folders, so that their jobs run again."""
    results = read_results(path).values()
    broken = [result for result in results if result.status == "broken"]
    if not broken:
        return
    kept = (result.to_line() for result in results if result.status != "broken")
    write_whole(path / "results.jsonl", "".join(kept))
    job_folders = {job for name in JOB_FOLDERS for job in (path / name).glob("*")}
    broken_folders = {path / result.dir for result in broken if result.dir}
    for stale in job_folders & broken_folders:
        shutil.rmtree(stale, ignore_errors=True)


def read_run(path: Path) -> Run:
    info, results = read_info(path), read_results(path)
    ordered = [results.get(id) or Result.missing(id) for id in info.planned]
    return Run(Path(os.path.abspath(path)), info, ordered)
