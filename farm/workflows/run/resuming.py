"""Checks that an interrupted run can be resumed with the current suites, settings and builds."""

from collections.abc import Sequence
from pathlib import Path

from farm.runs.folder import RunInfo
from farm.runs.identity import differences
from farm.runs.migrations import cases_as_first_digested
from farm.suite.case import Case
from farm.support.exits import Mistake
from farm.support.files import shown
from farm.workflows.run.recorder import suite_digests


def continued(earlier: RunInfo, present: RunInfo, cases: Sequence[Case], out: Path) -> RunInfo:
    """Return the description of the resumed run, or refuse if anything relevant has changed."""
    if not earlier.builds and earlier.suites != present.suites:
        suites = suite_digests(cases_as_first_digested(cases))
        present = present.model_copy(update={"suites": suites})
    # A run from before builds were recorded also recorded fewer versions, so compare only those.
    recorded = present.versions if earlier.builds else earlier.versions
    same = {
        "seed": earlier.seed == present.seed,
        "versions": earlier.versions == {name: present.versions.get(name) for name in recorded},
        "tools": earlier.tools == present.tools,
        "suites": earlier.suites == present.suites,
        "selected jobs": earlier.planned == present.planned,
    }
    for what, is_same in same.items():
        if not is_same:
            raise Mistake(f"cannot resume {shown(out)}, which was started with other {what}")
    rebuilt = [name for name, build in earlier.builds.items() if present.builds.get(name) != build]
    differing = [*earlier.changed, *rebuilt, *differences(earlier, present, is_one_run=True)]
    if differing:
        names = ", ".join(dict.fromkeys(differing))
        raise Mistake(f"cannot resume {shown(out)}: since it started, there is a change in {names}")
    devices = list(dict.fromkeys(earlier.devices + present.devices))
    # These change no result, only what the results add up to.
    allowed = {key: present.config[key] for key in ("allow_flaky", "allow_untested")}
    return earlier.model_copy(
        update={"finished": False, "devices": devices, "config": earlier.config | allowed}
    )
