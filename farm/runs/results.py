"""A line of results.jsonl."""

import json
import re
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from farm.runs.sizes import bounds_for, is_within
from farm_runners.protocol.messages import as_fields
from farm_runners.protocol.metrics import Metrics
from farm_runners.protocol.outcomes import FAILURES, Difference, Stage, Status

Verdict = Literal["ok", "known", "none", "new", "changed", "fixed", "flaky"]


@dataclass(frozen=True, slots=True)
class GpuUse:
    """What is unknown is None, never 0."""

    uuid: str
    name: str | None
    peak_bytes: int | None
    scope: Literal["process", "device"] | None
    xids: tuple[int, ...] | None
    temperature: int | None = None
    throttled: tuple[str, ...] | None = None


@dataclass(frozen=True, slots=True)
class Timing:
    """A step that this job ran. One that several jobs share is on the first of them."""

    name: str
    stage: Stage
    started: float  # seconds since the epoch
    seconds: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Result:
    id: str
    suite: str
    case: str
    params: dict[str, Any]
    target: str
    status: Status
    stage: Stage | None
    verdict: Verdict = "none"
    signature: str | None = None
    message: str = ""
    signal: str | None = None
    difference: Difference | None = None
    weak: tuple[str, ...] = ()
    seconds: float = 0
    attempts: int = 1
    device: str | None = None
    device_kind: str | None = None  # that its target needs, whether or not it ran
    gpu: GpuUse | None = None
    dir: str | None = None
    reason: str | None = None  # of the known entry that decided the verdict
    arch: str | None = None  # what a GPU's job was compiled for
    cached: tuple[str, ...] = ()
    uncached: dict[str, str] = field(default_factory=dict)  # imports and references, with why
    stale: tuple[str, ...] = ()  # steps whose entries in the cache an audit found to differ
    metrics: Metrics = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    file: str | None = None
    line: int | None = None
    content: str | None = None
    untested: bool = False  # it did more in the baseline, and this host has its device
    tools: tuple[str, ...] = ()  # of those that the run's toolchain names, the ones that it ran
    rerun: str | None = None  # on a job that needs attention
    steps: tuple[Timing, ...] = ()

    @property
    def failed(self) -> bool:
        return self.status in FAILURES

    @property
    def ran_on_accelerator(self) -> bool:
        """`device` is stored as `KIND: NAME`, and a software device's name always says that."""
        kind, _, name = (self.device or "cpu").partition(":")
        return kind != "cpu" and "software" not in name

    @property
    def fault(self) -> tuple[Status, Stage | None, str | None]:
        """Equal for jobs that failed in the same way."""
        # The first release led a signature with any Xid that the card had reported.
        return self.status, self.stage, self.signature and re.sub(r"^Xid \d+: ", "", self.signature)

    def fails_as(self, earlier: Self) -> bool:
        """Whether this is the same fault as the earlier one, and not much larger."""
        if self.fault != earlier.fault or not self.difference or not earlier.difference:
            return self.fault == earlier.fault
        return is_within(self.difference, bounds_for(earlier.difference))

    @property
    def key(self) -> str:
        """Of its case, which the jobs of other targets share."""
        return self.id.removesuffix(f"@{self.target}")

    @property
    def label(self) -> str:
        """The one word that reports show."""
        words = {"known": "XFAIL", "fixed": "XPASS", "flaky": "FLAKY", "changed": "CHANGED"}
        return words.get(self.verdict, self.status.upper())

    def blocks(self, allow_flaky: bool = False) -> bool:
        return self.verdict in ("new", "changed", "fixed", *(() if allow_flaky else ("flaky",)))

    def is_red(self, allow_flaky: bool = False) -> bool:
        return self.blocks(allow_flaky) or self.status == "broken"

    @property
    def needs_attention(self) -> bool:
        return self.is_red()

    def to_line(self) -> str:
        return json.dumps(self, default=as_fields) + "\n"

    @classmethod
    def from_line(cls, line: str | bytes) -> Self:
        data = {k: v for k, v in json.loads(line).items() if k in cls.__dataclass_fields__}
        if gpu := data.get("gpu"):
            lists = {key: tuple(value) for key, value in gpu.items() if isinstance(value, list)}
            data["gpu"] = GpuUse(**gpu | lists)
        if difference := data.get("difference"):
            data["difference"] = Difference.from_json(difference)
        data |= {key: tuple(value) for key, value in data.items() if isinstance(value, list)}
        data["steps"] = tuple(Timing(**step) for step in data.get("steps", ()))
        return cls(**data)

    @classmethod
    def missing(cls, id: str) -> Self:
        """For a job that was planned and has no line."""
        key, _, target = id.rpartition("@")
        suite, _, case = key.partition("::")
        return cls(
            id=id,
            suite=suite,
            case=case.partition("[")[0],
            params={},
            target=target,
            status="broken",
            stage=None,
            signature="no result",
            message="the job was planned, but the run has no result for it",
            attempts=0,
        )
