"""Chooses the jobs of an earlier run that are to run again."""

from farm.runs.causes import cause_of
from farm.runs.folder import Run
from farm.suite.selection import Selection
from farm.support import keywords
from farm.support.exits import Mistake, suggest
from farm.support.files import shown


def failed_jobs(earlier: Run, given: Selection, cause: str | None) -> Selection:
    """Those that made it red, or all that have one cause. What is `given` narrows them."""
    results, where = earlier.red, shown(earlier.path)
    if cause:
        told = [r for r in earlier.results if r.attempts and (r.failed or r.needs_attention)]
        if not (results := [result for result in told if cause_of(result) == cause]):
            advice = suggest(cause, sorted(set(map(cause_of, told))))
            raise Mistake(f"--cause {cause}: no job of {where} has it; {advice}")
    if not results:
        rest = ", and --resume runs those that it did not get to" * bool(earlier.unrun)
        raise Mistake(f"--failed: no job made {where} red{rest}")
    matches = keywords.matcher(given.keyword)
    ids = tuple(
        result.id
        for result in results
        if matches(result.id)
        and result.target in (given.targets or [result.target])
        and result.id in (given.ids or [result.id])
    )
    if not ids:
        raise Mistake(f"--failed: the other options leave none of the failures of {where}")
    before = earlier.info.selection
    also = tuple(dict.fromkeys([*before.also, *given.also]))
    return given.model_copy(update={"paths": given.paths or before.paths, "ids": ids, "also": also})
