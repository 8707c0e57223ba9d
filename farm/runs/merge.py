"""Joins shards, or runs of different jobs, into one run."""

import shutil
from pathlib import Path

from farm.runs import folder
from farm.runs.folder import Run, RunInfo
from farm.runs.identity import differences
from farm.runs.sharing import share_files
from farm.support.exits import Mistake
from farm.support.files import shown

_ALLOWANCES = ("allow_flaky", "allow_untested")


def merge_runs(paths: list[Path], out: Path) -> bool:
    """Write the merged run's folder, without its reports. Returns whether every part finished."""
    runs = [folder.read_run(path) for path in paths]
    for run in runs:
        if run.info.hunt:
            raise Mistake(f"{shown(run.path)} is a hunt, and only runs of suites can be merged")
    folder.require_empty(out)
    _check_compatible(runs)
    infos = [run.info for run in runs]
    merged = _merge_infos(infos)
    out.mkdir(parents=True, exist_ok=True)
    folder.write_info(out, merged)
    folder.drop_torn_line(out)
    for run in runs:
        _copy_job_folders(run, out)
        for result in folder.read_results(run.path).values():
            folder.append_result(out, result)
    return all(info.finished for info in infos)


def _merge_infos(infos: list[RunInfo]) -> RunInfo:
    ran = {id for info in infos for id in info.planned}
    planned: list[str] = []
    missing_shards = _absent_shards(infos)
    for info in infos:
        planned += info.unsharded or info.planned
        missing_shards += info.missing_shards
    # What blocks any part blocks the whole.
    allowances = {key: all(info.config.get(key) for info in infos) for key in _ALLOWANCES}
    return infos[0].model_copy(
        update={
            "started": min(info.started for info in infos),
            "versions": {name: v for info in infos for name, v in info.versions.items()},
            "suites": {name: v for info in infos for name, v in info.suites.items()},
            "builds": {name: v for info in infos for name, v in info.builds.items()},
            "commits": {name: v for info in infos for name, v in info.commits.items()},
            "changed": sorted({name for info in infos for name in info.changed}),
            "awaited_tools": sorted({name for info in infos for name in info.awaited_tools}),
            "config": infos[0].config | allowances,
            "devices": list(dict.fromkeys(device for info in infos for device in info.devices)),
            "planned": list(dict.fromkeys(planned)),
            "vanished": sorted({id for info in infos for id in info.vanished} - ran),
            "unsharded": None,
            "missing_shards": missing_shards,
            "selection": infos[0].selection.model_copy(update={"shard": None}),
            "finished": False,
        }
    )


def _absent_shards(infos: list[RunInfo]) -> list[str]:
    shards = {info.selection.shard for info in infos if info.selection.shard}
    totals = {total for _, total in shards}
    absent = []
    for total in totals:
        for index in range(1, total + 1):
            if (index, total) not in shards:
                absent.append(f"{index}/{total}")
    return absent


def _copy_job_folders(run: Run, out: Path) -> None:
    for name in folder.JOB_FOLDERS:
        if (run.path / name).is_dir():
            shutil.copytree(run.path / name, out / name, dirs_exist_ok=True)
            for job in (run.path / name).iterdir():
                share_files(out / name / job.name)


def _check_compatible(runs: list[Run]) -> None:
    mistakes = []
    for at, run in enumerate(runs):
        for earlier in runs[:at]:
            if why := _conflict(earlier.info, run.info):
                mistakes.append(f"cannot merge {shown(earlier.path)} with {shown(run.path)}: {why}")
    if mistakes:
        raise Mistake(*mistakes)


def _conflict(one: RunInfo, other: RunInfo) -> str | None:
    """Return the reason that two runs cannot be merged, or None if they can."""
    shard, other_shard = one.selection.shard, other.selection.shard
    if differing := differences(one, other, is_one_run=bool(shard and other_shard)):
        return f"they differ in {', '.join(differing)}"
    if shard and other_shard:
        same_jobs = set(one.unsharded or ()) == set(other.unsharded or ())
        if shard[1] != other_shard[1] or not same_jobs:
            return "they are shards of different runs"
        if shard == other_shard:
            return "they are the same shard"
    if shared := set(one.planned) & set(other.planned):
        return f"both have {min(shared)}"
    return None
