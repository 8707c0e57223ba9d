"""Decides whether to cache a step that only writes the tensors which a suite describes."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from farm_runners.protocol.actions import Call

_MOST_CACHED_ELEMENTS = 1 << 16


def cached_if_small(call: Call, tensors: Iterable[dict[str, Any]]) -> Call:
    """Mark the call as cacheable, unless one of its tensors is large or comes from a file.

    A cache hit is faster than starting a process, but large tensors are faster to make again.
    """
    for tensor in tensors:
        if "file" in tensor or math.prod(tensor["shape"]) > _MOST_CACHED_ELEMENTS:
            return call
    return replace(call, hermetic=True)
