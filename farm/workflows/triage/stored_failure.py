"""Reads a failure's folder back as a case that needs nothing else."""

import json
from pathlib import Path

from farm.config import Config
from farm.runs.results import Result
from farm.suite.case import Case
from farm.suite.schema import Inputs, Reference
from farm.suite.tensors import Tensor
from farm.support.exits import Mistake
from farm.support.files import shown
from farm_runners.protocol import weights
from farm_runners.protocol.actions import EXPECTED, INPUTS, SOURCE, of_call


def read_failure(folder: Path) -> tuple[Case, Result, Config]:
    try:
        record = json.loads((folder / "failure.json").read_bytes())
        case = Case.model_validate(record["case"])
        result = Result.from_line(json.dumps(record["result"]))
        config = Config.model_validate(record["config"])
        if case.source is None and Path(case.program).name not in case.attachments:
            case = case.model_copy(update={"source": text_at(folder / case.program)})
    except (OSError, ValueError, KeyError, TypeError):
        raise Mistake(
            f"{shown(folder)} is not a failure's folder: it has no whole failure.json"
        ) from None
    if not result.failed:
        raise Mistake(f"{result.id} is {result.status}, which is no fault of a compiler's")
    return case, result, config.overridden(retries=0)


def text_at(path: Path) -> str:
    """Lean, if that is how the folder has it."""
    return (path if path.exists() else Path(f"{path}{weights.LEAN}")).read_text()


def with_weights(case: Case, folder: Path) -> Case:
    lean = (case.source or "").encode()
    if not weights.bytes_in(lean):
        return case
    return case.model_copy(update={"source": b"".join(weights.with_weights(lean, folder)).decode()})


def standalone(case: Case, folder: Path) -> Case:
    """With its files from the folder, and the very inputs that it failed on."""
    files = {name: folder / SOURCE / name for name in case.attachments}

    def as_drawn(inputs: Inputs, call: int | None) -> Inputs:
        if not isinstance(inputs, tuple):
            return inputs
        stored = saved(folder, of_call(INPUTS, call), files)
        return tuple(
            stored[at].model_copy(update=x.model_dump(include={"shape", "dtype", "dynamic"}))
            if x.is_random
            else x
            for at, x in enumerate(inputs)
        )

    calls = [
        c.model_copy(update={"inputs": as_drawn(c.inputs, n)}) for n, c in enumerate(case.calls)
    ]
    changes = {"inputs": as_drawn(case.inputs, None), "calls": tuple(calls), "attachments": files}
    return case.model_copy(update=changes | {"known": ()})


def saved(folder: Path, part: str, files: dict[str, Path]) -> tuple[Tensor, ...]:
    """The tensors in a part of the folder. They are added to `files`."""
    count = len(list((folder / part).glob("*.npy")))
    names = {f"saved/{part}/{at}.npy": folder / part / f"{at}.npy" for at in range(count)}
    files |= names
    return tuple(Tensor(file=f"{SOURCE}/{name}") for name in names)


def expected_outputs(folder: Path, files: dict[str, Path], call: int | None = None) -> Reference:
    return Reference(outputs=saved(folder, of_call(EXPECTED, call), files))
