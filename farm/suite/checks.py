"""Checks a case against the targets, front ends and references that are available."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement

from farm.suite.case import Case
from farm.suite.catalog import Catalog, UnloadableFrontend, frontend_of
from farm.suite.matrix import Complain
from farm.suite.schema import CaseSpec, ExpectedError, ReferenceSpec
from farm.support.documents import Keys
from farm.support.exits import suggest
from farm.targets import CPU
from farm.targets.registry import FRONTENDS, PASSES, REFERENCES, Unloadable
from farm_runners.protocol.metrics import COSTS

_DIRECTIVE = r"(?:-(?:NEXT|SAME|NOT|DAG|LABEL|EMPTY|COUNT-\d+))?(?:\{[A-Z, ]+\})?:"


def check_names(case: dict[str, Any], catalog: Catalog, complain: Complain) -> bool:
    """Report unknown names and refused flags in a written case. Return whether all names exist.

    This comes before validation, so that the case's other mistakes are reported along with these.
    """
    unknown = [*_unknown_names(case, catalog), *_unknown_references(case)]
    for keys, problem in unknown:
        complain(keys, problem)
    for key, words in _value_or_empty(case, "flags", dict).items():
        if isinstance(words, list) and (key in catalog.families() or key in catalog):
            for at, word in enumerate(words):
                if objection := catalog.flag_objection(key, str(word)):
                    complain(["flags", key, at], objection)
    return not unknown


def _unknown_names(case: dict[str, Any], catalog: Catalog) -> Iterator[tuple[Keys, str]]:
    frontend = case.get("frontend")
    if isinstance(frontend, str) and not (frontend in catalog.frontends or frontend in FRONTENDS):
        yield ["frontend"], _not_allowed(frontend, [*FRONTENDS, *catalog.frontends])
    for at, name in enumerate(_value_or_empty(case, "targets", list)):
        if isinstance(name, str) and name not in catalog:
            yield ["targets", at], _not_allowed(name, list(catalog))
        elif isinstance(name, str):
            catalog[name]  # this loads a plug-in, whose family `flags` may name
    for key in _value_or_empty(case, "flags", dict):
        if key not in catalog.families() and key not in catalog:
            yield ["flags", key], _not_allowed(key, [*catalog.families(), *catalog])


def _unknown_references(case: dict[str, Any]) -> Iterator[tuple[Keys, str]]:
    parts: list[tuple[Keys, Any]] = [([], case)]
    parts += [(["calls", at], call) for at, call in enumerate(_value_or_empty(case, "calls", list))]
    for place, part in parts:
        written = part.get("reference") if isinstance(part, dict) else None
        if isinstance(written, str) and not _is_reference(written, with_setting=False):
            words = [name for name in REFERENCES if _is_reference(name, with_setting=False)]
            yield [*place, "reference"], _not_allowed(written, words)
        elif isinstance(written, dict) and len(written) == 1:
            ((name, setting),) = written.items()
            if name in ReferenceSpec.model_fields:
                continue
            if not _is_reference(name, with_setting=True):
                keys = [name for name in REFERENCES if _is_reference(name, with_setting=True)]
                yield [*place, "reference", name], f"unknown key; {suggest(name, [*keys, 'file'])}"
            elif setting is None:
                yield [*place, "reference", name], "must not be empty"


def _is_reference(name: str, with_setting: bool) -> bool:
    try:
        return name in REFERENCES and REFERENCES[name].takes_setting == with_setting
    except Unloadable:  # its jobs will be broken, and will say why
        return True


def _value_or_empty(case: dict[str, Any], key: str, kind: type) -> Any:
    """Return a key's value if it has this type, or else an empty one. Validation reports it."""
    return case[key] if isinstance(case.get(key), kind) else kind()


def _not_allowed(name: str, choices: list[str]) -> str:
    return f"`{name}` is not allowed here; {suggest(name, choices)}"


def check_options(case: Case, complain: Complain) -> None:
    frontend = frontend_of(case.frontend)
    if isinstance(frontend, UnloadableFrontend):
        return
    for name, value in case.options.items():
        kind = frontend.options.get(name)
        if not kind:
            advice = suggest(name, frontend.options)
            complain(["options", name], f"this front end has no such option; {advice}")
        elif type(value) is not kind or (kind is int and value not in range(1, 1025)):
            words = {bool: "true or false", int: "a whole number from 1 to 1,024"}
            complain(["options", name], f"must be {words.get(kind, kind.__name__)}")


def check_filecheck(case: Case, complain: Complain) -> None:
    """Report a pass step that is held to CHECK lines which the program does not have."""
    for at, step in enumerate(case.passes):
        prefix = step.check_prefix
        if prefix and not re.search(rf"(?<![\w-]){prefix}{_DIRECTIVE}", case.source or ""):
            complain(["passes", at, "filecheck"], f"the program has no `{prefix}:` line to check")


def check_reference_targets(case: Case, catalog: Catalog, complain: Complain) -> None:
    """Report a `reference: {target: NAME}` whose target cannot give the case's outputs."""
    for name in {reference.target for reference, _ in case.references} - {""}:
        keys: Keys = ["reference", "target"]
        if name not in catalog or name == PASSES:
            complain(keys, _not_allowed(name, list(catalog)))
            continue
        target = catalog[name]
        if target.backend.device is not CPU:
            complain(keys, f"a reference runs on the CPU, and `{name}` does not")
        elif not frontend_of(case.frontend).form_for(target.backend.accepts, bool(target.passes)):
            complain(keys, f"`{name}` accepts nothing that the front end gives")
        elif need := case.for_a_reference().unmet_need(target):
            complain(keys, f"`{name}` cannot {need}")


def check_requirements(case: Case, complain: Complain) -> None:
    """Report requirements that could never be met, which would skip their case for ever."""
    for at, written in enumerate(case.requires):
        with suppress(InvalidRequirement):
            if not Requirement(written).url:
                continue
        complain(["requires", at], "write a package or a module, such as `scipy` or `scipy>=1.15`")


def check_budgets(case: Case, catalog: Catalog, complain: Complain) -> None:
    """Report budgets that no target of the case measures, or that have nothing to measure."""
    if not case.budgets:
        return
    backends = [catalog[name].backend for name in case.targets if name != PASSES]
    for metric in case.budgets:
        if not any(backend.measures(metric) for backend in backends):
            names = (*COSTS, "module_bytes", "dispatches", "registers", "spill_bytes")
            known = [name for name in names if any(each.measures(name) for each in backends)]
            complain(
                ["budgets", metric], f"no target of the case measures it; {suggest(metric, known)}"
            )
        elif isinstance(case.expect, ExpectedError):
            complain(["budgets", metric], "a program that is refused has nothing to measure")


def chosen_targets(
    case: Case, spec: CaseSpec, catalog: Catalog, complain: Complain
) -> tuple[str, ...]:
    """Return the targets that the case names, or else the default ones that can take it."""
    frontend = frontend_of(case.frontend)
    if spec.ends_after_passes:
        if not case.passes and not frontend.imports and case.frontend != "lit":
            complain(["targets"], "must not be empty, as the case has no `passes` to end after")
        return (PASSES,)
    usual = catalog.default_targets(frontend)
    able = tuple(name for name in usual if not case.unmet_need(catalog[name]))
    targets = case.targets or able or usual
    if not targets:
        complain(["frontend"], f"no target accepts `{frontend.emits[0]}`; a config can define one")
    for at, name in enumerate(targets):
        target = catalog[name]
        keys: Keys = ["targets", at] if case.targets else ["frontend"]
        has_passes = bool(case.passes or target.passes)
        form = frontend.form_for(target.backend.accepts, has_passes)
        if name in targets[:at]:
            complain(keys, f"`{name}` is named twice")
        elif form is None:
            accepted = f"`{name}` accepts {' or '.join(target.backend.accepts)}"
            given = f"the front end gives {' or '.join(frontend.emits)}"
            complain(keys, f"{target.backend.accepts_in_words or accepted}, and {given}")
        elif need := case.unmet_need(target):
            complain(keys, f"`{name}` cannot {need}")
        elif has_passes and form == frontend.native:
            complain(
                keys, f"`{name}` takes the program as it is written, so no pass can be applied"
            )
    return targets
