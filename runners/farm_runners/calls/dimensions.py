"""The unknown dimensions of a function that is compiled once for several calls."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from farm_runners import tensors
from farm_runners.protocol.invocations import Invocation


@dataclass(frozen=True)
class Unknown:
    """A size that is unknown, and what the case states of it."""

    sizes: tuple[int, ...]  # in each call
    least: int | None
    most: int | None
    multiple_of: int

    @property
    def name(self) -> str:
        return "d" + "_".join(map(str, self.sizes))

    @property
    def is_stated(self) -> bool:
        return (self.least, self.most, self.multiple_of) != (None, None, 1)


def by_function(calls: Sequence[Invocation]) -> dict[str, list[Invocation]]:
    """Group calls by the compiled function that serves them."""
    groups = defaultdict[str, list[Invocation]](list)
    for call in calls:
        groups[call.imported_as].append(call)
    return groups


def unknowns(calls: Sequence[Invocation]) -> dict[tuple[int, int], Unknown]:
    """Return the unknown dimensions of one function's calls, by input and dimension.

    Those that are equal in every call are one unknown, or `x + y` could not be traced.
    """
    shapes = [[x.shape for x in tensors.load_inputs(True, call.folder())] for call in calls]
    sizes = {
        (at, dim): tuple(each[at][dim] for each in shapes)
        for at, dims in enumerate(calls[0].dynamic)
        for dim in dims
    }
    found = {}
    for place, own in sizes.items():
        stated = [rest for at, dim, *rest in calls[0].ranges if sizes[at, dim] == own]
        found[place] = Unknown(
            own,
            max((least for least, _, _ in stated if least is not None), default=None),
            min((most for _, most, _ in stated if most is not None), default=None),
            math.lcm(*(multiple for _, _, multiple in stated)),
        )
    return found
