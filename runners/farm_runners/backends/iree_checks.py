"""IREE's `check` module, which its runtime's wheel lacks. Without it, checks are skipped."""

from collections.abc import Callable
from typing import Any

import numpy as np
from iree._runtime.libs import _runtime as rt

from farm_runners.comparison.checks import Check
from farm_runners.protocol.outcomes import Broken
from farm_runners.tensors import Array

_MOST_CHECKS = 10_000
_FIXED_ATOL = 1e-4  # of the releases whose `expect_almost_eq` takes no tolerance


class CheckRecorder:
    """Records the checks that a program makes. Its `expect_*` methods are the `check` module."""

    def __init__(self, read: Callable[[Any], Array]) -> None:
        self._read = read
        self._checks: list[Check] = []

    def take(self) -> list[Check]:
        """Return and clear the checks that were recorded so far."""
        recorded = self._checks
        self._checks = []
        if len(recorded) > _MOST_CHECKS:
            raise Broken(f"the program made more than the limit of {_MOST_CHECKS:,} checks")
        return recorded

    def module(self, compiled: bytearray) -> Any:
        interface = rt.PyModuleInterface("check", lambda _: self)
        signatures = {
            "expect_true": "0i_v",
            "expect_false": "0i_v",
            "expect_all_true": "0rr_v",
            "expect_eq": "0rrr_v",
            "expect_almost_eq": "0rrrff_v" if b"0rrrff_v" in compiled else "0rrr_v",
        }
        for name, signature in signatures.items():
            interface.export(name, signature, getattr(CheckRecorder, name))
        return interface.create()

    def expect_true(self, value: int) -> None:
        self._add_all_true(np.array(value != 0))

    def expect_false(self, value: int) -> None:
        self._add_all_true(np.array(value == 0))

    def expect_all_true(self, device: Any, view: Any) -> None:
        self._add_all_true(self._array(view) != 0)

    def expect_eq(self, device: Any, actual: Any, expected: Any) -> None:
        self._add(Check(self._array(actual), self._array(expected), {"exact": True}))

    def expect_almost_eq(
        self, device: Any, actual: Any, expected: Any, atol: float = _FIXED_ATOL, rtol: float = 0
    ) -> None:
        self._add(Check(self._array(actual), self._array(expected), {"atol": atol, "rtol": rtol}))

    def _add_all_true(self, truth: Array) -> None:
        self._add(Check(truth, np.ones_like(truth), {}))

    def _add(self, check: Check) -> None:
        self._checks.append(check)
        if len(self._checks) > _MOST_CHECKS:
            raise RuntimeError("too many checks")  # this ends the call, and `take` reports it

    def _array(self, view: Any) -> Array:
        return self._read(view.deref(rt.HalBufferView)).copy()
