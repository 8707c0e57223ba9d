"""A line of results.jsonl."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from farm.runs import migrations
from farm.runs.sizes import bounds_for, is_within
from farm_runners.protocol.closeness import BoundKind, MeanError
from farm_runners.protocol.messages import as_fields
from farm_runners.protocol.metrics import Metrics
from farm_runners.protocol.mismatches import WrongOutput
from farm_runners.protocol.outcomes import FAILURES, Difference, Stage, Status
from farm_runners.protocol.signatures import as_once_written

Verdict = Literal["ok", "known", "none", "new", "changed", "fixed", "flaky"]
FaultKey = tuple[str, str | None, str | None]  # a status, a stage and a signature


def is_same_fault(earlier: FaultKey, later: FaultKey) -> bool:
    """Whether two faults are one. The earlier may have a signature of a less exact kind."""
    status, stage, signature = later
    forms = (signature, *as_once_written(signature or ""))
    return any(earlier == (status, stage, form) for form in forms)


@dataclass(frozen=True, slots=True)
class GpuUse:
    """What was measured of the GPU that a job used. An unknown value is None, never 0."""

    uuid: str
    name: str | None
    peak_bytes: int | None
    scope: Literal["process", "device"] | None
    xids: tuple[int, ...] | None
    temperature: int | None = None
    throttled: tuple[str, ...] | None = None


@dataclass(frozen=True, slots=True)
class Timing:
    """The time of a step that a job ran. A step that jobs share is recorded on the first."""

    name: str
    stage: Stage
    started: float  # seconds since the epoch
    seconds: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Result:
    """The outcome of one job."""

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
    wrong_outputs: tuple[WrongOutput, ...] = ()
    weak: tuple[str, ...] = ()
    reference: str | None = None  # the kinds of reference that gave its expected outputs
    # For a job whose outputs were compared. `Closeness` says what each is.
    margin: float | None = None
    unjudged: int = 0
    bound: BoundKind | None = None
    bound_width: float | None = None
    why_underived: str | None = None
    fallbacks: tuple[str, ...] = ()
    errors: dict[str, MeanError] = field(default_factory=dict)
    seconds: float = 0
    attempts: int = 1
    device: str | None = None
    device_kind: str = "cpu"  # that its target needs, whether or not it ran
    on_software_device: bool = False
    why_unrun: str | None = None  # for a job that is `compiled` or `skipped`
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
        return bool(self.device) and self.device_kind != "cpu" and not self.on_software_device

    @property
    def first_wrong_call(self) -> int:
        return min((wrong.call or 0 for wrong in self.wrong_outputs), default=0)

    @property
    def locatable_outputs(self) -> list[int]:
        """The wrong outputs that `farm locate` can follow back: those of the first wrong call."""
        return [
            wrong.index
            for wrong in self.wrong_outputs
            if (wrong.call or 0) == self.first_wrong_call
            and wrong.kind not in ("count", "precision")
            and not wrong.is_check
        ]

    @property
    def lost_precision(self) -> bool:
        """Whether it fails for an error that has grown, which only a baseline can show."""
        return any(wrong.kind == "precision" for wrong in self.wrong_outputs)

    @property
    def fault(self) -> FaultKey:
        """The status, stage and signature, which are equal for jobs that failed the same way."""
        return self.status, self.stage, self.signature

    def fails_as(self, earlier: Self) -> bool:
        """Whether this is the same fault as the earlier one, and not much larger."""
        if not is_same_fault(earlier.fault, self.fault):
            return False
        if not self.difference or not earlier.difference:
            return True
        return is_within(self.difference, bounds_for(earlier.difference))

    @property
    def key(self) -> str:
        """The key of the job's case: its id without the target."""
        return self.id.removesuffix(f"@{self.target}")

    @property
    def label(self) -> str:
        """The one word that reports show."""
        words = {"known": "XFAIL", "fixed": "XPASS", "flaky": "FLAKY", "changed": "CHANGED"}
        return words.get(self.verdict, self.status.upper())

    def blocks(self, allow_flaky: bool = False) -> bool:
        """Whether this result's verdict fails the run."""
        if self.verdict == "flaky":
            return not allow_flaky
        return self.verdict in ("new", "changed", "fixed")

    def is_red(self, allow_flaky: bool = False) -> bool:
        return self.blocks(allow_flaky) or self.status == "broken"

    @property
    def needs_attention(self) -> bool:
        return self.is_red()

    def to_line(self) -> str:
        return json.dumps(self, default=as_fields) + "\n"

    @classmethod
    def from_line(cls, line: str | bytes) -> Self:
        stored = migrations.result_line(json.loads(line))
        data = {k: v for k, v in stored.items() if k in cls.__dataclass_fields__}
        if gpu := data.get("gpu"):
            lists = {key: tuple(value) for key, value in gpu.items() if isinstance(value, list)}
            data["gpu"] = GpuUse(**gpu | lists)
        if difference := data.get("difference"):
            data["difference"] = Difference.from_json(difference)
        data |= {key: tuple(value) for key, value in data.items() if isinstance(value, list)}
        data["wrong_outputs"] = tuple(map(WrongOutput.from_json, data.get("wrong_outputs", ())))
        data["steps"] = tuple(Timing(**step) for step in data.get("steps", ()))
        data["errors"] = {name: MeanError(**each) for name, each in data.get("errors", {}).items()}
        return cls(**data)

    @classmethod
    def missing(cls, id: str) -> Self:
        """Return the broken result that stands for a planned job with no line in results.jsonl."""
        key, _, target = id.rpartition("@")
        suite, _, case = key.partition("::")
        return cls(
            id=id,
            device_kind=migrations.device_kind_by_name(target),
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
