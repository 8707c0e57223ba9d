"""What changed between two runs."""

from dataclasses import dataclass, field
from functools import cached_property

from farm.runs.folder import Run
from farm.runs.movements import Movement, Movements, grown_margins, movements
from farm.runs.results import Result
from farm.support.exits import Exit

Pair = tuple[Result, Result]  # old, then new

_REACH = {"pass": 2, "compiled": 1}


@dataclass(frozen=True)
class Diff:
    """The jobs that changed between two runs, by the kind of change."""

    old: Run
    new: Run
    newly_failing: list[Pair] = field(default_factory=list)
    failing_differently: list[Pair] = field(default_factory=list)
    fixed: list[Pair] = field(default_factory=list)
    less_tested: list[Pair] = field(default_factory=list)  # now skipped, broken or only compiled
    added: list[Result] = field(default_factory=list)
    removed: list[Result] = field(default_factory=list)

    @property
    def sections(self) -> dict[str, list[tuple[Result | None, Result | None]]]:
        """Each changed job's old and new result, under the heading that reports give it."""
        return {
            "newly failing": [*self.newly_failing],
            "failing differently": [*self.failing_differently],
            "fixed": [*self.fixed],
            "less tested": [*self.less_tested],
            "added": [(None, result) for result in self.added],
            "removed": [(result, None) for result in self.removed],
        }

    @cached_property
    def metrics(self) -> Movements:
        return movements(self._in_both())

    @cached_property
    def margins(self) -> list[Movement]:
        return grown_margins(self._in_both())

    def _in_both(self) -> list[Pair]:
        before = self.old.by_id
        return [(before[now.id], now) for now in self.new.results if now.id in before]

    @property
    def versions(self) -> dict[str, tuple[str | None, str | None]]:
        """The old and new version of each package that changed, and likewise each commit."""
        old, new = _versions_in(self.old), _versions_in(self.new)
        for name in self.old.info.commits.keys() & self.new.info.commits.keys():
            old[f"the commit of {name}"] = self.old.info.commits[name]
            new[f"the commit of {name}"] = self.new.info.commits[name]
        return {
            name: (old.get(name), new.get(name))
            for name in sorted(old | new)
            if old.get(name) != new.get(name)
        }

    @property
    def exit_status(self) -> Exit:
        if self.newly_failing or self.failing_differently or any(r.failed for r in self.added):
            return Exit.ACT
        return Exit.NO_ANSWER if self.new.no_answer else Exit.OK


def diff_runs(old: Run, new: Run) -> Diff:
    diff = Diff(old, new)
    before = old.by_id
    for now in new.results:
        was = before.pop(now.id, None)
        if was is None:
            diff.added.append(now)
        elif now.failed and (not was.failed or (was.verdict == "flaky" and now.verdict != "flaky")):
            diff.newly_failing.append((was, now))
        elif now.failed and not now.fails_as(was):
            diff.failing_differently.append((was, now))
        elif not now.failed and _REACH.get(now.status, 0) < _reach(was):
            diff.less_tested.append((was, now))
        elif was.failed and not now.failed:
            diff.fixed.append((was, now))
    diff.removed.extend(before.values())
    return diff


def _versions_in(run: Run) -> dict[str, str]:
    """Return the run's versions, and those of each target that has a toolchain of its own."""
    versions = dict(run.info.versions)
    for result in run.results:
        for package, version in result.versions.items():
            if run.info.versions.get(package, version) != version:
                versions[f"{package} of {result.target}"] = version
    return versions


def _reach(result: Result) -> int:
    """Return how far a job must get, as a rank in `_REACH`, to test as much as this one did."""
    if result.failed:
        if result.stage in ("execute", "compare"):
            return _REACH["pass"]
        return _REACH["compiled"]
    return _REACH.get(result.status, 0)
