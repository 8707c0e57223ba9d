"""Writes a bundle."""

import glob
import json
import threading
import zipfile
from pathlib import Path
from typing import IO, Self

from farm.jobs.builds import ambient_flags
from farm.jobs.host import LocalHost
from farm.jobs.workspace import Workspace
from farm.suite.case import Case, packages_of
from farm.support import machine
from farm.support.exits import Mistake
from farm.support.files import file_digest
from farm.workflows.bundles import manifest
from farm.workflows.bundles.manifest import Manifest, PackedCase
from farm_runners.protocol import redaction
from farm_runners.protocol.actions import SOURCE, files_at


class Packer:
    """A context manager that builds cases into a bundle, and writes the manifest on exit."""

    def __init__(self, file: Path | IO[bytes], host: LocalHost) -> None:
        self._host = host
        # A file is made to be handed on. A cluster's bundle is only ever in its workers' memory.
        self._hides_secrets = isinstance(file, Path)
        self._archive = zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False)
        self._lock = threading.Lock()
        self._entries: list[PackedCase] = []

    def __enter__(self) -> Self:
        return self

    def add(self, case: Case) -> PackedCase:
        """Build a case, and add the files that its steps wrote. This is thread-safe."""
        host = self._host
        with Workspace(host.executor, case) as workspace:
            builders = dict.fromkeys(host.catalog[target].packed_as for target in case.targets)
            built = {builder: host.runner.build(workspace, builder) for builder in builders}
            paths = _paths_to_pack(workspace)
            files = {name: file_digest(path) for name, path in paths.items() if path.is_file()}
            for name in files:
                if self._hides_secrets and redaction.holds_secret(paths[name]):
                    raise Mistake(f"cannot pack {case.key}: its `{name}` has a secret in it")
            with self._lock:
                entry = PackedCase(
                    case=case, built=built, folder=f"cases/{len(self._entries)}", files=files
                )
                for name in files:
                    self._archive.write(paths[name], f"{entry.folder}/{name}")
                self._entries.append(entry)
        return entry

    def __exit__(self, *_: object) -> None:
        model, features = machine.cpu()
        host = self._host
        cases = [entry.case for entry in self._entries]
        target_names = {name for case in cases for name in case.targets}
        used = [host.catalog[name] for name in target_names]
        packages = packages_of(cases, host.catalog)
        settings = host.config.as_data()
        lineage = {name for target in used for name in target.lineage}
        defined = lineage & settings["targets"].keys()
        toolchains = {settings["targets"][name]["toolchain"] for name in defined} - {None}
        with self._lock, self._archive:
            contents = Manifest(
                format=manifest.FORMAT,
                seed=self._host.config.seed,
                versions=host.toolchain.versions(packages),
                targets={name: settings["targets"][name] for name in sorted(defined)},
                toolchains={name: settings["toolchains"][name] for name in sorted(toolchains)},
                versions_by_toolchain={
                    name: host.executor.toolchains[name].versions(packages)
                    for name in sorted(toolchains)
                },
                settings={
                    "tolerances": settings["tolerances"],
                    "accuracy": settings["accuracy"],
                    "flags": {name: settings["flags"].get(name, []) for name in sorted(lineage)},
                },
                ambient_flags=ambient_flags(),
                releases=host.toolchain.laid_over(),
                own_builds=host.builds.named_own_builds(),
                cpu=model,
                cpu_features=features,
                entries=sorted(
                    self._entries,
                    key=lambda entry: (entry.case.path, entry.case.line, entry.case.key),
                ),
            )
            entries = [
                entry.model_dump(mode="json", exclude_defaults=True) for entry in contents.entries
            ]
            written = contents.model_dump(mode="json", exclude={"entries"}) | {"entries": entries}
            if self._hides_secrets:
                written = redaction.hide_all(written)
            self._archive.writestr(manifest.NAME, json.dumps(written))


def _paths_to_pack(workspace: Workspace) -> dict[str, Path]:
    """Return the case's sources and its steps' outputs, by their paths in the workspace."""
    folder = workspace.folder
    names = [f"{SOURCE}/"]
    names += [name for step in workspace.steps for name in step.writes]
    found = [file for name in names for file in files_at(folder / name)]
    for step in workspace.steps:
        # A step's log and triage files are named after it.
        found += folder.glob(f"{glob.escape(step.name)}.*")
    return {
        str(path.relative_to(folder)): path for path in found if "__pycache__" not in path.parts
    }
