"""Compares actual outputs with the reference's: count, shape, dtype, then every value."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, get_args

from farm_runners import tensors
from farm_runners.calls import outputs
from farm_runners.comparison import checks, derived, printed, values
from farm_runners.comparison.criteria import Expectation, Origin, StatedTolerance
from farm_runners.comparison.stored import Stored
from farm_runners.comparison.values import ErrorTally
from farm_runners.protocol import mismatches
from farm_runners.protocol.closeness import BoundKind, Closeness, MeanError
from farm_runners.protocol.mismatches import WrongOutput, WrongValues
from farm_runners.protocol.outcomes import Broken, Difference, Outcome, Stop


@dataclass(frozen=True)
class _CallToCompare:
    """The folders of one call's tensors."""

    number: int | None
    actual: str
    expected: str | None  # None if the program's own checks are all that judges it
    tolerance: StatedTolerance | list[StatedTolerance]
    origin: Origin = "other"
    bounds: str | None = None  # None if no step derived any
    prints: str | None = None  # what it must print, in place of any outputs
    is_signless: bool = False  # the IR that was compiled does not say which integers are unsigned


@dataclass(frozen=True)
class _Pair:
    """An output's file, and what is expected of it."""

    actual: Path
    expectation: Expectation
    place: WrongOutput  # which output it is, with nothing yet said to be wrong
    is_signless: bool = False


@dataclass
class _Findings:
    """What the comparison of a job has found so far."""

    wrong: list[WrongOutput] = field(default_factory=list)
    weak: list[str] = field(default_factory=list)
    tallies: list[ErrorTally] = field(default_factory=list)
    errors: dict[str, MeanError] = field(default_factory=dict)


def compare(
    calls: list[dict[str, Any]],
    defaults: dict[str, StatedTolerance],
    why_underived: str = "",
    earlier: dict[str, dict[str, float]] | None = None,
) -> Outcome:
    """Compare the outputs of every call, and raise a mismatch if any is wrong.

    `defaults` are the config's tolerances by dtype, `why_underived` is for calls that have no
    `bounds`, and `earlier` has the mean error of each output in the baseline.
    """
    each_call = [_CallToCompare(**call) for call in calls]
    baseline = {name: MeanError(**error) for name, error in (earlier or {}).items()}
    found = _Findings()
    for call in each_call:
        if call.prints is not None:
            printed.compare(call.actual, call.prints, mismatches.call_prefix(call.number))
            continue
        for pair in _pairs_of_call(call, why_underived):
            _judge(pair, defaults, baseline.get(pair.place.name), found)
    remarks = [outputs.remarks_in(call.expected) for call in each_call if call.expected]
    closeness = _closeness(found, remarks)
    if found.wrong:
        raise _mismatch(found.wrong, closeness)
    if closeness.unjudged:
        _require_something_judged(found.tallies, remarks)
    return Outcome("done", weak=tuple(found.weak[: mismatches.MOST_EXPLAINED]), closeness=closeness)


def _pairs_of_call(call: _CallToCompare, why_underived: str) -> list[_Pair]:
    """List what to compare for one call: its outputs, if any are expected, and its own checks."""
    pairs = _pairs_of_outputs(call, call.expected, why_underived) if call.expected else []
    for at, (actual, expected, tolerance) in enumerate(checks.saved(call.actual)):
        expectation = Expectation(Stored(expected), tolerance, "it is a check of the program's")
        pairs.append(_Pair(actual, expectation, WrongOutput("value", at, call.number, True)))
    if not pairs:
        prefix = mismatches.call_prefix(call.number)
        raise Broken(f"{prefix}the reference is the program's checks, and it executed none")
    return pairs


def _pairs_of_outputs(call: _CallToCompare, expected: str, why_underived: str) -> list[_Pair]:
    number = call.number
    got, wanted = tensors.paths(call.actual), tensors.paths(expected)
    if not got or not wanted:
        side = "reference" if got else "program"
        raise Broken(f"{mismatches.call_prefix(number)}the {side} has no outputs to compare")
    if len(got) != len(wanted):
        count = WrongOutput("count", call=number, actual=str(len(got)), expected=str(len(wanted)))
        raise _mismatch([count])
    each = call.tolerance if isinstance(call.tolerance, list) else [call.tolerance] * len(wanted)
    if len(each) != len(wanted):
        raise Broken(
            f"the case has {len(each)} tolerances for {len(wanted)} outputs\n"
            "A list has one for each output. One for all is written without the list."
        )
    bounds = derived.load(Path(call.bounds)) if call.bounds else why_underived
    if isinstance(bounds, list) and len(bounds) != len(wanted):
        bounds = "the reference gives other outputs than the program"
    leaves = outputs.names_in(expected) or [""] * len(wanted)
    pairs = []
    for at, path in enumerate(wanted):
        bound = bounds if isinstance(bounds, str) else bounds[at]
        mask = outputs.open_elements_of(path)
        left_open = Stored(mask) if mask.exists() else None
        expectation = Expectation(Stored(path), each[at], bound, call.origin, left_open)
        place = WrongOutput("value", at, number, leaf=leaves[at])
        pairs.append(_Pair(got[at], expectation, place, call.is_signless))
    return pairs


def _judge(
    pair: _Pair, defaults: dict[str, StatedTolerance], earlier: MeanError | None, found: _Findings
) -> None:
    wanted = pair.expectation.expected.whole
    try:
        got = Stored(pair.actual)
        if pair.is_signless and wanted.dtype.name == f"u{got.whole.dtype.name}":
            got = Stored(pair.actual, wanted.dtype)
        actual = tensors.describe(got.whole)
    except (OSError, ValueError, EOFError, Broken) as error:  # a command wrote it
        found.wrong.append(replace(pair.place, kind="file", actual=str(error)))
        return
    place = replace(pair.place, actual=actual, expected=tensors.describe(wanted))
    if got.whole.shape != wanted.shape:
        found.wrong.append(replace(place, kind="shape"))
        return
    if got.whole.dtype != wanted.dtype:
        found.wrong.append(replace(place, kind="dtype"))
        return

    criterion = pair.expectation.criterion(defaults)
    tally = ErrorTally.of(criterion, got.chunk)
    found.tallies.append(tally)
    fault = values.fault_of(place, got, tally)
    # A default tolerance was not chosen for these values, which may all lie within it of zero.
    if not fault and not pair.expectation.stated and criterion.kind in ("written", "table"):
        fault = values.fault_of_zeros(place, got, criterion)
    if not fault and earlier:
        fault = values.lost_precision(place, tally, earlier)
    if fault:
        found.wrong.append(fault)
        if earlier:  # a failure does not become the standard for a later run
            found.errors[place.name] = earlier
        return
    if tally.mean_error:
        found.errors[place.name] = tally.mean_error
    if weakness := values.weakness(place.name, tally):
        found.weak.append(weakness)


def _closeness(found: _Findings, remarks: list[outputs.Remarks]) -> Closeness:
    floats = [tally for tally in found.tallies if tally.criterion.kind]
    kinds = [kind for kind in get_args(BoundKind) if any(t.criterion.kind == kind for t in floats)]
    reasons = [tally.criterion.why_underived for tally in floats]
    return Closeness(
        margin=max((tally.margin for tally in found.tallies), default=0),
        unjudged=sum(tally.unjudged for tally in found.tallies),
        bound=kinds[-1] if kinds else None,
        bound_width=max((t.width for t in floats if t.width is not None), default=None),
        why_underived=next(filter(None, reasons), None),
        fallbacks=tuple(dict.fromkeys(name for each in remarks for name in each.fallbacks)),
        errors=found.errors,
    )


def _require_something_judged(tallies: list[ErrorTally], remarks: list[outputs.Remarks]) -> None:
    if any(tally.unjudged < tally.criterion.expected.whole.size for tally in tallies):
        return
    open_points = [point for each in remarks for point in each.open_points]
    if open_points:
        raise Broken(
            f"nothing is left to judge: {'; '.join(open_points)}\n"
            "Use `reference: eager`, or another reference."
        )
    raise Broken(
        "nothing is left to judge: rounding could decide every element\n"
        "Choose inputs that are further from a tie, or return the values that are compared."
    )


def _mismatch(wrong: list[WrongOutput], closeness: Closeness | None = None) -> Stop:
    signature = mismatches.signature_of(wrong)
    message = mismatches.message_of(wrong)
    outcome = Outcome("mismatch", signature, message, wrong_outputs=tuple(wrong))
    return Stop(replace(outcome, difference=_size_of(wrong), closeness=closeness))


def _size_of(wrong: list[WrongOutput]) -> Difference | None:
    by_name = {output.name: output.values for output in wrong if output.values}
    gave = {each.name: each.actual for each in wrong if each.kind in ("shape", "dtype", "count")}
    growths = {f"growth of {each.name}": each.growth for each in wrong if each.growth}
    if not by_name and not gave and not growths:
        return None
    total = WrongValues.total(list(by_name.values()))
    # The total alone would let a slightly wrong output grow as wrong as the worst.
    by_output = by_name if len(by_name) > 1 else {}
    return Difference(total.elements, total.max_abs, total.nonfinite, by_output, gave, growths)
