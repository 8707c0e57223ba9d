"""From one written case and one set of parameters to a Case."""

import json
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from farm.suite.attachments import Attachments
from farm.suite.case import Case
from farm.suite.matrix import Complain, Params, fill, fill_text
from farm.suite.schema import CaseSpec, Reference
from farm.support.documents import explain
from farm_runners.protocol.registry import FRONTENDS, TARGETS, XLA


def resolve(
    written: dict[str, Any], params: Params, path: Path, line: int, complain: Complain
) -> Case | None:
    try:
        spec = CaseSpec.model_validate(_filled(written, params, complain))
    except ValidationError as error:
        for keys, problem in explain(error, CaseSpec):
            complain(keys, problem)
        return None
    frontend = FRONTENDS[spec.frontend]
    attachments = Attachments(path.parent, complain)
    for at, name in enumerate(spec.files):
        attachments.add(name, ["files", at])
    resolved = {
        "source": _program(spec, params, attachments, complain),
        "file": None,
        "inputs": attachments.add_tensors(spec.inputs, ["inputs"]),
        "reference": _reference(spec, params, attachments, complain),
        "targets": spec.targets or frontend.targets,
        "passes": tuple(
            step.model_copy(update={"args": attachments.add_named_by(step.args)})
            for step in spec.passes
        ),
        "flags": spec.flags.model_copy(update={"iree": attachments.add_named_by(spec.flags.iree)}),
    }
    for at, target in enumerate(spec.targets):
        if target in spec.targets[:at]:
            complain(["targets", at], f"`{target}` is named twice")
        reaches_xla = target in frontend.targets or target in frontend.forms or spec.passes
        if TARGETS[target].backend is XLA and not reaches_xla:
            complain(["targets", at], f"XLA reads StableHLO, which `{spec.frontend}` does not give")
    return Case.model_construct(
        set(),
        **vars(spec) | resolved,
        suite=path.stem,
        params=json.loads(json.dumps(params), parse_constant=str),  # JSON has no NaN
        path=path,
        line=line,
        attachments=attachments.found,
    )


def _filled(written: dict[str, Any], params: Params, complain: Complain) -> dict[str, Any]:
    """Python is given Python's spelling of a value: `True`, where MLIR is given `true`."""
    filled = {}
    for key, value in written.items():
        source = value.get("source") if key == "reference" and isinstance(value, dict) else None
        frontend = key == "source" and FRONTENDS.get(str(written.get("frontend")))
        if frontend and frontend.suffix == ".py" and isinstance(value, str):
            filled[key] = fill_text(value, params, [key], complain, python=True)
        elif isinstance(source, str):
            text = fill_text(source, params, [key, "source"], complain, python=True)
            filled[key] = value | {"source": text}
        elif key != "matrix":
            filled[key] = value if key == "name" else fill(value, params, [key], complain)
    return filled


def _program(spec: CaseSpec, params: Params, files: Attachments, complain: Complain) -> str | None:
    suffix = FRONTENDS[spec.frontend].suffix
    if (spec.source is None) == (spec.file is None):
        complain([], "needs exactly one of `source` and `file`")
    elif suffix == ".onnx":
        if spec.file is None or spec.entry != "main":
            complain([], "an ONNX model comes from a `file`, and has no `entry` to choose")
        else:
            files.add(spec.file, ["file"], "program.onnx")
    else:
        text = spec.source or ""
        if spec.file is not None:
            text = files.read(spec.file, ["file"])
            text = fill_text(text, params, ["file"], complain, python=suffix == ".py")
        if suffix == ".py":
            files.add_imports(text, spec.file)
        return text
    return None


def _reference(
    spec: CaseSpec, params: Params, files: Attachments, complain: Complain
) -> Reference | str | None:
    frontend = FRONTENDS[spec.frontend]
    reference = spec.reference or frontend.reference
    if reference is None and spec.expect == "pass":
        complain([], f"`{spec.frontend}` has no reference of its own: give the case a `reference`")
    if reference == "eager" and not frontend.runner:
        complain(["reference"], f"`{spec.frontend}` has no eager mode")
    if reference == "interpreter" and spec.frontend == "onnx":
        complain(["reference"], "the interpreter reads StableHLO, which `onnx` does not give")
    if not isinstance(reference, Reference):
        return reference
    if reference.outputs:
        outputs = files.add_tensors(reference.outputs, ["reference", "outputs"])
        return reference.model_copy(update={"outputs": outputs})
    text, keys = reference.source or "", ["reference", "file"]
    if reference.file is not None:
        text = fill_text(files.read(reference.file, keys), params, keys, complain, python=True)
    files.add_imports(text, reference.file)
    return Reference(source=text)
