"""What a run of `farm fuzz` stores beside its results: how its programs fared on each target."""

from pydantic import BaseModel, ConfigDict

from farm.support.text import counted

FOUND = "found.yaml"
UNREPEATED = "unrepeated.yaml"

# A target that judged less than this share of its programs has not been tested.
_LEAST_JUDGED = 0.25
_MOST_REASONS = 20  # that a tally tells apart, so that it stays small


class _Record(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Unsupported(_Record):
    """Something that a target says it does not support."""

    traits: list[str]  # of the smallest program that it refused
    signature: str
    programs: int = 1


class TargetTally(_Record):
    """How many programs ended in each way on one target."""

    passed: int = 0
    compiled: int = 0  # there was no device to execute them on
    failed: int = 0  # they show one of the faults that were found
    unsupported: list[Unsupported] = []
    discarded: dict[str, int] = {}  # those that say nothing of the compiler, by the reason
    unrepeatable: dict[str, int] = {}  # failures that no replay showed again, by signature
    # The programs that passed or compiled, by each operation in them and each of its dtypes.
    coverage: dict[str, dict[str, int]] = {}

    def count_success(self, was_executed: bool, dtypes: dict[str, list[str]]) -> None:
        """Count a program that was right, and the dtypes that each of its operations had."""
        if was_executed:
            self.passed += 1
        else:
            self.compiled += 1
        for operation, names in dtypes.items():
            for name in names:
                counts = self.coverage.setdefault(operation, {})
                counts[name] = counts.get(name, 0) + 1

    def count_unjudged(self, reason: str, is_unrepeatable: bool = False) -> None:
        reasons = self.unrepeatable if is_unrepeatable else self.discarded
        if reason not in reasons and len(reasons) >= _MOST_REASONS:
            reason = "other reasons"
        reasons[reason] = reasons.get(reason, 0) + 1

    @property
    def refused(self) -> int:
        return sum(each.programs for each in self.unsupported)

    @property
    def judged(self) -> int:
        return self.passed + self.compiled + self.failed

    @property
    def programs(self) -> int:
        unjudged = sum(self.discarded.values()) + sum(self.unrepeatable.values())
        return self.judged + self.refused + unjudged


class HuntInfo(_Record):
    """A search for faults. The run's own jobs are the shrunk cases of those that it found."""

    frontend: str
    is_dynamic: bool
    targets: dict[str, TargetTally]
    repeats: dict[str, int] = {}  # by a found case's name, the programs that showed its fault
    unshrunk: int = 0  # failures that were still being shrunk when it was stopped

    @property
    def too_little(self) -> str | None:
        """The reason that finding nothing would prove nothing, or None."""
        for name, tally in self.targets.items():
            least = max(1, _LEAST_JUDGED * tally.programs, sum(tally.discarded.values()))
            if tally.judged < least:
                return f"{name} judged {tally.judged} of {counted(tally.programs, 'program')}"
        return None
