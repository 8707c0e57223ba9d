"""Compares the settings that decide verdicts. Results may be joined only where none differs."""

import re
from typing import Any

from farm.runs.folder import RunInfo
from farm.targets.registry import TARGETS
from farm_runners.protocol.redaction import hide_all

# The prefix in the name of a build that came with a package, and so may differ from host to host.
INSTALLED = "the installed"

_FOLDERS = re.compile(r"(?:^|(?<==))/.*/")


def differences(one: RunInfo, other: RunInfo, is_one_run: bool) -> list[str]:
    """Name the settings, versions and builds that both runs have, and in which they differ.

    Runs of different jobs (`is_one_run` is false) may differ in their limits and their baseline.
    """
    ours, theirs = _settings(one, is_one_run), _settings(other, is_one_run)
    found = [name for name in ours if name in theirs and ours[name] != theirs[name]]
    for name, version in one.versions.items():
        if other.versions.get(name, version) != version:
            found.append(f"{name} ({version} and {other.versions[name]})")
    for name, build in one.builds.items():
        if other.builds.get(name, build) != build and not name.startswith(INSTALLED):
            found.append(name)
    return found


def _settings(info: RunInfo, is_one_run: bool) -> dict[str, Any]:
    config = _portable(hide_all(info.config))
    toolchains = config.get("toolchains", {})
    defined = config.get("targets", {})
    settings: dict[str, Any] = {"the seed": info.seed, "the tools": sorted(info.tools)}
    settings |= {f"the suite {name}": content for name, content in info.suites.items()}
    settings["the tolerances"] = config.get("tolerances")
    settings["the accuracy of functions"] = config.get("accuracy", {})
    ids = info.unsharded or info.planned
    targets = {id.rpartition("@")[2] for id in ids}
    for target in targets:
        name: str | None = target
        while name:
            spec = defined.get(name, {})
            settings[f"the flags of {name}"] = config.get("flags", {}).get(name, [])
            settings[f"the target {name}"] = spec, toolchains.get(spec.get("toolchain"))
            name = spec.get("like") or _lender_of_flags(name)
    if is_one_run:
        chosen = toolchains.get(config.get("toolchain"), {})
        settings["the toolchain"] = set(chosen.get("with", []))
        settings["the limits"] = config.get("limits", {}) | {"log": None}
        settings["the repeats"] = config.get("repeat", 1)
        settings["the required devices"] = _as_set(config.get("require"))
        settings["the CUDA architecture"] = config.get("devices", {}).get("cuda_arch")
        settings["the baseline"] = info.baseline.name if info.baseline else None
    return settings


def _lender_of_flags(name: str) -> str | None:
    """Return the target whose flags this built-in target takes, if there is one."""
    if name not in TARGETS.built_in:
        return None
    backend = TARGETS[name]
    return backend.like if backend.shares_build or backend.shares_program else None


def _as_set(kinds: str | list[str] | None) -> set[str]:
    return {kinds} if isinstance(kinds, str) else set(kinds or ())


def _portable(value: Any) -> Any:
    """Return settings in a form that can be compared across checkouts and releases.

    Paths lose their folders. Unset settings are dropped, since an earlier release may not have
    stored them.
    """
    if isinstance(value, dict):
        return {key: _portable(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_portable(item) for item in value]
    return _FOLDERS.sub("", value) if isinstance(value, str) else value
