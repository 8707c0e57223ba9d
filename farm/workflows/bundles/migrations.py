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
    """Format 1 had no list of the inputs' types, so it is made from the headers of their files."""
    inputs = sorted((folder / INPUTS).glob("*.npy"), key=lambda file: int(file.stem))
    (folder / INPUT_TYPES).write_text("".join(f"{_mlir_type(file)}\n" for file in inputs))


def _mlir_type(npy: Path) -> str:
    """The supervisor has no NumPy. A header is a Python literal, on the file's first line."""
    with npy.open("rb") as file:
        file.seek(_NPY_PREAMBLE)
        header = ast.literal_eval(file.readline().decode())
    letter, size = header["descr"][1], int(header["descr"][2:])
    bits = 8 * size
    elements = {"b": "i1", "i": f"i{bits}", "u": f"ui{bits}", "f": f"f{bits}", "V": "bf16"}
    element = f"complex<f{bits // 2}>" if letter == "c" else elements[letter]
    return f"tensor<{'x'.join([*map(str, header['shape']), element])}>"


def _with_actions(built: dict[str, list[Data]]) -> dict[str, list[Data]]:
    """In format 1, one kind of step served for both calls and commands."""
    return {
        target: [result | {"step": _step_with_action(result["step"])} for result in results]
        for target, results in built.items()
    }


def _step_with_action(old: Data) -> Data:
    argv, args, output = old.get("argv", []), old.get("args", {}), old.get("output")
    action = {"tool": old["tool"], "packages": old.get("packages", [])}
    if old.get("call"):
        action |= {"function": old["call"], "args": args}
        reads, writes = [args.get("ir")], [output]
    else:
        action["argv"] = argv
        reads, writes = argv[:1], argv[-1:] if output else []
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
    """Before format 3, torch's import was told of one call in one way and of several in another."""
    if action.get("function") != ".frontends.torch:lower":
        return
    args = action["args"]
    dynamic, entries, functions = (args.pop(key, []) for key in ("dynamic", "calls", "functions"))
    args["keeps_state"] = bool(entries)
    args["calls"] = [
        {"entry": entry, "number": number, "dynamic": dynamic[number], "imported_as": function}
        for number, (entry, function) in enumerate(zip(entries, functions, strict=True))
    ] or [{"entry": args["entry"], "dynamic": dynamic}]
