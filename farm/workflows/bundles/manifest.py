"""manifest.json, which says what a bundle holds."""

from pydantic import BaseModel

from farm import __version__
from farm.jobs.host import Performed
from farm.suite.case import Case

FORMAT = 1
NAME = "manifest.json"


class Entry(BaseModel):
    case: Case
    trails: dict[str, tuple[Performed, ...]]  # by target
    folder: str
    files: dict[str, str]  # the SHA-256 of each, by its path in the folder


class Manifest(BaseModel):
    format: int = FORMAT
    farm: str = __version__
    seed: int
    versions: dict[str, str]
    cpu: str
    cpu_features: tuple[str, ...]
    entries: list[Entry]
