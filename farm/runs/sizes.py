"""How large a failure may be and still be the one that was seen.

Known entries and baselines are both checked by this module: a baseline covers what the entry that
`farm accept` would write for it covers.
"""

import math
import sys
from typing import Any

from farm.suite.schema import ValueBounds, Within
from farm_runners.protocol.mismatches import WrongValues
from farm_runners.protocol.outcomes import Difference

# A race, or a read of unwritten memory, spoils other elements each time and by other amounts.
_VALUE_SLACK = 2
# What is counted in a compiler's output is steady, but a module's size moves with the host.
_AMOUNT_SLACK = 1.1
# A compile's cost depends on how busy the host is. Each is a factor, and an amount on top.
_COST_SLACK = {"compile_seconds": (2, 1), "compile_peak_bytes": (1.25, 64 << 20)}


def bounds_for(seen: Difference) -> Within:
    """Return the bounds within which a later failure counts as this one."""
    value_bounds = _value_bounds(seen) if seen.elements else {}
    return Within(
        **value_bounds,
        outputs={name: ValueBounds(**_value_bounds(each)) for name, each in seen.outputs.items()},
        gave=seen.gave,
        amounts={name: _amount_bound(name, amount) for name, amount in seen.amounts.items()},
    )


def is_within(difference: Difference | None, bounds: Within) -> bool:
    """Whether a failure keeps to every figure that the bounds state."""
    if difference is None:
        return False
    if bounds.gave and difference.gave != bounds.gave:
        return False
    if bounds.amounts and not _are_amounts_within(difference.amounts, bounds.amounts):
        return False
    if not difference.elements:
        # Bounds on values alone say nothing of a wrong shape or a budget, so they cover neither.
        return bool(bounds.gave or bounds.amounts)
    if not _are_values_within(difference, bounds):
        return False
    return all(
        _are_values_within(values, bounds.outputs[name])
        for name, values in difference.outputs.items()
        if name in bounds.outputs
    )


def _value_bounds(seen: WrongValues) -> dict[str, Any]:
    return {
        "elements": _VALUE_SLACK * seen.elements,
        "max_abs": min(_VALUE_SLACK * seen.max_abs, sys.float_info.max),
        "nonfinite": seen.nonfinite,
    }


def _amount_bound(name: str, amount: float) -> float:
    factor, extra = _COST_SLACK.get(name, (_AMOUNT_SLACK, 0))
    bound = amount * factor + extra
    if isinstance(amount, int):
        return max(math.floor(bound), amount)
    return float(f"{bound:.3g}")


def _are_values_within(values: WrongValues, bounds: ValueBounds) -> bool:
    if bounds.elements is not None and values.elements > bounds.elements:
        return False
    if bounds.max_abs is not None and values.max_abs > bounds.max_abs:
        return False
    return bounds.nonfinite is True or values.nonfinite <= bounds.nonfinite


def _are_amounts_within(amounts: dict[str, float], bounds: dict[str, float]) -> bool:
    return bool(amounts) and all(
        name in bounds and amount <= bounds[name] for name, amount in amounts.items()
    )
