"""A reference: where a case's expected outputs come from, and the steps that write them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from farm.targets.protocol.frontend import Frontend, Source
from farm.targets.protocol.software import Package
from farm_runners.protocol.actions import EXPECTED, INPUTS, SOURCE, Call, Command, Step
from farm_runners.protocol.invocations import Invocation


@dataclass(frozen=True)
class ReferenceJob:
    """What a reference is told of a case. Paths are relative to the folder that steps run in."""

    source: Source
    frontend: Frontend
    # The calls to give outputs for. There is one, unless the reference `keeps_state`.
    calls: tuple[Invocation, ...]
    # Given a target's name, it returns the steps that run the program there, and where they write.
    on_target: Callable[[str], tuple[list[Step], str]]

    @property
    def entry(self) -> str:
        return self.calls[0].entry

    @property
    def inputs(self) -> str:
        """The folder of the first call's inputs."""
        return self.calls[0].folder(INPUTS)

    @property
    def outputs(self) -> str:
        """The folder for the first call's expected outputs."""
        return self.calls[0].folder(EXPECTED)

    @property
    def name(self) -> str:
        """The name of the reference's step, which no other reference of the case has."""
        number = self.calls[0].number
        return f"reference{number}" if number else "reference"

    def step(
        self, action: Call | Command, reads: tuple[str, ...] = (f"{SOURCE}/", f"{INPUTS}/")
    ) -> Step:
        """Make the step that writes the expected outputs of all its calls."""
        writes = tuple(f"{call.folder(EXPECTED)}/" for call in self.calls)
        return Step(self.name, "reference", action, reads, writes, under_test=False)


@dataclass(frozen=True)
class Reference:
    """A source of expected outputs. A subclass writes `steps`, and the rest have defaults.

    A case writes `reference: NAME`, or `reference: {NAME: SETTING}` if it `takes_setting`.
    """

    name: str = ""
    setting: Any = None  # JSON's kinds of value only, since it is stored with the case

    packages: ClassVar[tuple[Package, ...]] = ()  # whose versions a run records
    takes_setting: ClassVar[bool] = False
    keeps_state: ClassVar[bool] = False  # one step makes all the calls that have this reference
    reads_program: ClassVar[bool] = True  # its outputs come from the case's program
    follows_ir: ClassVar[bool] = False  # it can judge StableHLO that `farm reduce` has changed
    is_in_program: ClassVar[bool] = False  # the program checks itself, and nothing is expected
    is_printed: ClassVar[bool] = False  # its setting is the text that the program must print

    @property
    def target(self) -> str:
        """The target that gives its outputs, if one does."""
        return ""

    @property
    def is_typed(self) -> bool:
        """Whether its values were typed as decimals, which may have few digits."""
        return False

    def steps(self, job: ReferenceJob) -> list[Step]:
        raise NotImplementedError

    def objection(self, frontend: Frontend, keeps_state: bool) -> str | None:
        """Say why it cannot judge a case of this front end, or return None if it can.

        `keeps_state` says whether the case's calls share a state.
        """
        return None

    def python_files(self, first: Invocation) -> dict[str, str]:
        """Return the texts that it needs among the case's files. `first` is its first call."""
        return {}
