"""Tells one fault from another, so that each is reported once."""

import re
from dataclasses import dataclass, field
from functools import cached_property

from farm.runs.results import Result
from farm.suite.case import Case
from farm.suite.catalog import Catalog
from farm.support.files import digest
from farm.workflows.triage.likeness import FailureKind, kind_of
from farm_runners.protocol import signatures

_UNSUPPORTED = re.compile(
    r"unsupported|unimplemented|\bNYI\b|not (?:yet |currently )?(?:supported|implemented)"
    r"|NotImplemented|(?:does not|doesn't|do not|don't|only) support|failed to legalize operation"
    r"|can(?:no|')t be (?:translated|lowered)",
    re.IGNORECASE,
)
_WORDS_IN_A_NAME = 6


@dataclass(frozen=True)
class Symptom:
    """How a job failed, and in which compiler."""

    compiler: str  # its target's family, or else the target
    kind: FailureKind

    @classmethod
    def of(cls, result: Result, catalog: Catalog) -> "Symptom":
        if result.stage == "import":  # the front end failed, whichever target it was for
            return cls("import", kind_of(result))
        return cls(catalog[result.target].backend.family or result.target, kind_of(result))

    @property
    def is_refusal(self) -> bool:
        """Whether it is a clean "not supported", which is no fault."""
        return self.kind.status == "error" and bool(_UNSUPPORTED.search(self.kind.words))

    @property
    def is_telling(self) -> bool:
        """Whether its words name one fault. Wrong values, hangs and bad accesses all look alike."""
        status, stage, words = self.kind
        if status == "error":
            return True
        has_stack = " < " in words
        names_a_place = has_stack or not signatures.is_wordless(words)
        return status == "crash" and stage != "execute" and names_a_place


@dataclass
class Fault:
    """A fault, with its smallest case."""

    symptom: Symptom
    traits: frozenset[str]  # of that case's program, so they are what the fault needs
    case: Case  # its targets are those on which it fails in this way
    programs: int = 1  # how many have shown it
    # The traits of other shrunk programs with the same telling symptom.
    other_triggers: list[frozenset[str]] = field(default_factory=list)

    def covers(self, symptom: Symptom, target: str, traits: frozenset[str]) -> bool:
        """Whether a shrunk program's failure is this fault."""
        if symptom != self.symptom:
            return False
        return symptom.is_telling or (target in self.case.targets and self.traits <= traits)

    def includes(self, other: "Fault") -> bool:
        """Whether another fault is only a special case of this one."""
        return all(self.covers(other.symptom, each, other.traits) for each in other.case.targets)

    def is_triggered_by(self, symptom: Symptom, target: str, traits: frozenset[str]) -> bool:
        """Whether a program has all that this fault is known to need, and fails as it does."""
        triggers = (self.traits, *self.other_triggers)
        return self.covers(symptom, target, traits) and any(each <= traits for each in triggers)

    @cached_property
    def name(self) -> str:
        """The name of its case, which other seeds give it too."""
        status, stage, words = self.symptom.kind
        identity: list[object] = [self.symptom.compiler, status, stage, words]
        if not self.symptom.is_telling:
            identity += [sorted(self.traits), self.case.targets[0]]
            operations = sorted(trait for trait in self.traits if ":" not in trait)
            words = " ".join(["wrong" if status == "mismatch" else status, *operations])
        parts = re.findall(r"[a-z]\w+", words.lower().removeprefix("error"), re.ASCII)
        slug = "_".join([self.symptom.compiler, *parts[:_WORDS_IN_A_NAME]])
        return f"{re.sub(r'[^A-Za-z0-9]+', '_', slug)[:60].rstrip('_')}_{digest(identity)[:6]}"
