"""Plans the steps that judge a job's outputs: one derives their bounds, and one compares them."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import Any

from farm.config import Config
from farm.jobs.steps import farm_step, source_of
from farm.suite.case import Case, CaseCall
from farm.suite.catalog import NamedTarget, frontend_of
from farm.suite.schema import Tolerance
from farm.targets import Host
from farm.targets.environment import reference_env
from farm.targets.protocol.frontend import Source
from farm.targets.registry import compiler_variables
from farm_runners.protocol import mlir_text
from farm_runners.protocol.actions import BOUNDS, EXPECTED, INPUTS, SOURCE, Call, Step
from farm_runners.protocol.closeness import TABLE
from farm_runners.protocol.invocations import as_data

_TRACED = "reference.mlir"


class Judging:
    """Plans how outputs are judged, under one config."""

    def __init__(self, config: Config, host: Callable[[str | None], Host]) -> None:
        self._config = config
        self._host = host

    def bounds(self, case: Case, target: NamedTarget, earlier: Sequence[Step]) -> list[Step]:
        """Return the step that derives the bounds, or no step if none is needed or can be had."""
        runner = frontend_of(case.frontend).rounding
        defaults = self._tolerances_of(target)
        if not any(_may_need_a_bound(call, defaults) for call in case.calls):
            return []
        if not runner or self._why_underivable(case):
            return []
        # Targets share the step, unless one has an accuracy of its own.
        name = f"{BOUNDS}-{target.name}" if target.accuracy else BOUNDS
        stated = self._config.accuracy | target.accuracy
        accuracy = {name: each.model_dump(exclude_none=True) for name, each in stated.items()}
        source, reads = source_of(case, self._config.seed), f"{SOURCE}/"
        is_traced = any(_TRACED in step.writes for step in earlier) and not case.keeps_state
        if case.frontend in ("jax", "hlo") and is_traced:
            # The reference has traced the program already.
            runner = frontend_of("stablehlo").rounding or runner
            calls = tuple(replace(call, entry="main") for call in source.invocations)
            source, reads = Source(_TRACED, "main", source.seed, calls), _TRACED
        args = source.args() | {"calls": as_data(source.invocations), "accuracy": accuracy}
        call = runner.recorded("derive", **args, output=name)
        step = farm_step(name, "reference", call, (reads, f"{INPUTS}/"), (f"{name}/",))
        return [replace(step, env=reference_env(compiler_variables()))]

    def comparison(
        self, case: Case, target: NamedTarget, actual: str, building: Sequence[Step], form: str
    ) -> Step:
        """Return the step that compares the outputs in the folder `actual` with those expected."""
        bounds = next((step.name for step in building if step.derives_bounds), None)
        calls = [
            {
                "number": invocation.number,
                "actual": invocation.folder(actual),
                "expected": invocation.folder(EXPECTED) if _has_expected(call) else None,
                "tolerance": _as_data(call.tolerance),
                "origin": _origin(case, call),
                "prints": _text_to_print(call),
                "bounds": invocation.folder(bounds) if bounds else None,
                "is_signless": form == "linalg",
            }
            for call, invocation in zip(case.calls, case.invocations, strict=True)
        ]
        earlier = case.baseline_errors.get(target.name, {})
        args = {
            "calls": calls,
            "defaults": {dtype: _as_data(t) for dtype, t in self._tolerances_of(target).items()},
            "why_underived": self._why_underivable(case) or "its bundle has none",
            "earlier": {name: asdict(error) for name, error in earlier.items()},
        }
        action = Call("the compare step", ".comparison.compare:compare", args)
        reads = tuple(f"{folder}/" for folder in (actual, EXPECTED, bounds) if folder)
        return farm_step(f"{target.name}/compare", "compare", action, reads, ())

    def _why_underivable(self, case: Case) -> str | None:
        runner = frontend_of(case.frontend).rounding
        if not runner:
            return "its front end does not say what its operations mean"
        text = case.source if case.program.endswith(".mlir") else None
        if text and not mlir_text.may_have_floats(text):
            return "its program has no floats"
        for package in runner.packages:
            if not self._host(None).version(package.name):
                return f"that needs {package.name}, which is not installed"
        return None

    def _tolerances_of(self, target: NamedTarget) -> dict[str, Tolerance]:
        """Return the config's tolerances, overridden by the target's own."""
        tolerances = dict(self._config.tolerances)
        for dtype, own in target.tolerances.items():
            tolerances[dtype] = own.over(self._config.tolerances.get(dtype, own))
        return tolerances


def _has_expected(call: CaseCall) -> bool:
    reference = call.reference
    return reference is not None and not reference.is_in_program and not reference.is_printed


def _text_to_print(call: CaseCall) -> str | None:
    if call.reference and call.reference.is_printed:
        return str(call.reference.setting)
    return None


def _may_need_a_bound(call: CaseCall, defaults: dict[str, Tolerance]) -> bool:
    """Whether some output might have no tolerance. Dtypes are not known until it runs."""
    stated = call.tolerance if isinstance(call.tolerance, tuple) else (call.tolerance,)
    if not _has_expected(call) or all(tolerance.is_written for tolerance in stated):
        return False
    is_whole_table = all(dtype in defaults and defaults[dtype].is_written for dtype in TABLE)
    return not is_whole_table or any(tolerance.derived for tolerance in stated)


def _origin(case: Case, call: CaseCall) -> str:
    if call.reference and call.reference.is_typed:
        return "typed"
    if call.reference and call.reference.name == frontend_of(case.frontend).reference:
        return "own"
    return "other"


def _as_data(tolerance: Tolerance | tuple[Tolerance, ...]) -> Any:
    if isinstance(tolerance, tuple):
        return list(map(_as_data, tolerance))
    return {name: bound for name, bound in vars(tolerance).items() if bound is not None}
