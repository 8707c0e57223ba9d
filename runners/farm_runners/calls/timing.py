"""Times one run of a loaded program, for `farm bench`."""

import gc
from collections.abc import Callable
from time import perf_counter

_WARM_UP_SECONDS, _SECONDS = 0.005, 0.01
_LEAST_RUNS = 5


def seconds_of(run: Callable[[], object]) -> float:
    """`run` returns once the device is done. Noise only ever adds, so a quick run is the truest."""
    gc.collect(0)
    _repeat(run, _WARM_UP_SECONDS, 2)
    taken = sorted(_repeat(run, _SECONDS, _LEAST_RUNS))
    return taken[len(taken) // 4]


def _repeat(run: Callable[[], object], seconds: float, least: int) -> list[float]:
    taken: list[float] = []
    end = perf_counter() + seconds
    while (started := perf_counter()) < end or len(taken) < least:
        run()
        taken.append(perf_counter() - started)
    return taken
