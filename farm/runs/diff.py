"""What changed between two runs."""

from dataclasses import dataclass, field
from functools import cached_property

from farm.runs.folder import Run
from farm.runs.movements import Movements, movements
from farm.runs.results import Result
from farm.support.exits import Exit

Pair = tuple[Result, Result]  # old, then new

_REACH = {"pass": 2, "compiled": 1}


@dataclass(frozen=True)
class Diff:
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
        """Every changed job as it was and is, under the headings that reports give them."""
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
        before = self.old.by_id
        return movements((before[now.id], now) for now in self.new.results if now.id in before)

    @property
    def versions(self) -> dict[str, tuple[str | None, str | None]]:
        old, new = _versions_in(self.old), _versions_in(self.new)
        pairs = {name: (old.get(name), new.get(name)) for name in sorted(old | new)}
        return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}

    @property
    def exit_status(self) -> Exit:
        if self.newly_failing or self.failing_differently or any(r.failed for r in self.added):
            return Exit.ACT
        return Exit.NO_ANSWER if self.new.no_answer else Exit.OK


def diff_runs(old: Run, new: Run) -> Diff:
    diff, before = Diff(old, new), old.by_id
    for now in new.results:
        if (was := before.pop(now.id, None)) is None:
            diff.added.append(now)
        elif now.failed and (not was.failed or was.verdict == "flaky" != now.verdict):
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
    """The run's versions, and those of each target that has a toolchain of its own."""
    versions = dict(run.info.versions)
    for result in run.results:
        for package, version in result.versions.items():
            if run.info.versions.get(package, version) != version:
                versions[f"{package} of {result.target}"] = version
    return versions


def _reach(result: Result) -> int:
    """How far a job must get to say as much as this result did."""
    if result.failed:
        return _REACH["pass" if result.stage in ("execute", "compare") else "compiled"]
    return _REACH.get(result.status, 0)
