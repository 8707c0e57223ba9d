"""Whether a step that only writes the tensors which a suite describes is worth caching."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from farm_runners.protocol.actions import Call

_MOST_CACHED_ELEMENTS = 1 << 16


def cached_if_small(call: Call, tensors: Iterable[dict[str, Any]]) -> Call:
    """An entry is read sooner than a process starts, but large tensors are sooner made again."""
    for tensor in tensors:
        if "file" in tensor or math.prod(tensor["shape"]) > _MOST_CACHED_ELEMENTS:
            return call
    return replace(call, hermetic=True)
