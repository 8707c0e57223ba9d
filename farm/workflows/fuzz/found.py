"""The found faults on disk: `found.yaml`, and a run of it with a folder for each failure."""

import shutil
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from farm.jobs.verdicts import Finding, judge
from farm.reports import wording
from farm.runs import folder
from farm.runs.folder import RunInfo
from farm.runs.hunts import UNREPEATED
from farm.runs.results import Result
from farm.suite import loader
from farm.suite.case import Case
from farm.suite.known import with_known_files
from farm.suite.resolve import resolve
from farm.suite.tensors import Tensor
from farm.support import signals
from farm.support.files import write_whole
from farm.support.yaml12 import to_yaml
from farm.workflows.fuzz.earlier import EarlierFaults
from farm.workflows.fuzz.faults import Fault, Symptom
from farm.workflows.fuzz.investigation import REPLAYS
from farm.workflows.fuzz.programs import Campaign
from farm.workflows.run.engines import Engine
from farm.workflows.run.recorder import RunRecorder

_MOST_UNREPEATED = 20


class FoundSuite:
    """The faults of a hunt. `save` leaves its folder a whole run of their cases."""

    def __init__(
        self,
        campaign: Campaign,
        engine: Engine,
        earlier: EarlierFaults,
        recorder: RunRecorder,
        describe: Callable[[list[Case]], RunInfo],
    ) -> None:
        self.faults: list[Fault] = []
        self._campaign = campaign
        self._engine = engine
        self._earlier = earlier
        self._recorder = recorder
        self._describe = describe
        self._out = campaign.suite.parent
        self._findings: dict[str, list[Finding]] = {}  # by the name of a fault
        self._unrepeated: list[dict[str, Any]] = []

    def add(self, fault: Fault, targets: list[str]) -> Result | None:
        """Run a new fault's case, and keep its failures on whichever of `targets` share the fault.

        It replaces the faults that are special cases of it. Returns its first result, or None if
        it no longer fails.
        """
        target = fault.case.targets[0]
        catalog = self._campaign.catalog
        family = catalog[target].backend.family
        related = [other for other in targets if family and catalog[other].backend.family == family]
        case = self._loaded(fault).on(*dict.fromkeys([target, *related]))
        findings = self._alike(fault, case)
        if not any(finding.result.target == target for finding in findings):
            self._remove_folders(findings)
            return None
        fault.case = case.on(*(finding.result.target for finding in findings))
        judged = [self._earlier.applied_to(finding, fault) for finding in findings]
        with signals.deferred():
            for other in list(filter(fault.includes, self.faults)):
                fault.programs += other.programs
                self.faults.remove(other)
                self._remove_folders(self._findings.pop(other.name))
            self.faults.append(fault)
            self._findings[fault.name] = judged
        return judge(judged[0])

    def keep_unrepeated(self, case: Case, how: str) -> None:
        """Write down a program that failed only once, since a race may need many more tries."""
        if len(self._unrepeated) < _MOST_UNREPEATED:
            about = {
                "name": f"{case.name}_on_{case.targets[0]}",
                "description": how.replace("${", "$${"),
            }
            self._unrepeated.append(about | _program_of(case))
            write_whole(self._out / UNREPEATED, to_yaml({"cases": self._unrepeated}))

    def _alike(self, fault: Fault, case: Case) -> list[Finding]:
        """Return the jobs of a case that fail as the fault does, in the order of its targets."""
        alike: dict[str, Finding] = {}
        for attempt in range(REPLAYS):
            jobs = case.on(case.targets[0]) if attempt else case
            for finding in self._engine.findings([jobs], self._out, {}):
                if Symptom.of(finding.result, self._campaign.catalog) == fault.symptom:
                    alike[finding.result.target] = finding
                else:
                    self._remove_folders([finding])
            if case.targets[0] in alike:
                break
        return [alike[target] for target in case.targets if target in alike]

    def _remove_folders(self, findings: list[Finding]) -> None:
        for finding in findings:
            if finding.result.dir:
                shutil.rmtree(self._out / finding.result.dir, ignore_errors=True)

    def _loaded(self, fault: Fault) -> Case:
        """Return a fault's case as it will be once it is written and read back."""
        suite, catalog = self._campaign.suite, self._campaign.catalog
        case = resolve(_written(fault), {}, suite, 0, lambda *_: None, catalog, digests=True)
        assert case
        (case,) = with_known_files([case], self._earlier.known_files, whole=False)
        return case

    def save(self) -> None:
        campaign = self._campaign
        with signals.deferred():
            cases = []
            if self.faults:
                about = f"Faults that `farm fuzz` found with the seed {campaign.seed}"
                suite = {"description": about, "cases": list(map(_written, self.faults))}
                write_whole(campaign.suite, to_yaml(suite))
                cases = loader.load_suite(campaign.suite, campaign.catalog)
            write_whole(self._out / "results.jsonl", "")
            for case in cases:
                for finding in self._findings[case.name]:
                    result = replace(finding.result, line=case.line)
                    self._recorder.record(replace(finding, result=result))
            folder.write_info(self._out, self._describe(cases))


def _written(fault: Fault) -> dict[str, Any]:
    written: dict[str, Any] = {"name": fault.name, "description": wording.traits(fault.traits)}
    written |= _program_of(fault.case)
    if fault.symptom.kind.status == "timeout":
        written["timeout"] = fault.case.timeout
    return written


def _program_of(case: Case) -> dict[str, Any]:
    written = {"frontend": case.frontend, "targets": list(case.targets), "source": case.source}
    inputs = list(map(_spelled, case.calls[0].tensors))
    return written | {"inputs": inputs} if inputs else written


def _spelled(tensor: Tensor) -> str | dict[str, Any]:
    """Spell a tensor in its short form, which has no way to say that a size is unknown."""
    if tensor.dynamic:
        return tensor.model_dump(mode="json", exclude_defaults=True)
    kind = "x".join(map(str, [*(tensor.shape or ()), tensor.dtype]))
    return f"{kind}={' '.join(tensor.values)}"
