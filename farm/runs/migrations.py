"""Brings what earlier releases stored in a run's folder up to today's shape, as it is read.

The files themselves are never rewritten. Bundles have `farm/workflows/bundles/migrations.py`.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from farm.suite.case import Case
from farm.suite.known import KnownList, is_match
from farm.support.documents import Document

Data = dict[str, Any]

_DEVICE_KINDS = ("cuda", "hip", "vulkan")
_WRONG_OUTPUT = re.compile(r"(?:call (\d+), )?(?:(output|check) (\d+): )?wrong (\w+)")


def result_line(line: Data) -> Data:
    """Add the fields that a line of results.jsonl did not have when it was written."""
    if "device_kind" not in line:
        line["device_kind"] = device_kind_by_name(line["target"])
        # The first release also prefixed a signature with any Xid that the card had reported.
        if line.get("signature"):
            line["signature"] = re.sub(r"^Xid \d+: ", "", line["signature"])
    if "on_software_device" not in line:
        line["on_software_device"] = "software" in (line.get("device") or "").partition(":")[2]
    if "why_unrun" not in line and line["status"] in ("compiled", "skipped"):
        line["why_unrun"] = line.get("message", "").partition("; ")[0]
    if "wrong_outputs" not in line and (line["status"], line["stage"]) == ("mismatch", "compare"):
        line["wrong_outputs"] = _wrong_outputs_in(line.get("signature") or "")
    return line


def device_kind_by_name(target: str) -> str:
    """Infer the kind of device from a target's name, for a job that has none stored.

    A built-in target's name ends in its kind.
    """
    ending = target.rpartition("-")[2]
    return ending if ending in _DEVICE_KINDS else "cpu"


def failure_record(record: Data) -> Data:
    """Upgrade the content of a failure.json."""
    if "format" not in record:
        return record | {"format": 1, "case": case_of_format_1(record["case"])}
    return record


def case_of_format_1(case: Data) -> Data:
    """Upgrade a case that was stored in format 1.

    That format stored a tolerance for all outputs as a list of one, unless a flag said otherwise.
    """
    parts = [(case, case.pop("lists_tolerances", False))]
    listing = case.pop("calls_list_tolerances", [])
    parts += [(call, at in listing) for at, call in enumerate(case.get("calls", []))]
    for part, is_listed in parts:
        if len(part.get("tolerance", [])) == 1 and not is_listed:
            (part["tolerance"],) = part["tolerance"]
    return case


def cases_as_first_digested(cases: Sequence[Case]) -> list[Case]:
    """Return the cases in the form from which the first release made its digests.

    That release gave a case every known entry for its name, whatever their parameters.
    """
    paths = {case.path for case in cases if case.path.is_file()}
    entries = {path: KnownList(Document(path)).entries.values() for path in paths}
    as_digested = []
    for case in cases:
        known = [entry for entry in entries.get(case.path, ()) if is_match(case.name, entry.case)]
        as_digested.append(replace(case, known=tuple(known)))
    return as_digested


def _wrong_outputs_in(signature: str) -> list[Data]:
    """Parse the wrong outputs from a signature, the only place where earlier releases had them."""
    return [
        {
            "kind": kind if noun else "count",
            "index": int(index or 0),
            "call": int(call) if call else None,
            "is_check": noun == "check",
        }
        for call, noun, index, kind in _WRONG_OUTPUT.findall(signature)
    ]
