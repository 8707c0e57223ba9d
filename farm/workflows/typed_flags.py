"""Applies `--flag TARGET=FLAG`, which overrules the config's flags and the cases' own."""

import sys
from dataclasses import replace
from typing import Any

from farm.config import Config
from farm.suite.case import Case
from farm.suite.catalog import Catalog
from farm.support.exits import Mistake, suggest
from farm.support.text import for_log
from farm.targets.protocol.target import flag_name, overlay_flags


def with_flags(config: Config, pairs: list[str]) -> Config:
    """Return the config with these flags laid over those of their targets."""
    pairs = [pair for pair in pairs if pair not in config.typed_flags]  # as in a resumed run
    if not pairs:
        return config
    settings: dict[str, Any] = {"flags": {}, "targets": {}}
    for name, flags in _by_target(pairs, config.catalog()).items():
        if name in config.targets:
            own = config.targets[name].flags
            settings["targets"][name] = {"flags": overlay_flags(own, flags)}
        else:
            settings["flags"][name] = overlay_flags(config.flags.get(name, ()), flags)
    return config.overridden(**settings, typed_flags=[*config.typed_flags, *pairs])


def overruled(cases: list[Case], config: Config) -> list[Case]:
    """Return the cases, with the command line's flag wherever one has a flag of the same name."""
    if not config.typed_flags:
        return cases
    catalog = config.catalog()
    typed = _by_target(list(config.typed_flags), catalog)
    changed = []
    for case in cases:
        own = {flag_name(flag) for flags in case.flags.values() for flag in flags}
        for name, flags in typed.items():
            clashing = [flag for flag in overlay_flags(*zip(flags)) if flag_name(flag) in own]
            if clashing and name in _lineages(case, catalog):
                laid_over = overlay_flags(case.flags.get(name, ()), clashing)
                case = replace(case, flags=case.flags | {name: laid_over})
        changed.append(case)
    return changed


def mention_unused_flags(cases: list[Case], config: Config) -> None:
    if not config.typed_flags:
        return
    catalog = config.catalog()
    used = {name for case in cases for name in _lineages(case, catalog)}
    for pair in config.typed_flags:
        if used.isdisjoint(_by_target([pair], catalog)):
            print(for_log(f"farm: --flag {pair} is for no selected job"), file=sys.stderr)


def _lineages(case: Case, catalog: Catalog) -> set[str]:
    """Return the targets whose flags the case's jobs take."""
    return {name for target in case.targets for name in catalog[target].lineage}


def _by_target(pairs: list[str], catalog: Catalog) -> dict[str, list[str]]:
    flags: dict[str, list[str]] = {}
    for pair in pairs:
        key, _, flag = pair.partition("=")
        if not flag or key.startswith("-"):
            raise Mistake(f"--flag {pair}: write TARGET=FLAG, as in iree-cpu=--iree-opt-level=O3")
        if key not in catalog.families() and key not in catalog:
            advice = suggest(key, [*catalog.families(), *catalog])
            raise Mistake(f"--flag {pair}: there is no target `{key}`; {advice}")
        if objection := catalog.flag_objection(key, flag):
            raise Mistake(f"--flag {pair}: {objection}")
        for name in _targets_of(key, catalog):
            flags.setdefault(name, []).append(flag)
    return flags


def _targets_of(key: str, catalog: Catalog) -> list[str]:
    """Return the target of this name, or those of this family that borrow no other's flags."""
    if key not in catalog.families():
        return [key]
    family = (catalog[name] for name in catalog if catalog[name].backend.family == key)
    return [target.name for target in family if target.lineage == (target.name,)]
