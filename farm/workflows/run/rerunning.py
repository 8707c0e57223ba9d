"""Takes the jobs and settings for `--resume` and `--failed` from an earlier run."""

from dataclasses import dataclass
from pathlib import Path

from farm.config import Config
from farm.runs import folder
from farm.runs.causes import cause_of
from farm.runs.folder import Run
from farm.runs.results import Result
from farm.suite.selection import Selection
from farm.support.exits import Mistake, suggest
from farm.support.files import shown


@dataclass(frozen=True)
class Start:
    """The jobs to run, and the base settings, which the command line may override."""

    selection: Selection
    config: Config | None = None
    baseline: Path | None = None
    seed: int | None = None


def rest_of(path: Path, typed: Selection, names_a_config: bool) -> Start:
    """Return the selection and settings with which to resume the run at `path`."""
    earlier = folder.read_info(path)
    if earlier.hunt:
        raise Mistake(f"{shown(path)} is a hunt: start another, with this one as its --baseline")
    selection = earlier.selection.model_copy(update={key: value for key, value in typed if value})
    config = None if names_a_config else Config.model_validate(earlier.config)
    return Start(selection, config, earlier.baseline)


def failures_of(
    path: Path, typed: Selection, cause: str | None, profile: str | None, config_file: Path | None
) -> Start:
    """Select the jobs that made the run at `path` red, or all of its jobs that have `cause`.

    The selection `typed` on the command line narrows them.
    """
    earlier = folder.read_run(path)
    info = earlier.info
    is_wanted = typed.job_matcher()
    failures = _with_cause(earlier, cause) if cause else _red(earlier)
    ids = tuple(result.id for result in failures if is_wanted(result.id, result.target))
    if not ids:
        raise Mistake(f"--failed: the other options leave none of the failures of {shown(path)}")
    paths = typed.paths or info.selection.paths
    also = tuple(dict.fromkeys([*info.selection.also, *typed.also]))
    call = {
        key: getattr(typed, key) or getattr(info.selection, key)
        for key in ("entry", "inputs", "expected")
    }
    selection = typed.model_copy(update={"paths": paths, "ids": ids, "also": also, **call})
    if config_file or profile not in (None, info.profile):
        return Start(selection, seed=info.seed)
    return Start(selection, Config.model_validate(info.config | {"keep": False}), info.baseline)


def _red(run: Run) -> list[Result]:
    if not run.red:
        message = f"--failed: no job made {shown(run.path)} red"
        if run.unrun:
            message += ", and --resume runs those that it did not get to"
        raise Mistake(message)
    return run.red


def _with_cause(run: Run, cause: str) -> list[Result]:
    reported = [
        result
        for result in run.results
        if result.attempts and (result.failed or result.needs_attention)
    ]
    results = [result for result in reported if cause_of(result) == cause]
    if not results:
        advice = suggest(cause, sorted(set(map(cause_of, reported))))
        raise Mistake(f"--cause {cause}: no job of {shown(run.path)} has it; {advice}")
    return results
