"""Reads a failure's folder back as a case that needs nothing else."""

import json
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from farm.config import Config
from farm.runs import migrations
from farm.runs.folder import FAILURE_FORMAT
from farm.runs.results import Result
from farm.suite.case import Case
from farm.suite.catalog import reference_of
from farm.suite.spelling import from_stored
from farm.suite.tensors import Tensor
from farm.support.exits import Mistake
from farm.support.files import shown
from farm.targets import Reference
from farm_runners.protocol import weights
from farm_runners.protocol.actions import INPUTS, SOURCE


def read_failure(folder: Path) -> tuple[Case, Result, Config]:
    try:
        record = migrations.failure_record(json.loads((folder / "failure.json").read_bytes()))
        if record["format"] > FAILURE_FORMAT:
            raise Mistake(f"{shown(folder)} was written by a later farm than this one")
        case = from_stored(record["case"])
        result = Result.from_line(json.dumps(record["result"]))
        config = Config.model_validate(record["config"])
        if case.source is None and Path(case.program).name not in case.attachments:
            case = replace(case, source=text_at(folder / case.program))
    except (OSError, ValueError, KeyError, TypeError):
        raise Mistake(
            f"{shown(folder)} is not a failure's folder: it has no whole failure.json"
        ) from None
    if not result.failed:
        raise Mistake(f"{result.id} is {result.status}, which is no fault of a compiler's")
    if result.lost_precision:
        raise Mistake(
            f"{result.id} lost precision against its baseline, which says nothing of a smaller"
            " program\nIts repro.sh has the baseline's errors, and `git bisect run` takes it."
        )
    return case, result, config.overridden(retries=0)


def text_at(path: Path) -> str:
    """Read a program's text, or its version without weights if the folder has only that."""
    if not path.exists():
        path = Path(f"{path}{weights.LEAN}")
    return path.read_text()


def with_weights(case: Case, folder: Path) -> Case:
    """Return the case with the weights that `folder` stores put back into its source."""
    lean = (case.source or "").encode()
    if not weights.bytes_in(lean):
        return case
    return replace(case, source=b"".join(weights.with_weights(lean, folder)).decode())


def standalone(case: Case, folder: Path) -> Case:
    """Return the case with its files from the folder, and the exact inputs that it failed on."""
    files = {name: folder / SOURCE / name for name in case.attachments}
    calls = []
    for call, invocation in zip(case.calls, case.invocations, strict=True):
        if isinstance(call.inputs, tuple):
            stored = saved(folder, invocation.folder(INPUTS), files)
            drawn = (_as_drawn(tensor, stored, at) for at, tensor in enumerate(call.inputs))
            call = replace(call, inputs=tuple(drawn))
        calls.append(call)
    return replace(case, calls=tuple(calls), attachments=files, known=())


def saved(folder: Path, part: str, files: dict[str, Path]) -> tuple[Tensor, ...]:
    """Return the tensors saved in the subfolder `part`, and add their files to `files`."""
    count = len(list((folder / part).glob("*.npy")))
    names = {f"saved/{part}/{at}.npy": folder / part / f"{at}.npy" for at in range(count)}
    files |= names
    return tuple(Tensor(file=f"{SOURCE}/{name}") for name in names)


def expecting(outputs: Iterable[Tensor]) -> Reference:
    """Return a reference whose expected outputs are these tensors."""
    described = [tensor.model_dump(mode="json", exclude_defaults=True) for tensor in outputs]
    return reference_of("outputs", described)


def _as_drawn(tensor: Tensor, stored: tuple[Tensor, ...], at: int) -> Tensor:
    """Return the saved values of a random input, or any other input unchanged."""
    if not tensor.is_random:
        return tensor
    kept = ("shape", "dtype", "dynamic", "layout", "strides")
    return stored[at].model_copy(update={key: getattr(tensor, key) for key in kept})
