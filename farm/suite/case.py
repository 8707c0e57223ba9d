"""A case with one set of parameters: all that its jobs need, and nothing left to look up."""

import os
from functools import cache
from pathlib import Path
from typing import Any, Self

from farm.suite.matrix import spell
from farm.suite.schema import CaseSpec, Known, Reference
from farm.support.files import digest, file_digest
from farm_runners.protocol.registry import FRONTENDS, PASS_TOOLS, TARGETS

SOURCE = "source"  # in a case's working folder, where what the suite wrote is laid

_CONTENT = {
    *("frontend", "source", "entry", "inputs", "passes", "flags", "env", "reference"),
    *("tolerance", "expect"),
}


class Case(CaseSpec):
    """`source` holds the program even if it came from a file, and so does the reference's."""

    suite: str
    params: dict[str, Any]
    path: Path
    line: int
    attachments: dict[str, Path]  # by their names under SOURCE
    known: tuple[Known, ...] = ()
    content: str = ""  # a digest of what decides the outcome, once `sealed`

    @property
    def key(self) -> str:
        params = ",".join(f"{name}={spell(value)}" for name, value in sorted(self.params.items()))
        return f"{self.suite}::{self.name}" + (f"[{params}]" if params else "")

    def job_id(self, target: str) -> str:
        return f"{self.key}@{target}"

    @property
    def job_ids(self) -> list[str]:
        return [self.job_id(target) for target in self.targets]

    @property
    def program(self) -> str:
        return f"{SOURCE}/program{FRONTENDS[self.frontend].suffix}"

    @property
    def tools(self) -> frozenset[str]:
        """The executables that building it may run."""
        compilers = {TARGETS[target].backend.executable for target in self.targets} - {""}
        assemblers = {"ptxas"} if {"iree-cuda", "iree-cuda-sim"} & set(self.targets) else set()
        passes = {step.tool for step in self.passes} - PASS_TOOLS.keys()
        return frozenset(compilers | assemblers | passes)

    def on(self, *targets: str) -> Self:
        return self if targets == self.targets else self.model_copy(update={"targets": targets})

    def sealed(self) -> Self:
        """With its digest, which reads every attachment: too slow for `farm list`."""
        written = self.model_dump(mode="json", include=_CONTENT, exclude_defaults=True)
        files = {n: _digest(p, p.stat().st_mtime_ns) for n, p in self.attachments.items()}
        return self.model_copy(update={"content": digest([written, files])[:16]})

    def lay_out(self, folder: Path) -> None:
        (folder / SOURCE).mkdir(parents=True)
        texts = {self.program: self.source}
        if isinstance(self.reference, Reference):
            texts[f"{SOURCE}/reference.py"] = self.reference.source
        for name, text in texts.items():
            if text is not None:
                (folder / name).write_bytes(text.encode(errors="replace"))
        for name, origin in self.attachments.items():
            if not os.path.lexists(link := folder / SOURCE / name):
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(origin)


@cache
def _digest(path: Path, modified: int) -> str:
    return file_digest(path)
