"""The loop of a hunt: run a round of programs, then look into those that failed.

Nothing in a round depends on the order in which its jobs end, so a hunt can be repeated.
"""

import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count, islice

from farm.execution.executor import Executor
from farm.reports.hunt import HuntProgress
from farm.runs.hunts import HuntInfo, Unsupported
from farm.suite.case import Case
from farm.workflows.fuzz.faults import Fault, Symptom
from farm.workflows.fuzz.found import FoundSuite
from farm.workflows.fuzz.investigation import Dismissal, Investigation, Suspect
from farm.workflows.fuzz.programs import Campaign, ProgramStream
from farm.workflows.fuzz.steering import Steering
from farm.workflows.run.engines import Engine
from farm.workflows.triage.likeness import kind_of
from farm_runners.protocol.specimens import Specimen

# Rounds start short, so that a refusal is soon avoided, and grow so that workers seldom wait.
_FIRST_ROUND = 8
_LONGEST_ROUND = 40


@dataclass(frozen=True)
class _Refusal:
    """Something that a target does not support, and its line in the target's tally."""

    symptom: Symptom
    traits: frozenset[str]
    line: Unsupported


class Hunt:
    """Runs a campaign's programs. It counts them in `info`, and adds their faults to `found`."""

    def __init__(
        self,
        campaign: Campaign,
        info: HuntInfo,
        engine: Engine,
        executor: Executor,
        found: FoundSuite,
        progress: HuntProgress,
    ) -> None:
        self._campaign = campaign
        self._info = info
        self._engine = engine
        self._executor = executor
        self._found = found
        self._progress = progress
        self._stream = ProgramStream(campaign, executor)
        self._targets = list(info.targets)
        self._steering = {target: Steering() for target in self._targets}
        self._next = dict.fromkeys(self._targets, 0)  # the first program that each has not seen
        self._refusals = defaultdict[str, list[_Refusal]](list)

    def run(self, programs: int | None, seconds: float | None) -> None:
        """Give each target this many programs, or as many as it can take in this time.

        A round that has begun is finished, since a failure that was never shrunk would be lost.
        """
        started = time.monotonic()
        done = 0
        while done != programs:
            size = min(_FIRST_ROUND + done // 4, max(_LONGEST_ROUND, 4 * self._engine.slots))
            if programs is not None:
                size = min(size, programs - done)
            if seconds is not None and done:
                spent = time.monotonic() - started
                size = min(size, round((seconds - spent) * done / spent))
            if size < 1:
                return
            self._look_into(self._run_round(size))
            done += size
            self._found.save()
            tallies = self._info.targets.values()
            if done >= _LONGEST_ROUND and not any(tally.judged for tally in tallies):
                return  # nothing works, and more of the same would not change that

    def _run_round(self, size: int) -> list[Suspect]:
        """Run the next programs, count those that need no more work, and return the others."""
        round_ = self._next_programs(size)
        suspects = []
        for finding in self._engine.findings([case for _, _, case in round_.values()], None, {}):
            result = finding.result
            number, program, case = round_[result.case]
            tally = self._info.targets[result.target]
            for operation, dtypes in program.dtypes.items():
                if dtypes:  # one that only makes a token has none to cover
                    tally.coverage.setdefault(operation, {})
            if result.failed:
                symptom = Symptom.of(result, self._campaign.catalog)
                traits = frozenset(program.traits)
                suspects.append(Suspect(number, case.on(result.target), result, symptom, traits))
                self._info.unshrunk += 1
            elif result.status in ("pass", "compiled"):
                tally.count_success(result.status == "pass", program.dtypes)
            else:
                tally.count_unjudged(kind_of(result).words or result.message)
            self._steering[result.target].note(program, result.status in ("pass", "compiled"))
            self._progress.update()
        return sorted(suspects, key=lambda each: (each.number, each.result.target))

    def _next_programs(self, size: int) -> dict[str, tuple[int, Specimen, Case]]:
        """Choose `size` programs for each target. Those that several take are one case."""
        takers = defaultdict[int, list[str]](list)
        programs = {}
        for target in self._targets:
            for number, program in islice(self._admitted(target), size):
                takers[number].append(target)
                programs[number] = program
                self._next[target] = number + 1
        # One target may be far ahead of another, and what lies between is cheap to make again.
        self._stream.forget_before(max(self._next.values()) - 10 * _LONGEST_ROUND)
        round_ = {}
        for number, program in sorted(programs.items()):
            name = f"program_{number}"
            case = self._campaign.case(name, program.source, program.inputs, takers[number])
            round_[name] = number, program, case
        return round_

    def _admitted(self, target: str) -> Iterator[tuple[int, Specimen]]:
        for number in count(self._next[target]):
            program = self._stream.get(number)
            if program and self._steering[target].admits(number, program):
                yield number, program

    def _look_into(self, suspects: list[Suspect]) -> None:
        pool = ThreadPoolExecutor(self._engine.slots)
        try:
            while suspects:
                # Words that name a fault are often shared, so one such failure goes at a time.
                wave: dict[object, Suspect] = {}
                later = []
                for suspect in suspects:
                    key = suspect.symptom if suspect.symptom.is_telling else id(suspect)
                    if suspect.symptom.is_telling and self._count_as_known(suspect):
                        continue
                    if wave.setdefault(key, suspect) is not suspect:
                        later.append(suspect)
                conclusions = list(pool.map(self._investigate, wave.values()))
                for suspect, conclusion in zip(wave.values(), conclusions, strict=True):
                    self._take(suspect, conclusion)
                suspects = later
        finally:
            pool.shutdown(wait=False, cancel_futures=True)  # closing the engine ends the rest

    def _investigate(self, suspect: Suspect) -> Suspect | Dismissal:
        investigation = Investigation(suspect, self._engine, self._executor, self._campaign.catalog)
        return investigation.conclude(lambda shrunk: bool(self._explanation(shrunk)))

    def _explanation(self, suspect: Suspect) -> Fault | Unsupported | None:
        """Return the fault or the refusal whose every need a failing program meets."""
        target = suspect.result.target
        for refusal in self._refusals[target]:
            if refusal.symptom == suspect.symptom and refusal.traits <= suspect.traits:
                return refusal.line
        for fault in self._found.faults:
            if fault.is_triggered_by(suspect.symptom, target, suspect.traits):
                return fault
        return None

    def _count_as_known(self, suspect: Suspect) -> bool:
        known = self._explanation(suspect)
        if not known:
            return False
        known.programs += 1
        self._info.unshrunk -= 1
        if isinstance(known, Fault):
            self._info.targets[suspect.result.target].failed += 1
        return True

    def _take(self, suspect: Suspect, conclusion: Suspect | Dismissal) -> None:
        """Count a failure that has been looked into, and keep what was learnt from it."""
        tally = self._info.targets[suspect.result.target]
        if isinstance(conclusion, Dismissal):
            self._dismiss(suspect, conclusion)
        elif self._count_as_known(conclusion):
            return
        elif suspect.symptom.is_refusal:
            self._record_refusal(conclusion)
        elif self._record_fault(conclusion):
            tally.failed += 1
        else:
            self._dismiss(suspect, Dismissal.unrepeatable(suspect))
        self._info.unshrunk -= 1
        self._progress.update()

    def _dismiss(self, suspect: Suspect, dismissal: Dismissal) -> None:
        tally = self._info.targets[suspect.result.target]
        tally.count_unjudged(dismissal.why, dismissal.is_unrepeatable)
        if dismissal.is_unrepeatable:
            self._found.keep_unrepeated(suspect.case, dismissal.why)

    def _record_refusal(self, shrunk: Suspect) -> None:
        target = shrunk.result.target
        line = Unsupported(traits=sorted(shrunk.traits), signature=shrunk.result.signature or "")
        self._info.targets[target].unsupported.append(line)
        self._refusals[target].append(_Refusal(shrunk.symptom, shrunk.traits, line))
        self._steering[target].avoid(shrunk.traits)

    def _record_fault(self, shrunk: Suspect) -> bool:
        """Add a shrunk failure to the fault that it is, or as a new one. False if it has gone."""
        target = shrunk.result.target
        same = (f for f in self._found.faults if f.covers(shrunk.symptom, target, shrunk.traits))
        fault = next(same, None)
        if fault:
            fault.programs += 1
            fault.other_triggers.append(shrunk.traits)
        else:
            fault = Fault(shrunk.symptom, shrunk.traits, shrunk.case)
            result = self._found.add(fault, self._targets)
            if not result:
                return False
            self._progress.found(result, len(self._found.faults))
        for each in {target, *fault.case.targets}:
            self._steering[each].avoid(shrunk.traits)
        return True
