"""Makes a Case from one written case and one set of parameters."""

import json
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from farm.suite.attachments import Attachments
from farm.suite.calls import CallSettler
from farm.suite.case import Case
from farm.suite.catalog import Catalog, UnloadableFrontend, frontend_of
from farm.suite.checks import (
    check_budgets,
    check_filecheck,
    check_names,
    check_options,
    check_reference_targets,
    check_requirements,
    chosen_targets,
)
from farm.suite.effects import check_effects
from farm.suite.filling import fill_case
from farm.suite.lit_cases import is_lit, settled_lit
from farm.suite.matrix import Complain, Params, TextBudget, Watched, fill, fill_text
from farm.suite.schema import CaseSpec, FrontendSpec, InputsFrom
from farm.suite.spelling import case_from, with_digests
from farm.support.documents import explain
from farm.targets.protocol.frontend import MLIR_FORMS, Frontend
from farm_runners.protocol import redaction


def resolve(
    written: dict[str, Any],
    params: Params,
    path: Path,
    line: int,
    complain: Complain,
    catalog: Catalog,
    budget: TextBudget | None = None,
    digests: bool = False,
    own: Collection[str] = (),
) -> Case | None:
    """Fill in, validate and check a written case, reporting its mistakes to `complain`.

    `own` names the keys that it does not take from `defaults`. Return None if a mistake keeps
    the rest of the case from being checked.
    """
    params = Watched(params, budget or TextBudget())
    spec = _validated(fill_case(written, params, complain), catalog, complain)
    if not spec:
        return None
    attachments = Attachments(path.parent, complain)
    if is_lit(spec, complain):
        settled = settled_lit(spec, path.parent, attachments, complain)
    else:
        settled = _settled(spec, params, catalog, attachments, complain)
    case = case_from(
        settled,
        suite=path.stem,
        params=json.loads(json.dumps(params), parse_constant=str),  # JSON has no NaN
        path=path,
        line=line,
        origin=settled.file or "",
        attachments=attachments.found,
    )
    case = case.on(*chosen_targets(case, spec, catalog, complain))
    if idle := _idle_params(written, params, case, catalog):
        case = replace(case, idle_params=idle)
    check_options(case, complain)
    check_filecheck(case, complain)
    check_effects(case, own, catalog, complain)
    check_reference_targets(case, catalog, complain)
    check_requirements(case, complain)
    check_budgets(case, catalog, complain)
    case.learn_secrets()
    for name, value in case.params.items():
        if redaction.hide_all(value) != value:
            complain(["matrix", name], "has a secret in it, which the jobs' ids would show")
    return with_digests(case, settled) if digests else case


def _validated(filled: dict[str, Any], catalog: Catalog, complain: Complain) -> CaseSpec | None:
    are_names_known = check_names(filled, catalog, complain)
    try:
        spec = CaseSpec.model_validate(filled)
    except ValidationError as error:
        for keys, problem in explain(error, CaseSpec):
            complain(keys, problem)
        return None
    return spec if are_names_known else None


def _settled(
    spec: CaseSpec, params: Params, catalog: Catalog, files: Attachments, complain: Complain
) -> CaseSpec:
    """Read the case's texts, attach its files, and point its arguments at their copies."""
    spec = spec.model_copy(update={"frontend": _frontend(spec, catalog, files)})
    for at, name in enumerate(spec.files):
        files.add(name, ["files", at])
    flags = {
        key: files.add_named_by(words, ["flags", key]) for key, words in spec.flags.by_key.items()
    }
    passes = (
        step.model_copy(update={"args": files.add_named_by(step.args, ["passes", at])})
        for at, step in enumerate(spec.passes)
    )
    changes = {
        "source": _program(spec, params, files, complain),
        "passes": tuple(passes),
        "flags": spec.flags.model_copy(update=flags),
        "parameters": files.add_parameters(spec.parameters),
    }
    calls = CallSettler(spec, params, files, complain).settled_calls()
    return spec.model_copy(update=changes).with_calls(calls, spec.keeps_state)


def _idle_params(
    written: dict[str, Any], params: Watched, case: Case, catalog: Catalog
) -> tuple[str, ...]:
    """Return the parameters that change no job. All keys but `flags` have been filled in by now."""
    targets = [catalog[name] for name in case.targets] if params and case.flags else []
    used_keys = {key for target in targets for key in (target.backend.family, *target.lineage)}
    flags = written.get("flags")
    if isinstance(flags, dict):
        flags = [words for key, words in flags.items() if key in used_keys]
    fill(flags, params, [], lambda *_: None)  # only to mark the parameters that they use
    has_random_inputs = any(
        isinstance(call.inputs, InputsFrom) or any(tensor.is_random for tensor in call.inputs)
        for call in case.calls
    )
    idle = params.keys() - params.used
    if has_random_inputs:
        # Random inputs differ with every parameter, which is all that one named `seed` is for.
        idle.discard("seed")
    return tuple(sorted(idle))


def _frontend(spec: CaseSpec, catalog: Catalog, files: Attachments) -> str | FrontendSpec:
    """Return the case's front end: an installed one's name, or a complete definition.

    A config's front end is written into the case, which then needs no config.
    """
    written = catalog.frontends.get(str(spec.frontend), spec.frontend)
    if isinstance(written, str):
        return written
    usual = ".mlir" if not written.command and written.emits in MLIR_FORMS else ""
    suffix = written.suffix or Path(spec.file or "").suffix or usual
    command = (*written.command[:1], *files.add_named_by(written.command[1:], ["frontend"]))
    return written.model_copy(update={"suffix": suffix, "command": command})


def _program(spec: CaseSpec, params: Params, files: Attachments, complain: Complain) -> str | None:
    """Return the program's text, or None if it is attached as a file or is wrongly given."""
    frontend = frontend_of(spec.frontend)
    suffix = frontend.suffix
    if (spec.source is None) == (spec.file is None):
        complain([], "needs exactly one of `source` and `file`")
    elif frontend.is_binary or (spec.file and _is_taken_whole(frontend, spec.file, files)):
        if spec.file is None or (spec.entry != "main" and frontend.runner and frontend.has_entries):
            complain([], "this front end's model comes from a `file`, and has no `entry` to choose")
        else:
            files.add(spec.file, ["file"], f"program{suffix}")
            if frontend.parts_of:
                files.add_parts(spec.file, frontend.parts_of)
    else:
        text = spec.source or ""
        if spec.file is not None:
            text = files.read(spec.file, ["file"])
            text = fill_text(text, params, ["file"], complain, python=suffix == ".py")
        if suffix == ".py":
            files.add_imports(text, spec.file, ["file" if spec.file else "source"])
        return text
    return None


def _is_taken_whole(frontend: Frontend, file: str, files: Attachments) -> bool:
    """Whether a program's file is attached as it is, and not read as a text."""
    if isinstance(frontend, UnloadableFrontend):
        return True
    return not frontend.imports and frontend.emits[0] in MLIR_FORMS and files.is_bytecode(file)
