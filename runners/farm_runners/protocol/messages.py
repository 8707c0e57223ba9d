"""What crosses the process boundary, each as one line of JSON."""

import json
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from farm_runners.protocol.outcomes import Outcome


@dataclass(frozen=True)
class CallRequest:
    """Asks a process to call a function."""

    cwd: str
    env: dict[str, str]
    function: str
    args: dict[str, Any]
    poisons: bool = False  # what the function allocates
    declares: list[str] | None = None  # its own files, if all else that it reads is to be recorded
    is_trusted: bool = False  # its case is `deterministic`: record only modules and variables
    stays: bool = False  # the process then waits for another request


@dataclass(frozen=True)
class ExecRequest:
    """Asks a process to become another program."""

    cwd: str
    env: dict[str, str]
    argv: list[str]
    serves: bool = False  # the program is given the channel, and takes further requests on it


Request = CallRequest | ExecRequest


@dataclass(frozen=True)
class Raised:
    """An exception that nothing caught."""

    text: str
    classes: list[str]  # its own, and those that it derives from
    origin: Literal["farm", "numpy under farm", "elsewhere"]


@dataclass(frozen=True)
class Reads:
    """What a step was seen to depend on, outside the files that it declares."""

    unknown: str = ""  # why that cannot be known, if it cannot
    variables: list[str] = field(default_factory=list)
    modules: dict[str, str] = field(default_factory=dict)  # each loaded file's top-level module
    absent_modules: list[str] = field(default_factory=list)  # those that it looked for in vain


@dataclass(frozen=True)
class Reply:
    """A process's answer to a request."""

    outcome: Outcome | None = None
    raised: Raised | None = None
    slow_imports: tuple[str, ...] = ()  # which the template can spare later steps
    reads: Reads | None = None


@dataclass(frozen=True, slots=True)
class Ending:
    """What was seen of a step's process, before anyone is blamed."""

    reply: Reply | None = None
    returncode: int | None = None
    limit: Literal["timeout", "oom"] | None = None
    limit_text: str = ""
    seconds: float = 0  # for which it ran
    peak_bytes: int = 0  # resident, if it has ended


def encode(message: Request | Reply) -> bytes:
    return json.dumps(message, default=as_fields).encode() + b"\n"


def as_fields(record: Any) -> dict[str, Any]:
    """Return a dataclass's fields for `json.dumps`, without the deep copy of `asdict`."""
    return {each.name: getattr(record, each.name) for each in fields(record)}


def decode_request(line: bytes) -> Request:
    data = json.loads(line)
    return ExecRequest(**data) if "argv" in data else CallRequest(**data)


def decode_reply(line: bytes | bytearray) -> Reply | None:
    """Parse a reply. None means that the process died before it answered, or garbled it."""
    try:
        data = json.loads(line)
        return Reply(
            Outcome.from_json(data["outcome"]) if data["outcome"] else None,
            Raised(**data["raised"]) if data["raised"] else None,
            tuple(data["slow_imports"]),
            Reads(**data["reads"]) if data["reads"] else None,
        )
    except (ValueError, TypeError, KeyError):
        return None
