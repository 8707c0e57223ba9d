"""The format of manifest.json, which lists what a bundle holds."""

from typing import Annotated, Any

from pydantic import BaseModel, PlainSerializer, PlainValidator

from farm import __version__
from farm.execution.executor import StepResult
from farm.suite.case import Case
from farm.suite.spelling import from_stored, to_stored
from farm.workflows.bundles.migrations import upgraded

FORMAT = 3
NAME = "manifest.json"


def _as_case(value: Case | dict[str, Any]) -> Case:
    return value if isinstance(value, Case) else from_stored(value)


class PackedCase(BaseModel):
    """One case of a bundle."""

    case: Annotated[Case, PlainValidator(_as_case), PlainSerializer(to_stored)]
    built: dict[str, tuple[StepResult, ...]]  # by the target that they build for
    folder: str
    files: dict[str, str]  # the SHA-256 of each, by its path in the folder


class Manifest(BaseModel):
    """A bundle's cases, and the host and settings that they were built with."""

    format: int = FORMAT
    farm: str = __version__
    seed: int
    versions: dict[str, str]
    cpu: str
    cpu_features: tuple[str, ...]
    entries: list[PackedCase]
    # The targets that it uses from the packing host's config, and their toolchains.
    targets: dict[str, Any] = {}
    toolchains: dict[str, Any] = {}
    versions_by_toolchain: dict[str, dict[str, str]] = {}
    # Other settings that decide verdicts, used only when the bundle runs. Format 1 has none.
    settings: dict[str, dict[str, Any]] = {}  # the config's tolerances, accuracy and flags
    ambient_flags: dict[str, str] = {}
    releases: dict[str, str] = {}  # the versions that --with asked for
    own_builds: dict[str, str] = {}  # a digest of each of those that it took from a URL or a path


def read(written: dict[str, Any]) -> Manifest:
    return Manifest.model_validate(upgraded(written))
