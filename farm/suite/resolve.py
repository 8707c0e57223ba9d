"""From one written case and one set of parameters to a Case."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from pydantic import ValidationError

from farm.suite.attachments import Attachments
from farm.suite.calls import Calls
from farm.suite.case import Case
from farm.suite.catalog import Catalog, UnloadableFrontend, frontend_of, unmet_need
from farm.suite.matrix import Complain, Params, TextBudget, Watched, fill, fill_text
from farm.suite.schema import CaseSpec, ExpectedError, FrontendSpec
from farm.support.documents import Keys, explain
from farm.support.exits import suggest
from farm.targets.protocol.frontend import MLIR_FORMS, Frontend
from farm.targets.registry import FRONTENDS, PASSES
from farm_runners.protocol import redaction
from farm_runners.protocol.metrics import COSTS


def resolve(
    written: dict[str, Any],
    params: Params,
    path: Path,
    line: int,
    complain: Complain,
    catalog: Catalog | None = None,
    budget: TextBudget | None = None,
) -> Case | None:
    catalog, params = catalog or Catalog(), Watched(params, budget or TextBudget())
    filled = _filled(written, params, complain)
    are_names_known = _check_names(filled, catalog, complain)
    try:
        spec = CaseSpec.model_validate(filled)
    except ValidationError as error:
        for keys, problem in explain(error, CaseSpec):
            complain(keys, problem)
        return None
    if not are_names_known:
        return None
    attachments = Attachments(path.parent, complain)
    spec = spec.model_copy(update={"frontend": _frontend(spec, catalog, attachments)})
    _check_options(spec, complain)
    _check_requirements(spec, complain)
    spec = spec.model_copy(update={"targets": _targets(spec, catalog, complain)})
    _check_budgets(spec, catalog, complain)
    for at, name in enumerate(spec.files):
        attachments.add(name, ["files", at])
    flags = {key: attachments.add_named_by(words) for key, words in spec.flags.by_key.items()}
    calls = Calls(params, attachments, complain)
    # With calls, the case's reference is only what they default to.
    resolved = {
        "source": _program(spec, params, attachments, complain),
        "file": None,
        "inputs": calls.inputs(spec, spec.inputs, []),
        "reference": None if spec.calls else calls.reference(spec, spec.reference, []),
        "calls": calls.resolve(spec),
        "passes": tuple(
            step.model_copy(update={"args": attachments.add_named_by(step.args)})
            for step in spec.passes
        ),
        "flags": spec.flags.model_copy(update=flags),
        "parameters": attachments.add_parameters(spec.parameters),
    }
    case = Case.model_construct(
        set(),
        **vars(spec) | resolved,
        suite=path.stem,
        params=json.loads(json.dumps(params), parse_constant=str),  # JSON has no NaN
        path=path,
        line=line,
        attachments=attachments.found,
        idle_params=_idle(written, params, spec, catalog),
        lists_tolerances=_lists_one_tolerance(filled),
        calls_list_tolerances=tuple(
            at for at, call in enumerate(filled.get("calls", ())) if _lists_one_tolerance(call)
        ),
        origin=spec.file or "",
    )
    case.learn_secrets()
    for name, value in case.params.items():
        if redaction.hide_all(value) != value:
            complain(["matrix", name], "has a secret in it, which the jobs' ids would show")
    return case


def _lists_one_tolerance(written: dict[str, Any]) -> bool:
    return isinstance(stated := written.get("tolerance"), list) and len(stated) == 1


def _idle(
    written: dict[str, Any], params: Watched, spec: CaseSpec, catalog: Catalog
) -> tuple[str, ...]:
    """The parameters that no job heeds. All keys but `flags` have been filled in by now."""
    targets = [catalog[name] for name in spec.targets] if params and spec.flags.by_key else []
    heeded = {key for target in targets for key in (target.backend.family, *target.lineage)}
    flags = written.get("flags")
    if isinstance(flags, dict):
        flags = [words for key, words in flags.items() if key in heeded]
    fill(flags, params, [], lambda *_: None)
    is_drawn = spec.has_input_function or any(tensor.is_random for tensor in spec.tensors)
    # Random inputs differ with every parameter, which is all that one of this name is for.
    reseeds = {"seed"} if is_drawn else set()
    return tuple(sorted(params.keys() - params.used - reseeds))


def _check_names(case: dict[str, Any], catalog: Catalog, complain: Complain) -> bool:
    """Before the case is validated, so that its other mistakes are told in the same go."""
    unknown: list[tuple[Keys, object, Iterable[str]]] = []
    frontend, targets, flags = (case.get(key) for key in ("frontend", "targets", "flags"))
    if (
        isinstance(frontend, str)
        and frontend not in catalog.frontends
        and frontend not in FRONTENDS
    ):
        unknown.append((["frontend"], frontend, [*FRONTENDS, *catalog.frontends]))
    for at, name in enumerate(targets if isinstance(targets, list) else ()):
        if isinstance(name, str) and name not in catalog:
            unknown.append((["targets", at], name, catalog))
        elif isinstance(name, str):
            catalog[name]  # which loads a plug-in, whose family `flags` may name
    for key, words in flags.items() if isinstance(flags, dict) else ():
        if key not in catalog.families() and key not in catalog:
            unknown.append((["flags", key], key, [*catalog.families(), *catalog]))
            continue
        for at, word in enumerate(words if isinstance(words, list) else ()):
            if objection := catalog.flag_objection(key, str(word)):
                complain(["flags", key, at], objection)
    for keys, name, choices in unknown:
        complain(keys, f"`{name}` is not allowed here; {suggest(name, choices)}")
    return not unknown


def _frontend(spec: CaseSpec, catalog: Catalog, files: Attachments) -> str | FrontendSpec:
    """A config's front end is written into the case, which then needs no config."""
    written = spec.frontend
    if isinstance(written := catalog.frontends.get(str(written), written), str):
        return written
    usual = ".mlir" if not written.command and written.emits in MLIR_FORMS else ""
    suffix = written.suffix or Path(spec.file or "").suffix or usual
    command = (*written.command[:1], *files.add_named_by(written.command[1:]))
    return written.model_copy(update={"suffix": suffix, "command": command})


def _check_options(spec: CaseSpec, complain: Complain) -> None:
    frontend = frontend_of(spec.frontend)
    for name, value in () if isinstance(frontend, UnloadableFrontend) else spec.options.items():
        if not (kind := frontend.options.get(name)):
            advice = suggest(name, frontend.options)
            complain(["options", name], f"this front end has no such option; {advice}")
        elif type(value) is not kind or (kind is int and value not in range(1, 1025)):
            words = {bool: "true or false", int: "a whole number from 1 to 1,024"}
            complain(["options", name], f"must be {words.get(kind, kind.__name__)}")


def _check_requirements(spec: CaseSpec, complain: Complain) -> None:
    """One that could never be met would have its case skipped for ever."""
    for at, written in enumerate(spec.requires):
        with suppress(InvalidRequirement):
            if not Requirement(written).url:
                continue
        complain(["requires", at], "write a package or a module, such as `scipy` or `scipy>=1.15`")


def _check_budgets(spec: CaseSpec, catalog: Catalog, complain: Complain) -> None:
    """A budget holds on the targets that have its metric, and there must be one."""
    backends = [catalog[name].backend for name in spec.targets if name != PASSES and spec.budgets]
    for metric in spec.budgets:
        if not any(backend.measures(metric) for backend in backends):
            names = (*COSTS, "module_bytes", "dispatches", "registers", "spill_bytes")
            known = [name for name in names if any(each.measures(name) for each in backends)]
            complain(
                ["budgets", metric], f"no target of the case measures it; {suggest(metric, known)}"
            )
        elif isinstance(spec.expect, ExpectedError):
            complain(["budgets", metric], "a program that is refused has nothing to measure")


def _targets(spec: CaseSpec, catalog: Catalog, complain: Complain) -> tuple[str, ...]:
    frontend = frontend_of(spec.frontend)
    if "targets" in spec.model_fields_set and not spec.targets:
        if not spec.passes and not frontend.imports:
            complain(["targets"], "must not be empty, as the case has no `passes` to end after")
        return (PASSES,)
    usual = catalog.default_targets(frontend)
    able = tuple(name for name in usual if not unmet_need(spec, catalog[name]))
    if not (targets := spec.targets or able or usual):
        complain(["frontend"], f"no target accepts `{frontend.emits[0]}`; a config can define one")
    for at, name in enumerate(targets):
        target = catalog[name]
        keys: Keys = ["targets", at] if spec.targets else ["frontend"]
        has_passes = bool(spec.passes or target.passes)
        form = frontend.form_for(target.backend.accepts, has_passes)
        if name in targets[:at]:
            complain(keys, f"`{name}` is named twice")
        elif form is None:
            accepted = f"`{name}` accepts {' or '.join(target.backend.accepts)}"
            given = f"the front end gives {' or '.join(frontend.emits)}"
            complain(keys, f"{target.backend.accepts_in_words or accepted}, and {given}")
        elif need := unmet_need(spec, target):
            complain(keys, f"`{name}` cannot {need}")
        elif has_passes and form == frontend.native:
            complain(
                keys, f"`{name}` takes the program as it is written, so no pass can be applied"
            )
    return targets


def _filled(written: dict[str, Any], params: Watched, complain: Complain) -> dict[str, Any]:
    """Python is given Python's spelling of a value: `True`, where MLIR is given `true`."""
    filled: dict[str, Any] = {}
    for key, value in written.items():
        if key == "source" and isinstance(value, str) and _is_python(written.get("frontend")):
            filled[key] = fill_text(value, params, [key], complain, python=True)
        elif key == "reference":
            filled[key] = _filled_reference(value, params, [key], complain)
        elif key == "calls" and isinstance(value, list):
            filled[key] = [
                _filled_call(c, params, [key, at], complain) for at, c in enumerate(value)
            ]
        elif key in ("description", "link", "tags", "flags"):  # which need not change any job
            filled[key] = fill(value, Watched(params, params.budget), [key], complain)
        elif key != "matrix":
            filled[key] = value if key == "name" else fill(value, params, [key], complain)
    return filled


def _filled_call(call: Any, params: Watched, keys: Keys, complain: Complain) -> Any:
    if not isinstance(call, dict):
        return fill(call, params, keys, complain)
    return {
        key: (_filled_reference if key == "reference" else fill)(x, params, [*keys, key], complain)
        for key, x in call.items()
    }


def _filled_reference(value: Any, params: Watched, keys: Keys, complain: Complain) -> Any:
    if not isinstance(value, dict) or not isinstance(source := value.get("source"), str):
        return fill(value, params, keys, complain)
    return value | {"source": fill_text(source, params, [*keys, "source"], complain, python=True)}


def _is_python(frontend: object) -> bool:
    if isinstance(frontend, dict):
        return frontend.get("suffix") == ".py"
    return (
        isinstance(frontend, str)
        and frontend in FRONTENDS
        and frontend_of(frontend).suffix == ".py"
    )


def _program(spec: CaseSpec, params: Params, files: Attachments, complain: Complain) -> str | None:
    frontend = frontend_of(spec.frontend)
    suffix = frontend.suffix
    if (spec.source is None) == (spec.file is None):
        complain([], "needs exactly one of `source` and `file`")
    elif frontend.is_binary or (spec.file and _is_taken_whole(frontend, spec.file, files)):
        if spec.file is None or (spec.entry != "main" and frontend.runner):
            complain([], "this front end's model comes from a `file`, and has no `entry` to choose")
        else:
            files.add(spec.file, ["file"], f"program{suffix}")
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
    if isinstance(frontend, UnloadableFrontend):
        return True
    return not frontend.imports and frontend.emits[0] in MLIR_FORMS and files.is_bytecode(file)
