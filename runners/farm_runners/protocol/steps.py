"""A step as the first release spelled it, in its scripts and in bundles of format 1."""

import re
from dataclasses import dataclass, field
from typing import Any

from farm_runners.protocol import actions
from farm_runners.protocol.actions import EXPECTED, INPUTS  # noqa: F401
from farm_runners.protocol.messages import Ending  # noqa: F401
from farm_runners.protocol.outcomes import (  # noqa: F401
    FAILURES,
    FAULT_LASTS,
    STAGES,
    Broken,
    Failure,
    Mismatch,
    Outcome,
    Stage,
    Status,
    Stop,
)


@dataclass(frozen=True, slots=True)
class Step:
    name: str
    stage: Stage
    tool: str
    call: str = ""
    args: dict[str, Any] = field(default_factory=dict)
    argv: tuple[str, ...] = ()
    output: str = ""
    source: str = ""
    env: dict[str, str] = field(default_factory=dict)
    packages: tuple[str, ...] = ()
    template: str = "plain"
    preload: str = ""
    device: str = ""
    under_test: bool = True
    refusal: str | None = None

    @property
    def culprit(self) -> str:
        return self.tool.rpartition("/")[2]

    def upgraded(self) -> actions.Step:
        action: actions.Call | actions.Command
        if self.call:
            template = () if self.template == "plain" else (self.call.partition(":")[0],)
            action = actions.Call(self.tool, self.call, self.args, template, packages=self.packages)
            reads, writes = [self.args.get("ir")], [self.output]
        else:
            action = actions.Command(self.tool, self.argv, packages=self.packages)
            reads, writes = [*self.argv[:1]], [*self.argv[-1:]] if self.output else []
        archs = re.findall(
            r"-iree-(?:cuda-target=(\S+)|llvmcpu-target-cpu=(host))", " ".join(self.argv)
        )
        return actions.Step(
            self.name,
            self.stage,
            action,
            reads=tuple(filter(None, reads)),
            writes=tuple(filter(None, writes)),
            env=self.env,
            device=self.device,
            arch="".join(archs[-1]) if archs else "",
            under_test=self.under_test,
            refusal=actions.Refusal(self.refusal, self.stage == "compile")
            if self.refusal
            else None,
        )
