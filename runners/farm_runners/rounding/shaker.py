"""Applies one operation to every run of its operands, and adds its own errors."""

import weakref
from collections.abc import Sequence

import numpy as np

from farm_runners.numbers import DType, carrier, round_to, widen
from farm_runners.rounding import floats
from farm_runners.rounding.choices import Threshold
from farm_runners.rounding.ensemble import (
    CHOOSING,
    FLUSHED,
    NEAREST,
    SHAKEN,
    Ensemble,
    Underivable,
)
from farm_runners.rounding.models import (
    Accuracy,
    Computation,
    ErrorModel,
    Function,
    Rounding,
)
from farm_runners.rounding.noise import Noise
from farm_runners.rounding.sums import Summation
from farm_runners.tensors import Array

_MOST_ELEMENTS = 1 << 24  # in one tensor that is rounded
_MOST_OPERATIONS = 50_000
_MOST_BYTES = 3 << 30  # in the shaken runs at one time
_LEAST_WORK = 1000  # of an operation, however few its elements
# The nearest run starts again from the truth at a product this large, whose own errors hide its.
_LARGE_PRODUCT = 1 << 17
# The more work has been done, the fewer shaken runs go on.
_RUNS_AFTER = ((1 << 24, 4), (1 << 21, 8), (0, len(SHAKEN)))

Runs = dict[str, Array]


class Shaker:
    """The state of one derivation: its random errors, and how much it has cost."""

    def __init__(self, accuracy: Accuracy) -> None:
        self._accuracy = accuracy
        self._noise = Noise()
        self._shaken = SHAKEN
        self._work = self._operations = self._bytes = 0

    def given(self, array: Array, dtype: DType | None = None) -> Ensemble:
        """Return an input or a constant, which has no error. `dtype` is its declared one."""
        # Only a program's small tensors are worth searching for the payloads of NaNs.
        truth = (
            widen(array) if array.size < 1 << 16 else array.astype(carrier(array.dtype), copy=False)
        )
        dtype = dtype or array.dtype
        narrow = array if array.dtype in (np.float32, np.complex64) else truth  # less to look at
        if truth.dtype.kind in "fc" and floats.has_subnormals(narrow, dtype):
            return Ensemble(truth, {FLUSHED: floats.flushed(truth, dtype)})
        return Ensemble(truth)

    def rounded(self, value: Ensemble, dtype: DType) -> Ensemble:
        """Return a float as it is converted to a dtype that may not hold it."""
        return self.apply(Rounding(), list, [value], [dtype])[0]

    def is_live(self, run: str) -> bool:
        return run in self._shaken or run not in SHAKEN

    def apply(
        self,
        model: ErrorModel,
        function: Function,
        operands: Sequence[Ensemble],
        dtypes: Sequence[DType],
    ) -> list[Ensemble]:
        """Return an operation's results. `dtypes` are those that the program declares for them."""
        truths = function([operand.truth for operand in operands])
        computation = Computation(function, operands, truths, dtypes, self._accuracy)
        self._spend(model, computation)
        results: list[Runs] = [{} for _ in truths]
        by_run = self._operands_by_run(model, computation)
        stacked = _stacked_results(model, computation, by_run)
        for run, given in by_run.items():
            values = [stacked[run]] if run in stacked else _results_of(computation, given)
            for runs, value in zip(results, values, strict=True):
                runs[run] = value
        if isinstance(model, Threshold) and any(operand.is_shaken for operand in operands):
            self._choose(model, computation, results)
        return [self._finish(model, computation, at, runs) for at, runs in enumerate(results)]

    def _spend(self, model: ErrorModel, computation: Computation) -> None:
        """Count an operation's cost, drop runs if it is time, and give up past the limits."""
        self._operations += 1
        if self._operations > _MOST_OPERATIONS:
            raise Underivable(f"it executes more than {_MOST_OPERATIONS:,} operations")
        shaken = [operand.truth.size for operand in computation.operands if operand.is_shaken]
        results = [truth.size for truth in computation.truths if truth.dtype.kind in "fc"]
        if not shaken and not (model.rounds and results):
            return
        require_small(max(results, default=0))
        self._work += max([_LEAST_WORK, sum(results) * model.work(), *shaken])
        self._shaken = SHAKEN[: next(runs for work, runs in _RUNS_AFTER if self._work >= work)]

    def _operands_by_run(
        self, model: ErrorModel, computation: Computation
    ) -> dict[str, list[Array]]:
        """Return the operands of each run in which they differ from the true ones."""
        operands = computation.operands
        runs = dict.fromkeys(run for operand in operands for run in operand.runs)
        if isinstance(model, Threshold) and not model.carries_error:
            # A shaken run takes the true choice, so that its spread is rounding's alone.
            runs = {run: None for run in runs if run not in SHAKEN}
        is_large = computation.truths and model.work() * computation.truths[0].size > _LARGE_PRODUCT
        if is_large and isinstance(model, Summation) and len(model.factors) > 1:
            runs.pop(NEAREST, None)
        by_run = {run: [operand.of(run) for operand in operands] for run in runs}
        for at, operand in enumerate(operands):
            size = model.operand_error(computation, at) if operand.is_float else None
            if size is not None:
                for run, value in self._shake(operand.truth, operand.runs, size).items():
                    by_run.setdefault(run, [each.truth for each in operands])[at] = value
        return {run: given for run, given in by_run.items() if self.is_live(run)}

    def _choose(self, model: Threshold, computation: Computation, results: list[Runs]) -> None:
        """Redo a choice in each choosing run, with its operands pushed to their limits."""
        operands = computation.operands
        reaches = model.reaches(computation)
        directions = {at: model.direction(operands[at].truth) for at in reaches}
        randoms = {at: self._noise.draw(reach, len(CHOOSING)) for at, reach in reaches.items()}
        is_settled = all(direction is not None for direction in directions.values())
        least_jump = 2.5 * max(reach.max(initial=0) for reach in reaches.values())
        for number, run in enumerate(CHOOSING):
            if number == 2 and is_settled:
                return  # the first two pushes would have shown any doubt
            pushes = {}
            for at, reach in reaches.items():
                direction = directions[at]
                if direction is None or number >= 2:
                    pushes[at] = np.copysign(reach, randoms[at][number])
                else:
                    pushes[at] = reach * direction * (-1) ** number
            given = model.pushed([operand.of(run) for operand in operands], pushes)
            for at, value in enumerate(_results_of(computation, given)):
                unpushed = results[at].get(run, computation.truths[at])
                if model.carries_error and value.dtype.kind in "fc":
                    value = np.where(np.abs(value - unpushed) > least_jump, value, unpushed)
                if run in results[at] or not _are_equal(value, unpushed):
                    results[at][run] = value
                    is_settled = False

    def _finish(self, model: ErrorModel, computation: Computation, at: int, runs: Runs) -> Ensemble:
        truth, dtype = computation.truths[at], computation.dtypes[at]
        if truth.dtype.kind not in "fc":
            return Ensemble(truth, _of_integers(truth, runs))
        if CHOOSING[0] in runs or CHOOSING[1] in runs or isinstance(model, Threshold):
            agreeing = [run for run in CHOOSING if run in runs and _are_equal(runs[run], truth)]
            runs = {run: value for run, value in runs.items() if run not in agreeing}
        if FLUSHED in runs and np.array_equal(runs[FLUSHED], truth):
            del runs[FLUSHED]  # as when a subnormal weight is lost in its sum
        roundings = [operand.roundings for operand in computation.operands]
        if not model.rounds:
            return Ensemble(truth, runs, max(roundings, default=0) if SHAKEN[0] in runs else 0)

        size = model.error(computation, at)
        if size is not None:
            runs |= self._shake(truth, runs, np.asarray(size))
            roundings.append(2 if truth.dtype.kind == "c" else model.roundings)
        if (size is not None and dtype != truth.dtype) or NEAREST in runs:
            runs[NEAREST] = round_to(runs.get(NEAREST, truth), dtype)
        if floats.has_subnormals(runs.get(FLUSHED, truth), dtype):
            runs[FLUSHED] = floats.flushed(runs.get(FLUSHED, truth), dtype)
        return Ensemble(truth, runs, min(sum(roundings), 2))

    def _shake(self, truth: Array, runs: Runs, size: Array) -> Runs:
        """Return a value's shaken runs, with another error of this size in each element."""
        if not np.isfinite(size.max(initial=0)):  # an infinity or a NaN stays as it is
            size = np.where(np.isfinite(size), size, 0)
        errors = self._noise.draw(size, len(self._shaken))
        if truth.dtype.kind == "c":
            imaginary = self._noise.draw(size, len(self._shaken))
            errors = [np.asarray(x + 1j * y) for x, y in zip(errors, imaginary, strict=True)]
        for run, error in zip(self._shaken, errors, strict=True):
            error += runs.get(run, truth)
        self._hold(errors)
        return dict(zip(self._shaken, errors, strict=True))

    def _hold(self, arrays: list[Array]) -> None:
        """Count the memory of a large tensor's runs, for as long as they live."""
        size = sum(array.nbytes for array in arrays)
        if size < 1 << 20:
            return
        self._bytes += size
        weakref.finalize(
            arrays[0].base if arrays[0].base is not None else arrays[0], self._free, size
        )
        if self._bytes > _MOST_BYTES:
            raise Underivable(f"it would take more than {_MOST_BYTES >> 30} GiB")

    def _free(self, size: int) -> None:
        self._bytes -= size


def require_small(elements: int) -> None:
    if elements > _MOST_ELEMENTS:
        raise Underivable(f"it computes a tensor of more than {_MOST_ELEMENTS:,} elements")


def _results_of(computation: Computation, operands: list[Array]) -> list[Array]:
    results = computation.function(operands)
    if [value.shape for value in results] != [truth.shape for truth in computation.truths]:
        raise Underivable("rounding may decide the shape of a tensor")
    return results


def _stacked_results(
    model: ErrorModel, computation: Computation, by_run: dict[str, list[Array]]
) -> Runs:
    """Return a product's shaken runs from one call, where they share all operands but one.

    A layer's time goes on reading its weights, and this reads them once.
    """
    if not isinstance(model, Summation) or model.rows_from is None:
        return {}
    shaken = [at for at, operand in enumerate(computation.operands) if operand.is_shaken]
    if shaken != [model.rows_from]:
        return {}
    runs = [run for run in by_run if run in SHAKEN]
    given = [operand.truth for operand in computation.operands]
    given[model.rows_from] = np.concatenate([by_run[run][model.rows_from] for run in runs])
    [result] = computation.function(given)
    return dict(zip(runs, np.split(result, len(runs)), strict=True))


def _of_integers(truth: Array, runs: Runs) -> Runs:
    """Keep the runs of an integer that differ. A shaken one that does has made a choice."""
    kept: Runs = {}
    for run, value in sorted(runs.items()):  # the choosing runs come first
        if not np.array_equal(value, truth):
            if run in SHAKEN:
                run = CHOOSING[SHAKEN.index(run) % len(CHOOSING)]
                value = np.where(value != truth, value, kept.get(run, truth))
            kept[run] = value
    return kept


def _are_equal(one: Array, other: Array) -> bool:
    return np.array_equal(one, other, equal_nan=one.dtype.kind in "fc")
