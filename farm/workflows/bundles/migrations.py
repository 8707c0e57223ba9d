"""Brings the manifest of an earlier release's bundle up to today's format.

A bundle's steps have been performed already. They are kept so that a failure's `repro.sh` can
perform them again, and so each must name a function that today's runners have.
"""

import ast
import re
from pathlib import Path
from typing import Any

from farm.runs.migrations import case_of_format_1
from farm_runners.protocol.actions import INPUT_TYPES, INPUTS

Data = dict[str, Any]

_IMPORTS = [f".frontends.{name}:lower" for name in ("torch", "jax", "onnx")]
_NPY_PREAMBLE = 10  # bytes of a .npy file before its header


def upgraded(manifest: Data) -> Data:
    for entry in manifest["entries"]:
        if manifest["format"] < 2:
            entry["built"] = _with_actions(entry.pop("trails"))
        if manifest["format"] < 3:
            entry["case"] = case_of_format_1(entry["case"])
            for results in entry["built"].values():
                for result in results:
                    _upgrade_import(result["step"]["action"])
    return manifest


def add_input_types(folder: Path) -> None:
    """Write the list of input types, which format 1 lacked, from the input files' headers."""
    inputs = sorted((folder / INPUTS).glob("*.npy"), key=lambda file: int(file.stem))
    (folder / INPUT_TYPES).write_text("".join(f"{_mlir_type(file)}\n" for file in inputs))


def _mlir_type(npy: Path) -> str:
    """Return the MLIR tensor type of a .npy file."""
    # The supervisor has no NumPy. The header is a Python literal on the file's first line.
    with npy.open("rb") as file:
        file.seek(_NPY_PREAMBLE)
        header = ast.literal_eval(file.readline().decode())
    letter = header["descr"][1]
    bits = 8 * int(header["descr"][2:])
    elements = {"b": "i1", "i": f"i{bits}", "u": f"ui{bits}", "f": f"f{bits}", "V": "bf16"}
    element = f"complex<f{bits // 2}>" if letter == "c" else elements[letter]
    return f"tensor<{'x'.join([*map(str, header['shape']), element])}>"


def _with_actions(built: dict[str, list[Data]]) -> dict[str, list[Data]]:
    """Give each step a call or a command as its action. Format 1 had one kind of step for both."""
    return {
        target: [result | {"step": _step_with_action(result["step"])} for result in results]
        for target, results in built.items()
    }


def _step_with_action(old: Data) -> Data:
    argv = old.get("argv", [])
    args = old.get("args", {})
    output = old.get("output")
    action = {"tool": old["tool"], "packages": old.get("packages", [])}
    if old.get("call"):
        action |= {"function": old["call"], "args": args}
        reads = [args.get("ir")]
        writes = [output]
    else:
        action["argv"] = argv
        reads = argv[:1]
        writes = argv[-1:] if output else []
    archs = re.findall(r"-iree-(?:cuda-target=(\S+)|llvmcpu-target-cpu=(host))", " ".join(argv))
    unchanged = old.keys() & {"name", "stage", "env", "device", "under_test"}
    step: Data = {key: old[key] for key in unchanged}
    step |= {
        "action": action,
        "reads": list(filter(None, reads)),
        "writes": list(filter(None, writes)),
        "arch": "".join(archs[-1]) if archs else "",
    }
    if old.get("refusal"):
        step["refusal"] = {"pattern": old["refusal"], "is_due": old["stage"] == "compile"}
    return step


def _upgrade_import(action: Data) -> None:
    """Rewrite the arguments of an import as a list of calls.

    Before format 3, one call and several calls were passed in different ways.
    """
    if action.get("function") not in _IMPORTS:
        return
    args = action["args"]
    dynamic = args.pop("dynamic", [])
    entries = args.pop("calls", [])
    functions = args.pop("functions", [])
    args["keeps_state"] = bool(entries)
    calls = [
        {"entry": entry, "number": number, "dynamic": dynamic[number], "imported_as": function}
        for number, (entry, function) in enumerate(zip(entries, functions, strict=True))
    ]
    if not calls:
        calls = [{"entry": args["entry"], "dynamic": dynamic}]
    args["calls"] = calls
