"""Keeps the imports of earlier releases working. Nothing in the farm itself uses these names."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

_CORE, _NAMES = "farm.compat.core", "farm.compat.names"


def _within(old: str, new: str, modules: str, *more: str) -> dict[str, tuple[str, ...]]:
    return {f"{old}.{name}": (f"{new}.{name}", *more) for name in modules.split()}


# Each old module, and those that hold its names now. The first that has a name gives it.
_MODULES = {
    **_within("farm", "farm.support", "documents exits files keywords machine signals yaml12"),
    **_within("farm", "farm.workflows", "doctor"),
    **_within("farm.bundles", "farm.workflows.bundles", "bundle manifest packer"),
    **_within("farm.cluster", "farm.workflows.cluster", "client roster tasks"),
    **_within("farm.core", "farm.execution", "cache identity"),
    **{f"farm.core.{name}": (_CORE,) for name in ("bench", "host", "pipeline", "sites", "threads")},
    **_within("farm.corpora", "farm.workflows.corpora", "importing summary"),
    **_within("farm.devices", "farm.execution.devices", "inventory leases nvml watch"),
    **_within("farm.devices", "farm.execution.devices", "pool workers xids", _NAMES),
    **_within("farm.isolation", "farm.execution.isolation", "child template templates"),
    **_within("farm.runs", "farm.workflows", "accept"),
    **_within("farm.runs", "farm.workflows.run", "engines", _CORE),
    **_within("farm.runs", "farm.workflows.run", "recorder session"),
    **_within("farm.toolchains", "farm.execution.toolchains", "overlay"),
    **_within("farm.toolchains", "farm.execution.toolchains", "toolchain", _NAMES),
    **_within("farm.toolchains", "farm.workflows", "tool_use"),
    **_within("farm.triage", "farm.jobs", "culprit"),
    **_within("farm.triage", "farm.jobs.failures", "bug_report repro"),
    **_within(
        "farm.triage", "farm.workflows.triage", "ir_edits reduce reduced_suite shrinking sweep"
    ),
    "farm.cli.importing": ("farm.compat.importing",),
    "farm.core.plan": (_CORE, _NAMES),
    "farm.core.verdicts": ("farm.jobs.verdicts", _CORE),
    "farm.corpora.sources": (_NAMES,),
    "farm.reports.text": ("farm.support.text",),
    "farm.selection": ("farm.suite.selection", "farm.workflows.loading"),
    "farm.triage.failure_folder": (_CORE,),
}
_STILL_THERE = {"farm", "farm.cli", "farm.reports", "farm.runs"}
_PACKAGES = {name.rpartition(".")[0] for name in _MODULES} - _STILL_THERE


class Finder:
    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in _MODULES and name not in _PACKAGES:
            return None
        return ModuleSpec(name, self, is_package=name in _PACKAGES)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sources = [import_module(name) for name in _MODULES.get(module.__name__, ())]
        if len(sources) == 1:
            sys.modules[module.__name__] = sources[0]
            return
        for source in reversed(sources):
            vars(module).update({k: v for k, v in vars(source).items() if not k.startswith("__")})
