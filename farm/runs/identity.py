"""All that decides a run's verdicts. Results may be joined only where none of it differs."""

import re
from typing import Any

from farm.runs.folder import RunInfo
from farm.targets.registry import TARGETS
from farm_runners.protocol.redaction import hide_all

# How the names of builds begin that came with a package, and so may differ from host to host.
INSTALLED = "the installed"

_FOLDERS = re.compile(r"(?:^|(?<==))/.*/")


def differences(one: RunInfo, other: RunInfo, is_one_run: bool) -> list[str]:
    """Of what both have. Runs of different jobs may differ in their limits and their baseline."""
    a, b = _settings(one, is_one_run), _settings(other, is_one_run)
    found = [name for name in a if name in b and a[name] != b[name]]
    found += [
        f"{name} ({version} and {other.versions[name]})"
        for name, version in one.versions.items()
        if other.versions.get(name, version) != version
    ]
    return found + [
        name
        for name, build in one.builds.items()
        if other.builds.get(name, build) != build and not name.startswith(INSTALLED)
    ]


def _settings(info: RunInfo, is_one_run: bool) -> dict[str, Any]:
    config = _portable(hide_all(info.config))
    toolchains, defined = config.get("toolchains", {}), config.get("targets", {})
    settings: dict[str, Any] = {"the seed": info.seed, "the tools": sorted(info.tools)}
    settings |= {f"the suite {name}": content for name, content in info.suites.items()}
    settings["the tolerances"] = config.get("tolerances")
    for target in {id.rpartition("@")[2] for id in info.unsharded or info.planned}:
        name: str | None = target
        while name:
            spec = defined.get(name, {})
            settings[f"the flags of {name}"] = config.get("flags", {}).get(name, [])
            settings[f"the target {name}"] = spec, toolchains.get(spec.get("toolchain"))
            name = spec.get("like") or _builder(name)
    if is_one_run:
        chosen = toolchains.get(config.get("toolchain"), {})
        settings["the toolchain"] = set(chosen.get("with", []))
        settings["the limits"] = config.get("limits", {}) | {"log": None}
        settings["the required devices"] = _as_set(config.get("require"))
        settings["the CUDA architecture"] = config.get("devices", {}).get("cuda_arch")
        settings["the baseline"] = info.baseline and info.baseline.name
    return settings


def _builder(name: str) -> str | None:
    backend = TARGETS[name] if name in TARGETS.built_in else None
    return backend.like if backend and backend.shares_build else None


def _as_set(kinds: str | list[str] | None) -> set[str]:
    return {kinds} if isinstance(kinds, str) else set(kinds or ())


def _portable(value: Any) -> Any:
    """Without the folders of a checkout, and the settings that an earlier release did not store."""
    if isinstance(value, dict):
        return {key: _portable(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_portable(item) for item in value]
    return _FOLDERS.sub("", value) if isinstance(value, str) else value
