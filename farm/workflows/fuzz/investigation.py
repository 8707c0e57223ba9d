"""Replays and shrinks one failure of a generated program."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from farm.execution.executor import Executor
from farm.runs.results import Result
from farm.suite.case import Case
from farm.suite.catalog import Catalog, reference_of
from farm.workflows.fuzz.faults import Symptom
from farm.workflows.run.engines import Engine
from farm.workflows.triage.program_shrinker import ProgramShrinker

REPLAYS = 3  # a race does not show every time
_MOST_HANGS = 4  # that one failure's trials may wait for
_BEFORE_EXECUTING = ("import", "passes", "compile")


@dataclass(frozen=True)
class Suspect:
    """A job that failed."""

    number: int  # of its program
    case: Case  # on its one target
    result: Result
    symptom: Symptom
    traits: frozenset[str]


@dataclass(frozen=True)
class Dismissal:
    """Why a failure says nothing of the compiler."""

    why: str
    is_unrepeatable: bool = False

    @classmethod
    def unrepeatable(cls, suspect: Suspect) -> "Dismissal":
        return cls(suspect.symptom.kind.words, is_unrepeatable=True)


def may_be_rounding(result: Result) -> bool:
    """Whether all that is wrong is floats which had no derived bound to be judged by."""
    return bool(result.why_underived) and all(
        wrong.kind == "value" and wrong.tolerance != "exact" for wrong in result.wrong_outputs
    )


class Investigation:
    """The trials of one failure. They run on the engine, as any other job does."""

    def __init__(
        self, suspect: Suspect, engine: Engine, executor: Executor, catalog: Catalog
    ) -> None:
        self._suspect = suspect
        self._engine = engine
        self._executor = executor
        self._catalog = catalog
        self._hangs = 0
        self._refuted: set[str] = set()

    def conclude(self, is_explained: Callable[[Suspect], bool]) -> Suspect | Dismissal:
        """Return the failure shrunk. It stops early at one that `is_explained` by a known fault."""
        suspect = self._suspect
        if not any(self._fails_alike(suspect.case) for _ in range(REPLAYS)):
            return Dismissal.unrepeatable(suspect)
        shrinker = ProgramShrinker(suspect.case, self._executor, self._holds)
        shrinker.drop_operations()
        shrinker.simplify(lambda now: is_explained(replace(suspect, traits=frozenset(now.traits))))
        traits = frozenset(shrinker.specimen.traits) if shrinker.specimen else suspect.traits
        shrunk = replace(suspect, case=shrinker.case, traits=traits)
        if suspect.result.stage != "compare" or is_explained(shrunk):
            return shrunk
        if may_be_rounding(suspect.result):
            return Dismissal(f"no bound was derived: {suspect.result.why_underived}")
        if self._is_disputed(shrunk.case):
            return Dismissal("StableHLO's interpreter sides with the compiler")
        return shrunk

    def _holds(self, case: Case) -> bool:
        key = repr((case.source, case.calls))
        if key in self._refuted or self._hangs >= _MOST_HANGS:
            return False
        if self._fails_alike(case):
            return True
        self._refuted.add(key)
        return False

    def _fails_alike(self, case: Case) -> bool:
        if self._suspect.result.stage in _BEFORE_EXECUTING:
            case = replace(case, expect="compile-only", calls=case.calls_with(reference=None))
        result = self._run(case)
        self._hangs += result.status == "timeout"
        return Symptom.of(result, self._catalog) == self._suspect.symptom

    def _is_disputed(self, case: Case) -> bool:
        """Whether a second reference accepts outputs that the evaluator calls wrong."""
        if case.frontend != "stablehlo":
            return False
        calls = case.calls_with(reference=reference_of("interpreter"))
        return self._run(replace(case, calls=calls)).status == "pass"

    def _run(self, case: Case) -> Result:
        (finding,) = self._engine.findings([case], None, {})
        return finding.result
