"""A case with one set of parameters: all that its jobs need, and nothing left to look up."""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from pydantic import Field

from farm.suite.catalog import Catalog, frontend_of
from farm.suite.matrix import spell
from farm.suite.schema import CaseSpec, FrontendSpec, Known, Reference
from farm.support.files import current_digest, digest, shown
from farm.targets.frontends import PASS_TOOLS
from farm.targets.registry import FRONTENDS
from farm_runners.protocol import mlir_text, redaction
from farm_runners.protocol.actions import SOURCE
from farm_runners.protocol.outcomes import Broken

_CONTENT = {
    *("frontend", "source", "entry", "inputs", "passes", "flags", "env", "reference"),
    *("tolerance", "expect", "options", "parameters", "memory", "calls", "budgets"),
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
    digests: dict[str, str] = Field(default={})  # of the attachments, likewise
    idle_params: tuple[str, ...] = ()  # those that its id names, and that change nothing
    lists_tolerances: bool = False  # if so, even a single one is for one output alone
    calls_list_tolerances: tuple[int, ...] = ()  # the calls of which that is true
    origin: str = ""  # the program's file, as the suite names it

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
        return f"{SOURCE}/program{frontend_of(self.frontend).suffix}"

    @property
    def devices(self) -> int:
        """How many its options or its MLIR say that it is for."""
        if not self.program.endswith(".mlir"):
            return int(self.options.get("devices", 1))
        return mlir_text.devices(self.source or "")

    def reference_file(self, reference: Reference) -> str:
        """Calls that have one function for their reference share its file."""
        first = next((at for at, call in enumerate(self.calls) if call.reference == reference), 0)
        return f"{SOURCE}/reference{f'_{first}' if first else ''}.py"

    @property
    def python_texts(self) -> list[str]:
        """Its program if that is Python, and its reference functions."""
        texts = [self.source] if self.program.endswith(".py") else []
        references = (part.reference for part in self.parts)
        texts += [each.source for each in references if isinstance(each, Reference)]
        return [text for text in texts if text]

    def tools_under(self, catalog: Catalog) -> frozenset[str]:
        """The executables that its jobs may take from the run's toolchain."""
        targets = [catalog[name] for name in self.targets if not catalog[name].toolchain]
        names = {tool.name for target in targets for tool in target.backend.tools}
        names |= {step.tool for target in targets for step in self.passes + target.passes}
        if targets and isinstance(self.frontend, FrontendSpec):
            names |= set(self.frontend.command[:1])
        return frozenset(names - PASS_TOOLS.keys())

    def on(self, *targets: str) -> Self:
        return self if targets == self.targets else self.model_copy(update={"targets": targets})

    def learn_secrets(self) -> None:
        """Have the secrets in its variables and arguments hidden in all that is written."""
        command = self.frontend.command if isinstance(self.frontend, FrontendSpec) else ()
        words = [*self.flags.by_key.values(), *(step.args for step in self.passes), command]
        redaction.learn({"env": self.env, "arguments": words})

    def sealed(self) -> Self:
        """With its digest, which reads every attachment: too slow for `farm list`."""
        written = self.model_dump(mode="json", include=_CONTENT, exclude_defaults=True)
        written = redaction.hide_all(written)  # or the digest could confirm a guess at a secret
        files = {name: current_digest(path) for name, path in self.attachments.items()}
        return self.model_copy(update={"content": digest([written, files])[:16], "digests": files})

    def lay_out(self, folder: Path) -> None:
        """As copies, so that no step can change the user's files. Raises Broken if one changed."""
        (folder / SOURCE).mkdir(parents=True)
        texts = {self.program: self.source}
        for part in self.calls or [self]:
            if isinstance(part.reference, Reference) and part.reference.source is not None:
                texts[self.reference_file(part.reference)] = part.reference.source
        for name, text in texts.items():
            if text is not None:
                (folder / name).write_bytes(text.encode(errors="replace"))
        for name, origin in self.attachments.items():
            if not (copy := folder / SOURCE / name).exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                self._copy(name, origin, copy)

    def _copy(self, name: str, origin: Path, copy: Path) -> None:
        with suppress(FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError):
            shutil.copyfile(origin, copy)
            copy.chmod(origin.stat().st_mode & 0o777 | 0o600)
            if name not in self.digests or current_digest(origin) == self.digests[name]:
                return
        raise Broken(f"a file of the case changed during the run\n{shown(origin)}")


def packages_of(cases: Iterable[Case], catalog: Catalog) -> list[str]:
    """Those of the cases' targets and front ends, whose versions their run records."""
    targets = {target for case in cases for target in case.targets}
    names = {package for target in targets for package in catalog[target].packages}
    for name in {case.frontend for case in cases if isinstance(case.frontend, str)}:
        names |= {FRONTENDS.package_of(name), *(p.name for p in frontend_of(name).packages)}
    return sorted(names - {""})
