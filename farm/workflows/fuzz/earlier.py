"""The faults that were known before a hunt, from `--known` and `--baseline`.

They decide verdicts and nothing else, so a seed finds the same faults whatever is known.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from farm.config import Config
from farm.execution.executor import Executor
from farm.jobs.verdicts import Finding, judge
from farm.runs import folder
from farm.runs.hunts import FOUND
from farm.runs.results import Result
from farm.suite import loader
from farm.suite.catalog import Catalog
from farm.suite.known import with_known_files
from farm.suite.schema import Known
from farm.support.documents import Document
from farm.support.exits import Mistake
from farm.support.files import shown
from farm.workflows.fuzz.faults import Fault, Symptom
from farm.workflows.run.engines import Engine
from farm.workflows.triage.program_shrinker import ProgramShrinker

_IN_THE_BASELINE = "the baseline has this fault"


def is_suite(path: Path) -> bool:
    data = Document(path).data
    return isinstance(data, dict) and "cases" in data


@dataclass(frozen=True)
class _Excuse:
    fault: Fault
    reason: str


class EarlierFaults:
    """Known faults, as cases that still fail and as the entries of files of known failures."""

    def __init__(self, config: Config, suites: Sequence[Path], baseline: Path | None) -> None:
        self.known_files = config.known
        self._catalog: Catalog = config.catalog()
        self._excuses: list[_Excuse] = []
        self._baseline: dict[str, Result] = {}
        self._cases = [case for path in suites for case in loader.load([path], self._catalog)]
        if baseline:
            run = folder.read_run(baseline)
            if not run.info.hunt:
                raise Mistake(f"the baseline {shown(baseline)} is no run of `farm fuzz`")
            self._baseline = run.by_id
            if run.results:
                self._cases += loader.load([baseline / FOUND], self._catalog)
        self._cases = with_known_files(self._cases, config.known, whole=False)

    def replay(self, frontend: str, targets: list[str], engine: Engine, executor: Executor) -> None:
        """Run the known cases. One that has been fixed excuses nothing, in case it comes back."""
        cases = {}
        for case in self._cases:
            hunted = [target for target in case.targets if target in targets]
            if hunted and case.frontend == frontend:
                cases[case.key, case.content] = case.on(*hunted)
        results = [
            judge(finding, self._baseline.get(finding.result.id))
            for finding in engine.findings(list(cases.values()), None, {})
        ]
        for result in sorted(results, key=lambda result: result.id):
            if result.verdict == "known":
                case = cases[result.key, result.content or ""].on(result.target)
                specimen = ProgramShrinker(case, executor, lambda _: False).specimen
                if specimen:
                    symptom = Symptom.of(result, self._catalog)
                    fault = Fault(symptom, frozenset(specimen.traits), case, programs=0)
                    is_baselines = result.id in self._baseline
                    reason = _IN_THE_BASELINE if is_baselines else result.reason or ""
                    self._excuses.append(_Excuse(fault, reason))

    @property
    def of_the_baseline(self) -> list[Fault]:
        """The baseline's faults that are still there."""
        return [each.fault for each in self._excuses if each.reason == _IN_THE_BASELINE]

    def applied_to(self, finding: Finding, fault: Fault) -> Finding:
        """Return a found case's finding, with an entry for its fault if that is a known one."""
        result = finding.result
        reasons = [
            excuse.reason
            for excuse in self._excuses
            if excuse.fault.covers(fault.symptom, result.target, fault.traits)
        ]
        # A case's name stands for its fault. The sizes in an entry are those of another program.
        reasons += [entry.reason for entry in finding.entries if entry.case == fault.name]
        if not reasons:
            return finding
        entry = Known.model_construct(
            case=fault.name, status=result.status, stage=result.stage, reason=reasons[0]
        )
        return replace(finding, entries=(entry,))
