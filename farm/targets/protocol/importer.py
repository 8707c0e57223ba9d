"""An importer: another project's tests, as the steps that convert them piece by piece."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from farm.targets.protocol.host import Host
from farm_runners.protocol.actions import Step


@dataclass(frozen=True)
class Piece:
    """The tests that one process converts, which are all that is lost if it crashes.

    The step returns a list of cases as a suite spells them, or of `{name, refused: REASON}`. An
    importer that already has that list gives it in place of a step.
    """

    name: str
    suite: str
    step: Step | list[dict[str, Any]]
    defaults: dict[str, Any] = field(default_factory=dict)  # of its suite alone


@dataclass(frozen=True)
class Listed:
    """The tests that their project expects to fail on one target. It does not say how they do."""

    target: str
    reasons: dict[str, str]  # by the name of a case


@dataclass(frozen=True)
class Corpus:
    """The tests that an importer found, and what the suites made from them share."""

    frontend: str
    description: str
    pieces: list[Piece]
    defaults: dict[str, Any] = field(default_factory=dict)  # of every suite
    listed: Listed | None = None
    files: dict[str, str] = field(default_factory=dict)  # texts to write beside the suites


@dataclass(frozen=True)
class ImportRequest:
    """What the user asked an importer to convert, and where to put it."""

    host: Host
    source: Path | None
    wanted: Callable[[str], bool]  # what `-k` keeps
    out: Path  # where the suites will lie, and the steps write their files
    params: dict[str, str] = field(default_factory=dict)  # from `--param`


@dataclass(frozen=True)
class Importer:
    """A converter of another project's tests into suites."""

    find: Callable[[ImportRequest], Corpus]
    takes_source: bool = False  # whether it is given a folder
    takes_params: bool = False
