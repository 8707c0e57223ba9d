"""Joins shards, or runs of different jobs, into one run."""

import shutil
from pathlib import Path

from farm.runs import folder
from farm.runs.folder import Run
from farm.runs.identity import differences
from farm.runs.sharing import share_files
from farm.support.exits import Mistake
from farm.support.files import shown

_ALLOWANCES = ("allow_flaky", "allow_untested")


def merge_runs(paths: list[Path], out: Path) -> bool:
    """Writes the folder but for its reports. Returns whether every part finished."""
    runs = [folder.read_run(path) for path in paths]
    folder.require_empty(out)
    if mistakes := [
        m for at, run in enumerate(runs) for other in runs[:at] if (m := _clash(other, run))
    ]:
        raise Mistake(*mistakes)
    infos = [run.info for run in runs]
    shards = {info.selection.shard for info in infos if info.selection.shard}
    absent = [
        f"{i}/{n}" for n in {n for _, n in shards} for i in range(1, n + 1) if (i, n) not in shards
    ]
    ran = {id for info in infos for id in info.planned}
    merged = infos[0].model_copy(
        update={
            "started": min(info.started for info in infos),
            "versions": {name: v for info in infos for name, v in info.versions.items()},
            "suites": {name: v for info in infos for name, v in info.suites.items()},
            "builds": {name: v for info in infos for name, v in info.builds.items()},
            "changed": sorted({name for info in infos for name in info.changed}),
            "awaited_tools": sorted({name for info in infos for name in info.awaited_tools}),
            # What blocks any part blocks the whole.
            "config": infos[0].config
            | {key: all(info.config.get(key) for info in infos) for key in _ALLOWANCES},
            "devices": list(dict.fromkeys(device for info in infos for device in info.devices)),
            "planned": list(
                dict.fromkeys(id for info in infos for id in info.unsharded or info.planned)
            ),
            "vanished": sorted({id for info in infos for id in info.vanished} - ran),
            "unsharded": None,
            "missing_shards": absent + [shard for info in infos for shard in info.missing_shards],
            "selection": infos[0].selection.model_copy(update={"shard": None}),
            "finished": False,
        }
    )
    out.mkdir(parents=True, exist_ok=True)
    folder.write_info(out, merged)
    folder.drop_torn_line(out)
    for run in runs:
        for name in (name for name in folder.JOB_FOLDERS if (run.path / name).is_dir()):
            shutil.copytree(run.path / name, out / name, dirs_exist_ok=True)
            for job in (run.path / name).iterdir():
                share_files(out / name / job.name)
        for result in folder.read_results(run.path).values():
            folder.append_result(out, result)
    return all(info.finished for info in infos)


def _clash(one: Run, other: Run) -> str | None:
    a, b = one.info, other.info
    differing = differences(a, b, is_one_run=bool(a.selection.shard and b.selection.shard))
    why = f"they differ in {', '.join(differing)}" if differing else None
    if a.selection.shard and b.selection.shard:
        same_jobs = set(a.unsharded or ()) == set(b.unsharded or ())
        if a.selection.shard[1] != b.selection.shard[1] or not same_jobs:
            why = why or "they are shards of different runs"
        elif a.selection.shard == b.selection.shard:
            why = why or "they are the same shard"
    if shared := set(a.planned) & set(b.planned):
        why = why or f"both have {min(shared)}"
    return why and f"cannot merge {shown(one.path)} with {shown(other.path)}: {why}"
